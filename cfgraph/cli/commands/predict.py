"""The command `predict`."""

from typing import Annotated

import typer

from cfgraph.cli import options as o


def predict(
    source: o.Source,
    pairs: Annotated[str, typer.Argument(metavar="PAIRS", help="A file of users and items.")],
    *,
    titles: o.Titles = None,
    levels: o.Levels,
    history: o.History = None,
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
    from cfgraph.cli.source import Sources
    from cfgraph.io.lists import read_pairs
    from cfgraph.results.frames import predictions
    from cfgraph.results.request import request_for_pairs
    from cfgraph.training.job import Purpose

    sources = Sources(source, reading, meaning, fitting, learner, levels)
    lines, purpose = read_pairs(pairs, sources.side_options), Purpose(lists=False, proofs=False)
    question = Question(
        sources, o.Whom(history=history), output, purpose=purpose, titles=titles, files=[pairs]
    )
    sink, engine = question.open()
    request = request_for_pairs(engine, lines, question.asked(engine.model), sources.levels)
    sink.rows([predictions(engine, request, lines)])
