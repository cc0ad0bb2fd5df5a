"""The command `complete`."""

from functools import partial
from typing import Any

from cfgraph.cli import options as o

_Options: Any = o.some("titles", "history", "candidates", "exclude", "selection_odds")


def complete(
    source: o.Source,
    *,
    levels: o.Levels,
    whom: o.Whom,
    options: _Options,
    output: o.Output,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
    scheduler: o.Scheduler = None,
    running: o.Running,
) -> None:
    """A prediction and an interval for every unrated item, and a bound on their error.

    \b
    Example:
      cfgraph complete sample_data/ratings.csv --user u001 -o completed.csv
    """
    from cfgraph.base.notices import notice
    from cfgraph.cli import bound_views
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import ModelSource
    from cfgraph.model.fit.job import Purpose
    from cfgraph.model.frames.frames import completions

    sources = ModelSource(source, reading, meaning, fitting, learner, levels)
    purpose = Purpose(lists=False)
    question = Question(
        sources, whom, output, o.given(options) | {"include_unavailable": True}, purpose
    )
    if scheduler is not None:
        question.on_cluster(completions, scheduler, running)
        notice("For a bound on the unrated items, run `cfgraph certify` without --scheduler.")
        return
    sink, engine, query = question.start()
    closing = partial(engine.completion_in_words, query)
    if sink.format == "table" and sink.path is None:
        sink.rows(completions(engine, query), partial(bound_views.completion, closing=closing))
        return
    sink.rows(completions(engine, query))
    for text in closing():
        notice(text)
