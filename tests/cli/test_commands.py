import csv
import io
import os
import re
import signal
import subprocess
import sys

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from typer.main import get_command

import cfgraph
from cfgraph.cli import app
from cfgraph.cli.output import Sink
from tests.support import SAMPLE, notices_in

COMMAND = [sys.executable, "-m", "cfgraph"]


@pytest.mark.parametrize("name", get_command(app).commands)
def test_every_help_has_an_example(cli, name):
    text = cli(name, "--help").stdout
    assert "Example" in text and f"  cfgraph {name} " in text


def test_version_and_completion(cli):
    assert cli("--version").stdout == f"cfgraph {cfgraph.__version__}\n"
    asked = os.environ | {
        "_CFGRAPH_COMPLETE": "complete_bash",
        "COMP_WORDS": "cfgraph recommend --max-r",
        "COMP_CWORD": "2",
    }
    assert subprocess.run(COMMAND, env=asked, capture_output=True, text=True).stdout.split() == [
        "--max-risk"
    ]


def test_a_terminal_gets_a_screenful_and_everything_else_all_lists(cli, orders_file, monkeypatch):
    def lists_in(*options):
        text = cli("recommend", orders_file, *options).stdout
        return text, re.findall(r"(?m)^User (\d+)", text)

    piped, everyone = lists_in()
    monkeypatch.setattr(Sink, "is_terminal", True)
    shown, few = lists_in()
    assert few == everyone[:2] and len(shown.splitlines()) < 40
    assert f"Showing 2 of {len(everyone)} lists" in shown and "Showing" not in piped
    assert shown.split("\n\n")[-1] == piped.split("\n\n")[-1]  # the summary of all lists
    assert lists_in("--format", "table")[0] == piped
    assert lists_in(*(f"--user={user}" for user in everyone[:4]))[1] == everyone[:4]


def test_the_table_has_titles_reasons_and_a_sentence(cli, shop_file):
    text = " ".join(
        cli(
            "recommend", shop_file, "--user", "u001", "--titles", SAMPLE / "products.csv"
        ).stdout.split()
    )
    assert "title score prediction lower upper because you rated" in text
    assert re.search(
        r"For 95% of users like this one, their next \d+ ratings are predicted within \d\.\d\d",
        text,
    )
    assert "no promise about the items listed above" in text


def test_the_sentence_under_a_limit_on_the_risk_speaks_of_dislikes(cli, shop_file):
    text = " ".join(cli("recommend", shop_file, "--user", "u001", "--max-risk", 0.3).stdout.split())
    assert "at most 30% of the listed items that a user goes on to rate are dislikes" in text
    assert "RMSE" not in text


def test_the_table_of_bounds_opens_with_the_usable_ones(cli, shop_file):
    table, rest = cli("certify", shop_file, "--user", "u001").stdout.split("\nFor 95%")
    rows = table.splitlines()[2:]
    guides = ["heuristic" in row for row in rows]
    assert rows[0].startswith("calibrated") and guides == sorted(guides) and any(guides)
    assert "uniform-stability" not in table and "uniform-stability" in rest.split("Vacuous")[1]


def test_without_calibration_the_sentence_gives_the_sequential_bound(cli):
    text = cli(
        "recommend", SAMPLE / "ratings.csv", "--user", "u001", "--no-calibrate", "--select", "none"
    ).stdout
    assert re.search("no random draw.*Sequential bound, heuristic", " ".join(text.split()))


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.tsv", "out.json", "out.parquet"])
def test_every_format_holds_the_librarys_rows(cli, shop, shop_file, tmp_path, name):
    path = tmp_path / name
    assert cli("recommend", shop_file, "-n", 2, "-o", path).stdout == ""
    readers = {".tsv": pd.read_table, ".json": pd.read_json, ".parquet": pd.read_parquet}
    assert_frame_equal(
        readers.get(path.suffix, pd.read_csv)(path), shop.recommend(n=2), check_dtype=False
    )


def test_interactions_leave_the_estimates_empty(cli, orders_file):
    (row,) = cli.json("recommend", orders_file, "--history", "whisk,loaf-tin", "-n", 1)
    assert (row["prediction"], row["lower"], row["upper"]) == (None, None, None) and row["title"]
    assert ",,," in cli("recommend", orders_file, "--user", "10001", "--format", "csv").stdout


def test_an_empty_result_keeps_its_header(cli, shop_file, tmp_path):
    (empty := tmp_path / "allow.csv").write_text("item\n")
    assert cli.json("recommend", shop_file, "--allow", empty) == []
    assert (
        cli("recommend", shop_file, "--allow", empty, "--format", "csv").stdout
        == "user,rank,item,score,prediction,lower,upper\n"
    )


@pytest.mark.parametrize(
    "content",
    [
        "item,rating\nwhisk,5\nwok,2\n",
        "whisk;5\nwok;2\n",
        "Customer,Product,Stars\nann,whisk,5\nann,wok,2\n",
    ],
)
def test_a_history_reads_the_same_from_a_file_as_typed(cli, shop_file, tmp_path, content):
    (path := tmp_path / "history.csv").write_text(content)
    from_file, typed = (
        cli.frame("recommend", shop_file, "--history", given) for given in (path, "whisk=5,wok=2")
    )
    assert_frame_equal(from_file.drop(columns="user"), typed.drop(columns="user"))


def test_users_come_from_options_and_files_in_order(cli, shop_file, tmp_path):
    (path := tmp_path / "users.txt").write_text("u009\nu002\n")
    assert cli.frame("recommend", shop_file, "--user", "u005", "--users", path, "-n", 1)[
        "user"
    ].tolist() == ["u005", "u009", "u002"]


