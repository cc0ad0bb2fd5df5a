"""The command `similar`."""

from cfgraph.cli import options as o


def similar(
    source: o.Source,
    *,
    item: o.Item,
    n: o.Count = 10,
    titles: o.Titles = None,
    allow: o.Allow = None,
    deny: o.Deny = None,
    output: o.Output,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """An item's neighbours in the graph.

    \b
    Example:
      cfgraph similar sample_data/orders.csv --item whisk -n 5
    """
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import Sources
    from cfgraph.results.frames import similar_items
    from cfgraph.training.job import Purpose

    sources, nobody = Sources(source, reading, meaning, fitting), o.Whom(user=[])
    purpose = Purpose(lists=False, intervals=False, proofs=False, tuning=False)
    question = Question(
        sources, nobody, output, purpose=purpose, allow=allow, deny=deny, titles=titles
    )
    sink, engine, request = question.start()
    sink.rows([similar_items(engine, request, item, n)])
