"""The command `lift`."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import typer

from cfgraph.cli import options as o


def lift(
    record: Annotated[
        str, typer.Argument(metavar="RECORD", help="What `recommend --record` wrote.")
    ],
    orders: Annotated[
        list[str], typer.Argument(metavar="ORDERS...", help="The orders since the mailing.")
    ],
    *,
    sent: Annotated[
        str | None, o.option("The date of the mailing, in place of the record's.", value="DATE")
    ] = None,
    control: Annotated[
        float | None,
        o.option("The share that another system drew, to check the groups by.", value="SHARE"),
    ] = None,
    output: o.Output,
    reading: o.Reading,
) -> None:
    """What a mailing's customers did beyond its control group, with a 95% interval.

    \b
    Example:
      cfgraph recommend sample_data/orders.csv --control 0.3 --record record.csv -o mailing.csv
      cfgraph lift record.csv sample_data/new_orders.csv
    """
    from cfgraph.cli.inputs import reading_keywords
    from cfgraph.cli.output import Sink
    from cfgraph.shop.lift import api

    sink = Sink.of(output, record, orders, reading.ignore_items)
    frame = api.lift(record, orders, sent=sent, control=control, **reading_keywords(reading))
    sink.rows([frame], _view)


def _view(frames: Iterable[Any]) -> Iterator[str]:
    from cfgraph.cli.tables import aligned, paragraph

    (frame,) = frames
    yield from aligned(frame.drop(columns="sentence"))
    yield ""
    yield from (paragraph(sentence, "  ") for sentence in frame["sentence"])
    yield ""
    yield paragraph(
        "The table is per customer. difference is send less control, less the head start that the "
        "customers' past foretold."
    )
