"""`lift`: what a mailing's customers did beyond its control group."""

from typing import Unpack

import numpy as np
import pandas as pd

from cfgraph.base.errors import counted
from cfgraph.base.notices import notice
from cfgraph.base.options import taking
from cfgraph.base.spelling import option
from cfgraph.data.formats.options import ReadOptions, read_options
from cfgraph.data.keywords import FileKeywords
from cfgraph.data.lines import Lines
from cfgraph.data.reading.inputs import RatingsSource, TableSource
from cfgraph.data.times import show_moment
from cfgraph.shop.lift.estimate import estimate
from cfgraph.shop.lift.purchases import MailingOutcomes, count_purchases, read_orders
from cfgraph.shop.lift.record import Record, read_record
from cfgraph.shop.lift.wording import describe_result


@taking(ReadOptions)
def lift(
    record: TableSource,
    orders: RatingsSource,
    *,
    sent: object = None,
    control: float | None = None,
    **options: Unpack[FileKeywords],
) -> pd.DataFrame:
    """Measure what a mailing changed, against the control group that was held back from it.

    Args:
        record: The result of `recommend(control=...)`, as a frame or a path. Another system's needs
            the columns `user` and `group`, and for `listed_items` also `item`.
        orders: The orders since the mailing, in any form that `read_ratings` takes. Earlier rows
            do not count, and narrow the intervals.
        sent: The date of the mailing, in place of the record's.
        control: The share that another system drew, to check the groups' sizes against.
        **options: How to read the orders, as in `read_ratings`.

    Returns:
        A row per metric, with `metric, send, control, difference, lower, upper, head_start,
        sentence`, all per customer. `difference` is `send` less `control`, less the `head_start`
        that the customers' past foretold. `lower` and `upper` are its 95% interval, or NaN where
        too few have bought.
    """
    reading = read_options(options)
    mailing = read_record(record, sent, control, reading.date_format)
    lines = read_orders(orders, reading)
    purchases = count_purchases(mailing, lines)
    _say_what_counts(mailing, lines, purchases)
    rows = []
    for metric, outcomes in purchases.outcomes.items():
        found = estimate(outcomes, mailing.is_control, purchases.clues)
        if metric == "buyers":
            found = found._replace(
                lower=np.maximum(found.lower, -1), upper=np.minimum(found.upper, 1)
            )
        sentence = describe_result(metric, found, purchases.has_control)
        rows.append({"metric": metric, **found._asdict(), "sentence": sentence})
    return pd.DataFrame(rows)


def _say_what_counts(record: Record, orders: Lines, purchases: MailingOutcomes) -> None:
    control = int(record.is_control.sum())
    send = len(record.users) - control
    text = f"{counted(send, 'customer')} mailed, and {control:,} held back."
    if purchases.is_empty:
        since = "" if record.moment is None else f" since {show_moment(record.moment)}"
        notice(f"{text} {orders.source} has no customer's order{since}.")
        return
    if purchases.period is not None:
        first, last = map(show_moment, purchases.period)
        text += f" The orders that count run from {first} to {last}."
    notice(text)
    if orders.time is None:
        notice(f"{orders.source} has no dates, so all its rows are taken to follow the mailing.")
    elif record.moment is None:
        notice(
            f"{record.source} has no date, so all the orders are taken to follow the mailing. "
            f"If some came before it, give its date with {option('sent')}."
        )
    if record.offers is None:
        notice("There is no row for listed items, which needs the lists of both groups.")
    if orders.price is None:
        notice(f"There is no row for revenue, which needs prices ({option('price_column')}).")
