"""The command `audit`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from cfgraph.cli import options as o

_Options: Any = o.some("n", "rank_by", "max_risk", "where", "max_per", "diversity")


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
    allow: Annotated[
        str | None, o.option("A file of the only items to list.", value="FILE")
    ] = None,
    deny: Annotated[str | None, o.option("A file of items never to list.", value="FILE")] = None,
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
    from cfgraph.cli.output import Sink
    from cfgraph.cli.source import Sources
    from cfgraph.evaluation import api
    from cfgraph.evaluation.audit import failed

    sources = Sources(ratings, reading, meaning, fitting, asked=levels)
    sink = Sink.of(output, sources.files, test, allow, deny)
    frame = api.audit(
        ratings,
        learner=learner,
        test=test,
        split=split,
        split_at=split_at,
        repeats=repeats,
        candidates=allow and Path(allow),
        exclude=deny and Path(deny),
        **o.given(rules),
        **asdict(sources.levels),
        **sources.keywords,
    )
    sink.rows([frame], views.audit)
    if len(failed(frame)):
        raise typer.Exit(1)
