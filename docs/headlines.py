"""Takes the README's headline figures from the tables of the page of benchmarks."""

import re
from typing import NamedTuple

from docs.examples import ROOT

README = ROOT / "README.md"


class Headline(NamedTuple):
    data: str
    measure: str
    table: str
    column: str  # how its heading starts
    rivals: str | None = None  # another table that holds them
    figure: int = 0  # which of a cell's figures is the measure


_ACCURACY = (
    Headline("movielens-small", "RMSE", "ratings", "movielens-small"),
    Headline("coat, on items shown at random", "RMSE", "ratings", "coat"),
    Headline("gowalla", "Recall@20", "clicks", "gowalla"),
    Headline("gowalla", "NDCG@20", "clicks", "gowalla", "published", figure=1),
    Headline("yelp2018", "Recall@20", "clicks", "yelp2018", "published"),
    Headline("online-retail, first purchases", "NDCG@20", "orders", "returning"),
    Headline("grocer, the next order", "NDCG@20", "next order", "grocer"),
    Headline("online-retail, a cart of three", "NDCG@10", "carts", "online-retail"),
    Headline("diginetica, the next click", "Hit rate at 20", "sequences", "diginetica"),
)
# How each one's row starts in the table of speed, and its data and measure.
_SPEED = {
    "Fit and predict movielens-small": "movielens-small | Fit and predict",
    "Fit gowalla, default": "gowalla | Fit",
    "Fit the grocer": "grocer | Fit",
    "`top_n`": "A new rater | One list",
}


def _find_table(page: str, name: str) -> str:
    """The lines between the markers, with the markers."""
    return re.findall(rf"<!-- table: {name} -->\n.*?<!-- end -->", page, re.S)[0]


def _read_table(name: str) -> list[list[str]]:
    page = (ROOT / "docs/benchmarks.md").read_text("utf-8")
    _, header, _, *rows, _ = _find_table(page, name).splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in (header, *rows)]


def _write_row(what: str, ours: str, theirs: str, rival: str, is_loss: bool) -> str:
    if is_loss:
        ours += " (a loss)"
    return f"| {what} | {ours} | {theirs}, {rival.split(',')[0]} |"


def _read_column(table: str, headline: Headline) -> dict[str, str]:
    """Each contestant's figure as it is printed, if it ran."""
    header, *rows = _read_table(table)
    column = next(k for k, name in enumerate(header) if name.startswith(headline.column))
    return {
        row[0]: re.findall(r"[\d.]+", row[column])[headline.figure]
        for row in rows
        if row[column][:1].isdigit()
    }


def _compare_accuracy(headline: Headline) -> str:
    """cfgraph's default is the first row of a table."""
    figures = _read_column(headline.table, headline)
    ours = figures.pop(next(iter(figures)))
    if headline.rivals:
        figures = _read_column(headline.rivals, headline)
    rivals = {name: figure for name, figure in figures.items() if not name.startswith("cfgraph")}
    sign = -1 if headline.measure == "RMSE" else 1
    best = max(rivals, key=lambda name: sign * float(rivals[name]))
    is_loss = sign * float(ours) < sign * float(rivals[best])
    what = f"{headline.data} | {headline.measure}"
    return _write_row(what, ours, rivals[best], best, is_loss)


def _compare_speed(work: str, what: str) -> str:
    rows = _read_table("speed")
    _, peer, ours, theirs, ratio = next(row for row in rows if row[0].startswith(work))
    return _write_row(what, ours, theirs, peer, float(ratio) > 1)


def fill_readme() -> str:
    lines = [
        "<!-- table: headlines -->",
        "| Data | Measure | cfgraph | Best other |",
        "|---|---|---|---|",
        *map(_compare_accuracy, _ACCURACY),
        *map(_compare_speed, _SPEED, _SPEED.values()),
        "<!-- end -->",
    ]
    page = README.read_text("utf-8")
    return page.replace(_find_table(page, "headlines"), "\n".join(lines))


def write() -> None:
    README.write_text(fill_readme(), "utf-8")
