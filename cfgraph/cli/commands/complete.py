"""The command `complete`."""

from typing import Any

from cfgraph.cli import options as o

_Options: Any = o.some("titles", "history", "candidates", "exclude")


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
    """A prediction and an interval for every unrated item.

    \b
    Example:
      cfgraph complete sample_data/ratings.csv --user u001 -o completed.csv
    """
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import Sources
    from cfgraph.results.frames import completions
    from cfgraph.training.job import Purpose

    sources = Sources(source, reading, meaning, fitting, learner, levels)
    purpose = Purpose(lists=False, proofs=False)
    question = Question(
        sources, whom, output, o.given(options) | {"include_unavailable": True}, purpose
    )
    if scheduler is not None:
        return question.on_cluster(completions, scheduler, running)
    sink, engine, query = question.start()
    return sink.rows(completions(engine, query))
