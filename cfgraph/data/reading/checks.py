"""Guesses are checked against the values. An implausible one stops the run."""

import re

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.names import role_of
from cfgraph.data.formats.table import EMPTY, NEVER_AN_ID, is_filled
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines
from cfgraph.data.reading.columns import Columns
from cfgraph.data.reading.profile import TELLING
from cfgraph.data.times import DAY

ENOUGH = 2 * TELLING  # rows, before a pattern in them is no accident
_JUDGED = 100_000  # rows, evenly spread
_MOSTLY_ONE = 0.7  # of quantities; on a scale of ratings the lowest is rare
_WEEK = 7 * DAY  # longer than any one order or visit lasts
_EARLY = 1000 * DAY  # counters, durations and times in too small a unit end before this
_LIST = re.compile(r"c?[\[({].*,.*[\])}]")
_LIST_OR_CODES = re.compile(rf"{_LIST.pattern}|(\S*\d\S* ){{2,}}\S*\d\S*")
_CODE = re.compile(r"[\d@]")
_GUEST = re.compile(r"guest|gast|anonym(ous)?|unknown|walk.?in( customer)?", re.I)
# A customer with this share of all orders, and this many times those of the next, is no person.
_LARGE_SHARE = 0.2
_LARGE_LEAD = 4


def check_guesses(columns: Columns, lines: Lines) -> None:
    for ids in (lines.users, lines.items):
        if alike := listed(ids.alike(), 4):
            notice(f"{lines.source}: ids that differ in letter case or width stay apart: {alike}.")
    for role, column in columns.roles.items():
        fault = len(lines) and role not in columns.settled and _fault(columns, role, lines)
        if fault:
            flag = f"{role}_column"
            without = "" if role in ("user", "item") else f", or pass {option(flag, 'none')}"
            raise CfgraphError(
                f"{quoted(column.name)} in {lines.source} is unlikely to be the {role}: {fault}. "
                f"Name the right column with {option(flag)}{without}. If this one is right, say so "
                f"with {option(flag, column.at + 1)}."
            )


def _fault(columns: Columns, role: str, lines: Lines) -> str | None:
    column = columns.roles[role]
    if role == "user" and len(lines) >= TELLING:
        if column.holds_only_events():
            return f"it holds kinds of event, such as {listed(column.texts, 3)}"
        is_unique = not columns.table.names and column.distinct_share() == 1
        if is_unique and ("quantity" in columns.roles or any(map(columns.is_id, columns.free()))):
            return "it never repeats, as a row's number does, and other columns are left over"
    if role == "item" and columns.table.is_text:
        pattern = _LIST if role_of(column.name) else _LIST_OR_CODES
        lists = list(filter(pattern.fullmatch, column.texts))
        if len(lists) > len(column.texts) / 2:
            return f"it holds lists such as {quoted(lists[0])}, which need the header item_ids"
    if role == "order" and columns.is_first and not lines.events and len(column.texts) < 2:
        numbers = list(filter(is_filled, column.distinct()[1]))
        is_long = lines.time is not None and np.ptp(lines.time) > _WEEK
        if not numbers or (len(numbers) == 1 and is_long and len(lines) >= ENOUGH):
            return "it has one value on all dates" if numbers else "it is empty"
    if len(lines) < ENOUGH:
        return None
    step = len(lines) // _JUDGED + 1
    if role == "quantity" and not columns.table.names:
        counts = lines.rows.value
        if counts.min() > max(TELLING, counts.max() / 2):
            return "none of its numbers is small, so they may be ids"
    if role == "time" and lines.time is not None:
        times = lines.time[::step]
        if np.mean((times >= 0) & (times < _EARLY)) > 0.5 and (times % DAY).any():
            return f"its dates land in or near 1970 ({option('date_format')} takes a pattern)"
    if role != "rating" or not columns.is_kind_open or lines.value is None:
        return None
    values = lines.value[::step]
    if values.min() == 1 < values.max() and np.mean(values == 1) > _MOSTLY_ONE:
        return f"it is nearly always 1, as quantities are ({option('quantity_column')} reads those)"
    is_plain = column.tier("rating") == 0 and not (values % 0.5).any()
    if (is_plain and not {"order", "quantity"} & columns.roles.keys()) or not np.ptp(values):
        return None
    levels = pd.Series(values).groupby(lines.item[::step]).nunique()
    pairs = pd.Series(lines.user[::step]).groupby(lines.item[::step]).nunique().sum()
    if levels.max() == 1 and pairs - len(levels) >= ENOUGH:
        return "it follows from the item, as a category, a price or an average does"
    return None


def markers(columns: Columns, role: str, ids: Vocabulary, is_rated: bool) -> list[str]:
    """Markers of no value. Among names that people chose, "NA" or "null" may be one more."""
    if EMPTY.isdisjoint(map(str.lower, ids.texts)):
        return []
    others = list(filter(is_filled, ids.texts))
    are_codes = all(map(_CODE.search, others))
    if is_rated:
        forms = {"@" if "@" in text else re.sub(r"[1-9]\d*", "1", text) for text in others}
        are_codes &= len(forms) == 1 or len(set(map(len, others))) == 1
    elif role == "user" and "order" in columns.roles:  # buyers choose no names
        are_codes = True
    is_marker = columns.plan.meanings(f"markers of no {role}")
    found = [text for text in ids.texts if not is_filled(text)]
    return [t for t in found if is_marker.setdefault(t, are_codes or t.lower() in NEVER_AN_ID)]


def guest_account(
    columns: Columns, users: Vocabulary, user: Indices, order: Indices | None
) -> str | None:
    """The id under which a shop books its guests. One that only may be that stops the run."""
    told = columns.options.guest_id or columns.plan.usual("guest_id")
    if told is not None:
        return told
    if order is not None:
        emails = [column for column in columns.all if "mail" in column.name.lower()]
        for at in np.flatnonzero(np.isin(users.texts, ["0", "-1"])):
            own = (column.distinct()[0][user == at] for column in emails)
            if users.texts[at] == columns.export.guest or any(len(set(e)) > 2 for e in own):
                return users.texts[at]
        if named := next(filter(_GUEST.fullmatch, users.texts), None):
            return named
    if not columns.is_first or len(users) < TELLING / 2:
        return None
    whose = user[user >= 0]
    if order is not None:
        whose = pd.unique((whose.astype(np.int64) << 32) + order[user >= 0] + 1) >> 32
    counts = np.bincount(whose, minlength=len(users))
    second, most = np.sort(counts)[-2:]
    if most < max(TELLING, _LARGE_SHARE * len(whose), _LARGE_LEAD * second):
        return None
    text = users.texts[counts.argmax()]
    is_odd = not _CODE.search(text) and sum(not _CODE.search(t) for t in users.texts) == 1
    is_odd |= text == "-1" or (text == "0" and "time" in columns.roles)
    if order is None and not (is_odd or text.lower() in EMPTY or _GUEST.fullmatch(text)):
        return None  # a keen listener may have most of the plays
    raise CfgraphError(
        f"The customer {quoted(text)} has {most / len(whose):.0%} of the orders in "
        f"{columns.table.source}. If that stands for all guests, pass {option('guest_id', text)}. "
        f"If it is one customer, pass {option('guest_id', 'none')}."
    )
