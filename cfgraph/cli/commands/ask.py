"""The command `ask`."""

from typing import Annotated, Any

from cfgraph.cli import options as o

_Options: Any = o.some("titles", "history", "n", "candidates", "exclude", "where")


def ask(
    source: o.Source,
    *,
    top: Annotated[
        int | None, o.option("Draw from each user's K best items, not from all.", value="K")
    ] = None,
    whom: o.Whom,
    options: _Options,
    output: o.Output,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
    running: o.Running,
) -> None:
    """Draw random items for each user to rate. Their answers give a proved bound.

    Save the questions, add a column `rating`, leave it empty where there was no answer, and give
    the file to `certify --answers`.

    \b
    Example:
      cfgraph ask sample_data/ratings.csv --user u001 -n 20 --scale 1 5 -o questions.csv
    """
    from cfgraph.cli import bound_views
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import ModelSource
    from cfgraph.model.fit.job import Purpose
    from cfgraph.model.frames.questions import questions

    sources = ModelSource(source, reading, meaning, fitting, learner)
    purpose = Purpose(lists=top is not None, intervals=False)
    sink, engine, query = Question(sources, whom, output, o.given(options), purpose).start()
    sink.rows([questions(engine, query, top)], bound_views.questions)
