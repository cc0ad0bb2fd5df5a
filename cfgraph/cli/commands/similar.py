"""The command `similar`."""

from typing import Annotated

from cfgraph.cli import options as o


def similar(
    source: o.Source,
    *,
    item: Annotated[
        list[str] | None, o.option("Repeatable. Default: every item.", "--item", value="ID")
    ] = None,
    by: Annotated[
        str, o.option("users (default), orders for bought together, or content.", value="WHAT")
    ] = "users",
    n: o.Count = 10,
    titles: o.Titles = None,
    allow: o.Allow = None,
    deny: o.Deny = None,
    where: o.Where = None,
    output: o.Output,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """The items that are most like an item, or most often bought with it.

    \b
    Example:
      cfgraph similar sample_data/orders.csv --item whisk -n 5
    """
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import Sources
    from cfgraph.results.frames import similar_items
    from cfgraph.results.request import find_items
    from cfgraph.training.job import Purpose

    sources, nobody = Sources(source, reading, meaning, fitting), o.Whom(user=[])
    purpose = Purpose(lists=False, intervals=False, proofs=False, tuning=False)
    question = Question(
        sources,
        nobody,
        output,
        purpose=purpose,
        allow=allow,
        deny=deny,
        titles=titles,
        rules=o.Rules(where),
    )
    sink, engine, request = question.start()
    items = find_items(engine.model, item, sources.side_options)
    sink.rows([similar_items(engine, request, items, by, n)])
