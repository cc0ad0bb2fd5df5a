"""Reading the record of a mailing: who was in which group, and what they were offered."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest, fisher_exact

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError, counted, listed, quoted, require_share
from cfgraph.base.spelling import option
from cfgraph.data.formats.dates import NO_TIME, parse_moment, parse_times
from cfgraph.data.formats.names import simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.recognition import read_table
from cfgraph.data.formats.table import ROUNDED_ID, Column, Table
from cfgraph.data.ids import Vocabulary
from cfgraph.data.reading.columns import Columns
from cfgraph.data.times import DAY, show_moment
from cfgraph.shop.lift.estimate import FEWEST_IN_A_GROUP
from cfgraph.shop.lift.wording import CONTROL, DRAWN, SEND, SPENDING

_GROUP = ("group", "arm", "variant", "testgroup")
_DATE = ("date", "sent", "sentat", "senton", "sentdate", "senddate", "datesent", "campaigndate")
_CAMPAIGN = ("campaign", "campaignid", "campaignname")
_SENT = (SEND, "sent", "mailed", "treatment", "treated", "test")
_HELD = (CONTROL, "holdout", "heldout")
_UNLIKELY = 0.001  # the share of honest records that each check of the sizes may refuse
_WHOLE = "Give the record as it was drawn, with those who bounced, did not open or did not buy."
_APART = "Measure each campaign with a record of its own."


@dataclass(frozen=True, eq=False)
class Record:
    source: str
    users: Vocabulary
    is_control: Flags
    moment: int | None  # from which orders count
    clues: list[Floats]  # what was known about each customer
    items: Vocabulary
    offers: pd.DataFrame | None  # `user` and `item`, unless one group lacks lists


def read_record(source: Any, sent: object, share: float | None, date_format: str | None) -> Record:
    table = read_table(source, ReadOptions(layout="long"))
    columns = Columns(table, ReadOptions())
    columns.by_name("user", "item")
    group = _find(table, *_GROUP)
    if group is None or "user" not in columns.roles:
        raise CfgraphError(
            f"{table.source} is no record of a mailing: it needs the columns 'user' and 'group', "
            f"and has {listed(table.names or []) or 'no header'}. Give the record first, and not "
            "the file that was mailed."
        )
    campaign = _find(table, *_CAMPAIGN)
    if campaign is not None:
        names = list(filter(None, table.column(campaign).distinct()[1]))
        if len(names) > 1:
            raise CfgraphError(f"{table.source} has the campaigns {listed(names, 3)}. {_APART}")
    users, user = _read_ids(columns.roles["user"])
    is_control = _read_groups(table, group, users, user)
    _require_drawn_sizes(table, is_control, share)
    items = Vocabulary.counting(0)
    offers = None
    if "item" in columns.roles:
        items, item = _read_ids(columns.roles["item"])
        offers = pd.DataFrame({"user": user, "item": item})[(user >= 0) & (item >= 0)]
        offers = offers.drop_duplicates()
        has_list = np.isin(np.arange(len(users)), offers["user"])
        if not (has_list[is_control].any() and _are_alike(has_list, is_control)):
            offers = None
    moment = _read_moment(table, date_format) if sent is None else parse_moment(sent, "sent")
    clues = _read_covariates(table, user, is_control)
    return Record(table.source, users, is_control, moment, clues, items, offers)


def _find(table: Table, *wanted: str) -> int | None:
    names = list(map(simplified, table.names or []))
    return next((names.index(name) for name in map(simplified, wanted) if name in names), None)


def _read_ids(column: Column) -> tuple[Vocabulary, Indices]:
    ids, indices = column.parse_ids()
    rounded = ids.texts[pd.Series(ids.texts, dtype=str).str.match(ROUNDED_ID)]
    if len(rounded):
        raise CfgraphError(
            f"{column.table.source} has ids such as {quoted(rounded[0])}, which a spreadsheet has "
            "rounded. Give the record as it was first written."
        )
    return ids, indices


def _read_groups(table: Table, at: int, users: Vocabulary, user: Indices) -> Flags:
    codes, texts = table.column(at).distinct()
    words = np.array([*map(simplified, texts), ""])
    is_held = np.isin(words, _HELD)[codes]
    is_sent = np.isin(words, _SENT)[codes]
    is_odd = (user >= 0) & ~is_held & ~is_sent
    if is_odd.any():
        row = int(is_odd.argmax())
        raise CfgraphError(
            f"{table.where(row)}: the group is {table.column(at).quote(row)}. "
            f"Write '{SEND}' or '{CONTROL}'. {_APART}"
        )
    is_control = np.isin(np.arange(len(users)), user[is_held])
    both = np.intersect1d(user[is_held & (user >= 0)], user[is_sent])
    if len(both):
        raise CfgraphError(
            f"{table.source} has {counted(len(both), 'customer')} in both groups "
            f"({listed(users.texts[both], 3)}). {_APART}"
        )
    return is_control


def _require_drawn_sizes(table: Table, is_control: Flags, share: float | None) -> None:
    """Customers may have been taken out, as long as that struck both groups alike."""
    control = int(is_control.sum())
    send = len(is_control) - control
    found = f"{table.source} has {send:,} customers in '{SEND}' and {control:,} in '{CONTROL}'"
    if min(send, control) < FEWEST_IN_A_GROUP:
        raise CfgraphError(f"{found}, and each needs at least {FEWEST_IN_A_GROUP}. {_WHOLE}")
    if share is not None:
        require_share("control", share)
        if binomtest(control, len(is_control), share).pvalue < _UNLIKELY:
            raise CfgraphError(f"{found}, which {option('control', share)} does not draw. {_WHOLE}")
    sizes = [_read_numbers(table, name).dropna().unique() for name in DRAWN.values()]
    if not all(map(len, sizes)):
        return
    if max(map(len, sizes)) > 1:
        raise CfgraphError(f"{table.source} holds the rows of several draws. {_APART}")
    drawn_send, drawn_control = (int(each[0]) for each in sizes)
    missing = [drawn_send - send, drawn_control - control]
    if min(missing) < 0 or fisher_exact([[send, control], missing]).pvalue < _UNLIKELY:
        raise CfgraphError(
            f"{found}, but {drawn_send:,} and {drawn_control:,} were drawn, so the groups are no "
            f"longer alike. {_WHOLE}"
        )


def _are_alike(is_so: Flags, is_control: Flags) -> bool:
    counts = np.bincount(2 * is_so + is_control, minlength=4).reshape(2, 2)
    return bool(fisher_exact(counts).pvalue >= _UNLIKELY)


def _read_numbers(table: Table, name: str) -> pd.Series:
    """All NaN where there is no such column."""
    at = _find(table, name)
    if at is None:
        return pd.Series(np.nan, range(len(table)))
    return pd.Series(table.column(at).parse_numbers()[0])


def _read_covariates(table: Table, user: Indices, is_control: Flags) -> list[Floats]:
    """A column that only one group has filled in would tell the groups, and is of no use."""
    is_row = user >= 0
    chances = _read_numbers(table, "chance")[is_row].groupby(user[is_row]).sum()
    spending = _read_numbers(table, SPENDING)[is_row].groupby(user[is_row]).max().fillna(0)
    clues = [chances.to_numpy(), spending.to_numpy()]
    return [clue for clue in clues if _are_alike(clue != 0, is_control)]


def _read_moment(table: Table, date_format: str | None) -> int | None:
    """One for everybody: the control group's cells may be empty."""
    at = _find(table, *_DATE)
    if at is None:
        return None
    remedy = f"give the day of the mailing with {option('sent')}"
    order = date_format if date_format in ("dmy", "mdy") else None
    try:
        times, is_bad = parse_times(table.column(at), order)
    except CfgraphError as error:
        raise CfgraphError(f"{error} Or {remedy}.") from error
    if is_bad.any():
        raise CfgraphError(
            f"{table.where(int(is_bad.argmax()))}: that is no date. Correct it, or {remedy}."
        )
    times = times[times != NO_TIME]
    if not len(times):
        return None
    if np.ptp(times) >= DAY:
        raise CfgraphError(
            f"{table.source} has dates from {show_moment(times.min())} to "
            f"{show_moment(times.max())}. {_APART} If it is one that went out over several days, "
            f"give the first with {option('sent')}."
        )
    return int(times.min())
