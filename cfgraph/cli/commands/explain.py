"""The command `explain`."""

from typing import Annotated

from cfgraph.cli import options as o


def explain(
    source: o.Source,
    *,
    item: o.Item,
    user: Annotated[
        str | None, o.option("The user, unless there is a history.", value="ID")
    ] = None,
    history: o.History = None,
    titles: o.Titles = None,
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
    from cfgraph.cli.source import Sources
    from cfgraph.results.frames import explanation
    from cfgraph.training.job import Purpose

    sources = Sources(source, reading, meaning, fitting, learner)
    whom = o.Whom(user=None if user is None else [user], history=history)
    purpose = Purpose(lists=False, intervals=False, proofs=False)
    sink, engine, request = Question(sources, whom, output, purpose=purpose, titles=titles).start()
    sink.rows([explanation(engine, request, item)], views.explanation)
