"""The words of a mailing's record, and a control group's reach and result for a manager."""

import math

import numpy as np

from cfgraph.base.errors import counted
from cfgraph.data.times import DAY
from cfgraph.shop.lift.estimate import Estimate

# What the writer and the reader of a record agree on.
SEND = "send"
CONTROL = "control"
SPENDING = "past_spending"
DRAWN = {SEND: "drawn_send", CONTROL: "drawn_control"}  # the columns of the groups' sizes
PAST = 180 * DAY  # of spending: long enough for occasional buyers, and still about today's
_DIGITS = 2  # an interval is never sharper than that
_HOPELESS = 0.5  # further buyers per customer, which no mailing brings


def format_figure(value: float) -> str:
    """Two significant digits or a whole number, so that what is not zero never reads as 0."""
    if abs(value) >= 10 ** (_DIGITS - 1):
        return f"{value:,.0f}"
    return np.format_float_positional(value + 0.0, _DIGITS, fractional=False, trim="-")


def describe_power(
    send: int, control: int, buyers: float, items: float | None, expected: float, days: float
) -> str:
    text = f"Send to {counted(send, 'customer')}, and hold back {control:,}. "
    if buyers > _HOPELESS:
        return text + "Groups this small are unlikely to show any lift."
    text += "Groups of this size have a chance of 80% or more to show a lift of "
    if items is not None:
        text += (
            f"about {format_figure(items)} listed items per customer, on top of the "
            f"{format_figure(expected)} that are expected anyway in {counted(int(days), 'day')}, "
            "or one of "
        )
    return text + (
        f"{format_figure(100 * buyers)} more buyers per 100 customers. A smaller lift may well "
        "go unseen."
    )


def describe_result(metric: str, found: Estimate, has_control: bool) -> str:
    """`has_control` says whether the export has any order of the control group, at any date."""
    what, unit, scale = {
        "listed_items": ("purchases of listed items", "items per customer mailed", 1),
        "buyers": ("the number of buyers", "buyers per 100 customers mailed", 100),
        "revenue": ("revenue", "per customer mailed", 1),
    }[metric]
    undecided = f"Too early to tell whether the mailing changed {what}"
    if math.isnan(found.lower):
        if found.send == found.control != 0:
            return f"There is no telling whether the mailing changed {what}: all did the same."
        return f"{undecided}: these orders show too few such purchases to compare the groups."
    lower = format_figure(abs(scale * found.lower))
    upper = format_figure(abs(scale * found.upper))
    if found.lower > 0:
        text = f"The mailing raised {what}, with 95% confidence by {lower} to {upper} {unit}"
        doubt = ", but only if this export is whole: it has no order of the control group"
        return f"{text}." if has_control else f"{text}{doubt}."
    if found.upper < 0:
        return f"The mailing lowered {what}, with 95% confidence by {upper} to {lower} {unit}."
    return (
        f"{undecided}: anything from a fall of {lower} to a rise of {upper} {unit} fits these "
        "orders. That does not show that it had no effect."
    )
