"""The command `predict`."""

from typing import Annotated, Any

import typer

from cfgraph.cli import options as o

_Options: Any = o.some("titles", "history")


def predict(
    source: o.Source,
    pairs: Annotated[str, typer.Argument(metavar="PAIRS", help="A file of users and items.")],
    *,
    levels: o.Levels,
    options: _Options,
    output: o.Output,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """A prediction and an interval for each pair of a user and an item, in order.

    \b
    Example:
      cfgraph predict sample_data/ratings.csv sample_data/new_ratings.csv -o predicted.csv
    """
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import ModelSource
    from cfgraph.data.reading.lists import read_pairs
    from cfgraph.model.fit.job import Purpose
    from cfgraph.model.frames.frames import predictions
    from cfgraph.model.frames.query import resolve_for_pairs

    sources = ModelSource(source, reading, meaning, fitting, learner, levels)
    lines = read_pairs(pairs, sources.side_options)
    purpose = Purpose(lists=False)
    question = Question(sources, o.Whom(), output, o.given(options), purpose, [pairs])
    sink, engine = question.open()
    query = resolve_for_pairs(engine, question.request(engine.model), lines)
    sink.rows([predictions(engine, query, lines)])
