"""The command `audit`."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from cfgraph.cli import options as o
from cfgraph.data.query.request import RULES

_Options: Any = o.some(*RULES)


def audit(
    ratings: o.RatingsFiles,
    *,
    test: o.Test = None,
    split: Annotated[
        list[str] | None,
        o.option("time, last, random or users. Repeatable. Default: by the dates.", value="KIND"),
    ] = None,
    split_at: o.SplitAt = None,
    repeats: Annotated[int, o.option("Pool this many seeds. Default 1.", value="N")] = 1,
    rules: _Options,
    levels: o.Levels,
    output: o.Output,
    learner: o.LearnerNames = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """Hide ratings, and check that each bound held and how tight it was.

    Exits with 1 when a guarantee is significantly violated, so it can gate a deployment.

    \b
    Example:
      cfgraph audit sample_data/orders.csv
    """
    from cfgraph.cli import views
    from cfgraph.cli.inputs import items_or_file
    from cfgraph.cli.output import Sink
    from cfgraph.cli.source import ModelSource
    from cfgraph.evaluation import api
    from cfgraph.evaluation.audit import count_violated

    sources = ModelSource(ratings, reading, meaning, fitting, asked=levels)
    sink = Sink.of(output, sources.files, test, rules.candidates, rules.exclude)
    lists: dict[str, Any] = {
        "candidates": items_or_file(rules.candidates, None, "--allow"),
        "exclude": items_or_file(rules.exclude, None, "--deny"),
    }
    frame = api.audit(
        ratings,
        learner=learner,
        test=test,
        split=split,
        split_at=split_at,
        repeats=repeats,
        **o.given(rules) | lists,
        **asdict(sources.levels),
        **sources.keywords,
    )
    sink.rows([frame], views.audit)
    if count_violated(frame):
        raise typer.Exit(1)
