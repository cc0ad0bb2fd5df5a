"""The command `audience`."""

from typing import Annotated, Any

from cfgraph.cli import options as o

_Options: Any = o.some("include_seen", "only_seen", "min_chance", "columns")


def audience(
    source: o.Source,
    *,
    item: Annotated[list[str], o.option("The item. Repeatable.", "--item", value="ID")],
    n: Annotated[int, o.option("Users per item. Default 10.", "-n", "--n", value="N")] = 10,
    users: Annotated[
        str | None, o.option("A file of the only users to consider.", value="FILE")
    ] = None,
    options: _Options,
    output: o.Output,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """Whom to tell about an item: the users who are most likely to take it.

    \b
    Example:
      cfgraph audience sample_data/orders.csv --item whisk -n 5
    """
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import ModelSource
    from cfgraph.model.fit.job import Purpose
    from cfgraph.model.frames.frames import audiences
    from cfgraph.model.frames.query import find_items

    sources = ModelSource(source, reading, meaning, fitting, learner)
    purpose = Purpose(intervals=False)
    question = Question(sources, o.Whom(users=users), output, o.given(options) | {"n": n}, purpose)
    sink, engine, query = question.start()
    items = find_items(engine.model, item, sources.side_options)
    sink.rows([audiences(engine, query, items)])
