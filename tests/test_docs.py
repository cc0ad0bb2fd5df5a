"""The manual's examples run, in the order of each page."""

import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

import httpx
import pytest

from tests.support import ROOT, SAMPLE

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- ([^\n]*) -->\n)?```(sh|python)\n(.*?)```", re.S)
MEASURED = set()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(arguments, port):
    with subprocess.Popen([sys.executable, "-m", "cfgraph", *arguments]) as server:
        try:
            while True:
                assert server.poll() is None, "the server stopped"
                try:
                    httpx.get(f"http://127.0.0.1:{port}/health", timeout=300).raise_for_status()
                    break
                except httpx.ConnectError:
                    time.sleep(0.2)
            yield
        finally:
            server.terminate()


def run_line(line, cli, stack, port):
    program, *arguments = shlex.split(line, comments=True)
    if program != "cfgraph":
        if program != "curl" or shutil.which(program):  # the page makes a request in Python too
            subprocess.run(line, shell=True, check=True)
    elif arguments[0] == "serve":
        stack.enter_context(serving([each for each in arguments if each != "&"], port))
    elif arguments[0] not in ("audit", "report") or tuple(arguments) not in MEASURED:
        MEASURED.add(tuple(arguments))  # those two are slow, and the same on several pages
        cli(*arguments)


def run(page, cli, folder, monkeypatch):
    shutil.copytree(SAMPLE, folder / "sample_data")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    names, count, port = {}, 0, free_port()
    with ExitStack() as stack:
        for remark, language, block in BLOCK.findall(page.read_text("utf-8")):
            kind, _, subject = remark.partition(": ")
            if kind == "not run" or (kind == "needs" and not find_spec(subject)):
                continue
            count, code = count + 1, re.sub(r"\b8000\b", str(port), block)
            if kind == "file":
                (folder / subject).write_text(code)
            elif language == "python":
                exec(code, names)
            else:
                for line in code.replace("\\\n", "").splitlines():
                    run_line(line, cli, stack, port)
    return count


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page.stem not in ("api", "architecture", "benchmarks", "floors", "index")
    ],
    ids=lambda page: page.stem,
)
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    assert run(page, cli, tmp_path, monkeypatch)


def test_the_lenskit_example_runs(cli, tmp_path, monkeypatch):
    pytest.importorskip("lenskit", reason="LensKit is installed and tested by .ci/lenskit")
    assert run(ROOT / "docs/pipelines.md", cli, tmp_path, monkeypatch) == 6


def portable(text):
    """Rounding differs between processors, and moves the trees' scores, ranks and floors a little.

    So of the output for orders, only the header and the wording have to be current.
    """

    def masked(found):
        rows = re.sub(r"(?m)^ +\d+  .*$", "a row", found[0])
        return " ".join(re.sub(r"\d+(\.\d)?% of all", "some of all", rows).split())

    return re.sub(r"(?s)output of: cfgraph recommend sample_data/orders.*?\n```\n", masked, text)


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]
    for path, text in pages().items():
        assert portable(path.read_text("utf-8")) == portable(text), path.name


def test_the_sample_data_is_what_its_script_writes(tmp_path):
    subprocess.run([sys.executable, SAMPLE / "generate.py", tmp_path], check=True)
    written = list(tmp_path.iterdir())
    assert len(written) == 6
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
