"""The command `similar`."""

from typing import Annotated, Any

from cfgraph.cli import options as o
from cfgraph.data.query.request import ITEM_RULES

_Options: Any = o.some("n", *ITEM_RULES, "titles", "columns")


def similar(
    source: o.Source,
    *,
    item: Annotated[
        list[str] | None, o.option("Repeatable. Default: every item.", "--item", value="ID")
    ] = None,
    by: Annotated[
        str,
        o.option(
            "orders (the default where they have several lines), users or content.", value="WHAT"
        ),
    ] = "auto",
    options: _Options,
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
    from cfgraph.cli.source import ModelSource
    from cfgraph.model.fit.job import Purpose
    from cfgraph.model.frames.frames import similar_items
    from cfgraph.model.frames.query import find_items

    sources = ModelSource(source, reading, meaning, fitting)
    purpose = Purpose(lists=False, intervals=False, tuning=False)
    question = Question(sources, o.Whom(user=[]), output, o.given(options), purpose)
    sink, engine, query = question.start()
    items = find_items(engine.model, item, sources.side_options)
    sink.rows([similar_items(engine, query, items, by)])
