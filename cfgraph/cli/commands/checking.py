"""The commands that hide rows, and measure models on them."""

from typing import TYPE_CHECKING

import typer

import cfgraph
from cfgraph.base.notices import notice
from cfgraph.cli import options as o
from cfgraph.cli.app import command
from cfgraph.data.query.request import RULES

if TYPE_CHECKING:
    from cfgraph.cli.invocation import Invocation

_TEST = o.flag("test", "Test on this file instead of hiding rows.", value="FILE")
_SPLIT_AT = o.flag("split_at", "Hide everything from this date on.", value="DATE")
_COMPARE = o.repeatable(
    "compare", "Also score another system's lists or predictions. Repeatable.", value="NAME=FILE"
)
_LEARNERS = o.repeatable(
    "learner",
    "Repeatable, or all. Default: auto and plugins; for evaluate also laplacian and mst.",
    value="NAME",
    group="Fitting",
)


@command(
    o.SOURCE,
    _TEST,
    o.flag(
        "split",
        "time (the default with dates), random, last (of each user), or users.",
        value="KIND",
    ),
    _SPLIT_AT,
    o.flag("test_share", "The share to hide. Default 0.2.", value="SHARE", kind=float),
    o.flag("n", "Items per list. Default 20.", "-n", "--n", value="N", kind=int),
    o.flag(
        "least_items", "The fewest items of a new user who counts. Default 15.", value="N", kind=int
    ),
    o.switch("include_seen", "Score each user's next order, repurchases included."),
    _COMPARE,
    *o.OUTPUT,
    _LEARNERS,
    *o.FITTING,
)
def evaluate(call: "Invocation", source: list[str], n: int = 20) -> None:
    """Accuracy and ranking for each learner, beside simple baselines.

    \b
    Examples:
      cfgraph evaluate sample_data/ratings.csv --learner ltr
      cfgraph evaluate sample_data/orders.csv --split-at 2025-11-01
    """
    from cfgraph.cli import views

    sink = call.open_sink()
    frame = cfgraph.evaluate(source, **call.keywords)
    notice(f"Measured with {frame.attrs['split']}; lists are the top {n}.")
    sink.frame(frame, views.evaluation)


@command(
    o.RATINGS,
    _TEST,
    o.repeatable(
        "split", "time, last, random or users. Repeatable. Default: by the dates.", value="KIND"
    ),
    _SPLIT_AT,
    o.flag("repeats", "Pool this many seeds. Default 1.", value="N", kind=int),
    *o.request(*RULES),
    *o.LEVELS,
    *o.OUTPUT,
    _LEARNERS,
    *o.FITTING,
)
def audit(call: "Invocation", source: list[str]) -> None:
    """Hide ratings, and check that each bound held and how tight it was.

    Exits with 1 when a guarantee is significantly violated, so it can gate a deployment.

    \b
    Example:
      cfgraph audit sample_data/orders.csv
    """
    from cfgraph.cli import views

    sink = call.open_sink()
    frame = cfgraph.audit(source, **call.keywords)
    sink.frame(frame, views.audit)
    if views.count_violated(frame):
        raise typer.Exit(1)


@command(
    o.SOURCE,
    o.output("The page to write. Default report.html."),
    _TEST,
    _SPLIT_AT,
    _COMPARE,
    o.TITLES,
    *o.LEVELS,
    _LEARNERS,
    *o.FITTING,
)
def report(call: "Invocation", source: list[str], output: str = "report.html") -> None:
    """One self-contained page for deciding whether to ship. Needs the extra `report`.

    \b
    Example:
      cfgraph report sample_data/orders.csv --items sample_data/products.csv -o report.html
    """
    call.check_target(output)
    cfgraph.report(source, output=output, **call.keywords)
