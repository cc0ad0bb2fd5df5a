"""The manual's examples run, and print what the manual shows."""

import re
import subprocess
import sys

import pytest

from docs import generate, headlines
from docs.examples import PAGES, run
from tests.support import ROOT, SAMPLE

WITHOUT_EXAMPLES = ("api", "architecture", "benchmarks", "cli", "floors", "index", "CONTRIBUTING")
STALE = "run `python -m docs.generate`"


def portable(text):
    """Rounding differs between processors, and moves the trees' scores, ranks and floors a little.

    So of the output that rests on trees, only the header and the wording have to be current.
    """

    def masked(found):
        rows = re.sub(r"(?m)^ +\d+  .*$", "a row", found[0])
        rows = re.sub(r"(best\s+simple\s+rule\s+[\d.]+)\s+\([^)]*\)", r"\1", rows)
        return " ".join(re.sub(r"-?\d[\d,.]*", "0", rows).split())

    return re.sub(r"(?s)<!-- output: (trees|notices) -->.*?\n```\n", masked, text)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem not in WITHOUT_EXAMPLES], ids=lambda p: p.stem
)
def test_the_examples_run(page, shared_fits):
    text, examples = run(page)
    assert examples
    assert portable(text) == portable(page.read_text("utf-8")), STALE


@pytest.mark.slow
def test_the_examples_in_the_help_run(tmp_path, shared_fits):
    page = tmp_path / "help.md"
    page.write_text(generate.help_examples(), "utf-8")
    assert "cfgraph report" in page.read_text("utf-8")
    assert run(page).examples == 1


def test_the_lenskit_example_runs():
    pytest.importorskip("lenskit", reason="LensKit is installed and tested by .ci/lenskit")
    assert run(ROOT / "docs/pipelines.md").examples == 6


def test_the_page_of_commands_is_current():
    assert generate.COMMANDS.read_text("utf-8") == generate.commands(), STALE


def test_the_headline_figures_are_those_of_the_benchmarks():
    assert headlines.README.read_text("utf-8") == headlines.fill_readme(), STALE


def test_ci_runs_the_first_commands_of_the_readme():
    block = re.search(r"```sh\n(.*?)```", headlines.README.read_text("utf-8"), re.S)[1]
    first_run, tests = block.splitlines()
    script = (ROOT / ".ci/run").read_text("utf-8")
    assert first_run in script
    assert tests in script


def test_the_sample_data_is_what_its_script_writes(tmp_path):
    subprocess.run([sys.executable, SAMPLE / "generate.py", tmp_path], check=True)
    written = list(tmp_path.iterdir())
    assert len(written) == 7
    assert all(path.read_text() == (SAMPLE / path.name).read_text() for path in written)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.is_file(), path
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings
        ]