def test_standard_input_and_quiet(cli):
    content = (SAMPLE / "orders.csv").read_bytes()
    assert "skipped" in cli("inspect", "-", input=content).stderr
    assert (
        cli("inspect", "-", "--quiet", input=content).stderr
        == cli("-q", "inspect", "-", input=content).stderr
        == ""
    )


def test_fit_update_and_inspect(cli, tmp_path):
    cli(
        "fit",
        SAMPLE / "ratings.csv",
        "-o",
        model := tmp_path / "m.cfg",
        "--learner",
        "mst",
        "--set",
        "clusters=8",
        "--coverage",
        0.8,
    )
    before = cli.json("inspect", model)
    assert (before["settings"], before["coverage"], before["graph"]["components"]) == (
        {"clusters": 8},
        0.8,
        1,
    )
    cli("update", model, SAMPLE / "new_ratings.csv", "--forget", "u002")
    rows = pd.read_csv(SAMPLE / "new_ratings.csv")
    rows[rows["user"] != "u002"].to_csv(others := tmp_path / "others.csv", index=False)
    after, content = cli.json("inspect", model), model.read_bytes()
    assert after["users"] == before["users"] - 1 and after["ratings"] > before["ratings"]
    assert "no new rows" in cli("update", model, others).output
    assert model.read_bytes() == content


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["recommend", "missing.csv"], "Cannot read missing.csv"),
        (["recommend", "MODEL", "--learner", "mst"], "--learner only applies when fitting"),
        (["certify", "MODEL", "--scale", 1, 5], "--scale only applies when fitting"),
        (["recommend", "MODEL", "--deny", "sold_out.csv"], "Cannot read sold_out.csv"),
        (["recommend", "MODEL", "-n", 0], "-n must be"),
        (["recommend", "MODEL", "--delta", 2], "--delta"),
        (["recommend", "MODEL", "--format", "xml"], "--format"),
        (["recommend", "MODEL", "--rank-by", "price"], "--rank-by"),
        (["recommend", "MODEL", "--history", "wok=9"], "outside the scale"),
        (["recommend", "MODEL", "-o", "no/such/folder.csv"], "does not exist"),
        (["recommend", "MODEL", "-o", "MODEL", "--format", "csv"], "also an input"),
        (["explain", "MODEL", "--user", "u001", "--item", "unicorn"], "no item 'unicorn'"),
        (["evaluate", "MODEL"], "saved model"),
        (["recommend", "ORDERS", "--max-risk", 0.2], "needs ratings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_exits_2_with_one_message(cli, shop_file, orders_file, arguments, words):
    assert words in cli.error(
        *({"MODEL": shop_file, "ORDERS": orders_file}.get(each, each) for each in arguments)
    )


HOSTILE = [
    "=1+1",
    "+x",
    "@sum(a)",
    "-2+3",
    "'=y",
    "a;=b",
    'say "hi",\nthen',
    "[bold]x[/]",
    "\x1b[31mred",
    "-5",
]


@pytest.fixture
def hostile(tmp_path):
    rows = [
        (user, item, 1 + (a * b) % 5, item)
        for a, user in enumerate(HOSTILE)
        for b, item in enumerate(HOSTILE)
        if (a + b) % 3
    ]
    pd.DataFrame(rows, columns=["user", "item", "rating", "title"]).to_parquet(
        path := tmp_path / "hostile.parquet"
    )
    return path


def test_no_formula_runs_from_csv_and_ids_read_back_unchanged(cli, hostile, tmp_path):
    cli("complete", hostile, "-o", path := tmp_path / "out.csv")
    cells = {cell for row in csv.reader(io.StringIO(path.read_text())) for cell in row}
    assert {cell for cell in cells if cell[:1] in "=+-@"} == {"-5"}
    again = cli.json("predict", hostile, path)
    assert {row["item"] for row in again} == {row["user"] for row in again} == set(HOSTILE)


def test_nothing_acts_in_the_terminal(cli, hostile):
    for arguments in (
        ["recommend"],
        ["certify"],
        ["similar", "--item", "+x"],
        ["recommend", "--user", "\x1b[2J"],
    ):
        result = cli(arguments[0], hostile, *arguments[1:])
        assert "\x1b" not in result.output and "\\x1b[" in result.output
    assert "[bold]x[/]" in cli("recommend", hostile).stdout


@pytest.mark.slow
@pytest.mark.parametrize(("how", "code"), [("close", 0), ("interrupt", 130)])
def test_a_closed_pipe_and_ctrl_c_end_quietly(shop_file, how, code):
    with subprocess.Popen(
        [*COMMAND, "complete", shop_file, "--format", "csv"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline().startswith(b"user,item")
        if how == "close":
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        assert (notices_in(process.stderr.read()), process.wait()) == ([], code)


def test_a_bar_shows_on_a_terminal_and_has_no_colour_when_asked(monkeypatch):
    from cfgraph.cli import session

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(session, "_SHOWN_AFTER", -1)
    monkeypatch.setenv("TERM", "xterm")
    coloured = []
    monkeypatch.delenv("NO_COLOR", raising=False)
    for _ in range(2):
        monkeypatch.setattr(sys, "stderr", terminal := Terminal())
        assert list(session._Bars()(range(3), "Counting", 3)) == [0, 1, 2]
        assert "Counting" in terminal.getvalue()
        coloured.append("\x1b[35m" in terminal.getvalue())
        monkeypatch.setenv("NO_COLOR", "1")
    assert coloured == [True, False]
