"""The command `explain`."""

from typing import Annotated, Any

from cfgraph.cli import options as o

_Options: Any = o.some("history", "titles")


def explain(
    source: o.Source,
    *,
    item: o.Item,
    user: Annotated[
        str | None, o.option("The user, unless there is a history.", value="ID")
    ] = None,
    options: _Options,
    output: o.Output,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """Which of a user's ratings moved one prediction, and by how much.

    \b
    Example:
      cfgraph explain sample_data/ratings.csv --user u001 --item whisk
    """
    from cfgraph.cli import views
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import ModelSource
    from cfgraph.model.fit.job import Purpose
    from cfgraph.model.frames.frames import explanation

    sources = ModelSource(source, reading, meaning, fitting, learner)
    whom = o.Whom(user=None if user is None else [user])
    purpose = Purpose(lists=False, intervals=False)
    sink, engine, query = Question(sources, whom, output, o.given(options), purpose).start()
    sink.rows([explanation(engine, query, item)], views.explanation)
