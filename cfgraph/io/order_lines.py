"""An order export's statuses, and the cells that stand on an order's first line only."""

import re
import zlib
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Indices
from cfgraph.base.errors import quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.plan import Plan
from cfgraph.io.cells import MARKS, distinct_texts, is_filled, parse_numbers
from cfgraph.io.checks import ENOUGH
from cfgraph.io.columns import Columns
from cfgraph.io.exports import is_spoken
from cfgraph.io.names import simplified

UNPAID, CANCELLED, REFUNDED = 1, 2, 3
_STATUS = re.compile(
    r"(?!customer|user|member|account|client|visitor|marital).*(status|state|statut|estado)$"
)
_UNITS = re.compile(
    r"(qty|quantity)(refunded|returned|cancell?ed)|(refunded|returned|cancell?ed)(qty|quantity)"
)
_FLAG = re.compile(r"(is|was)?(cancell?ed|cancell?ation|voided|refunded|returned)(at|on|date)?")
_SENT_BACK = re.compile(r"refund|return(?!ing)|chargeback|erstattet|retour|rembours|reembols")
_CALLED_OFF = re.compile(r"cancel|void|reject|fraud|trash|storn|annul|anulad|abgebroch")
_FAILED = re.compile(r"fail|declin|unpaid|(pending|awaiting) payment|payment pending|draft|abandon")
_FATES = {"paid": 0, "unpaid": UNPAID, "cancelled": CANCELLED, "refunded": REFUNDED}
_STANDS = re.compile(r"partial|teil|request|able\b|window|\b(no|not|non|un)\b")
_LENT = re.compile(r"loan|borrow|^lent|^rent|^hired|^onhire|^checkedout|^overdue")
_MOSTLY_RETURNED = 0.6  # of the rows; no shop gets that much back, but a library does
_CONTINUED = "lines continue an order"


def parse_orders(column: Any) -> tuple[Indices, Array]:
    """Each row's order, or -1; and for each order a hash of its id, followed by 0."""
    codes, texts = distinct_texts(column)
    sums = np.array([zlib.crc32(text.removesuffix(".0").encode()) for text in texts], np.int64)
    named = np.array([*map(is_filled, texts), False])
    return np.where(named[codes], codes, -1), np.append(np.maximum(sums, 1), 0)


def first_lines(
    user: Indices, is_undated: Flags | None, order: Indices | None, plan: Plan
) -> Indices | None:
    """For each row, the row with its order's user, date and status. None if all have their own."""
    rows, heads = np.arange(len(user)), np.arange(len(user))
    bare = (user < 0) & (True if is_undated is None else is_undated)
    if order is not None:
        bare &= order < 0
    # Without an order's number, only a missing date tells a further line from a guest's.
    if (order is not None or is_undated is not None) and bare.any():
        dated = is_undated is None or 2 * is_undated[user >= 0].sum() <= (user >= 0).sum()
        if dated and (bare.mean() > 0.1 or _CONTINUED in plan.guesses):
            plan.guesses[_CONTINUED] = True
            heads = np.maximum.accumulate(np.where(bare, 0, rows))
    if order is not None:
        order = order[heads]
        starts = np.append(True, order[1:] != order[:-1]) | (order < 0)
        latest = user[np.maximum.accumulate(np.where(user >= 0, rows, 0))]
        starts[1:] |= (user[1:] >= 0) & (user[1:] != latest[:-1])
        heads = np.maximum.accumulate(np.where(starts, heads, 0))
        # A sorted export parts an order's lines. They are still its one customer's.
        strays = (user[heads] < 0) & (order >= 0)
        if strays.any():
            named = pd.DataFrame({"order": order, "user": user})[user >= 0].drop_duplicates()
            named = named.drop_duplicates("order", keep=False)
            head = np.full(order.max() + 2, -1)
            head[named["order"]] = named.index
            heads = np.where(strays & (head[order] >= 0), head[order], heads)
    return None if (heads == rows).all() else heads


def status_columns(columns: Columns) -> list[int]:
    wanted, names = columns.options.status_column, columns.table.names or []
    if wanted is not None:
        return [] if str(wanted).lower() == "none" else [columns.named(wanted, "status")]
    known = columns.planned_as("status")
    if known and "status_column" in columns.plan.options:
        return known
    keys = {at: simplified(names[at].rpartition(".")[2]) for at in columns.free() if names}
    patterns = (_STATUS, _FLAG, _UNITS)
    return known + [at for at, key in keys.items() if any(p.fullmatch(key) for p in patterns)]


def fates(columns: Columns, among: list[int], heads: Indices | None) -> Indices:
    """For each row 0, UNPAID, CANCELLED or REFUNDED. An empty status is its order's first."""
    table, found = columns.table, np.zeros(len(columns.table), np.int8)
    for at in among:
        codes, texts = distinct_texts(table.columns[at])
        key = simplified(table.name_of(at).rpartition(".")[2])
        if _FLAG.fullmatch(key):
            texts = [key if _is_set(text) else text and "no" for text in texts]
        meant = _meanings(columns, table.name_of(at), texts, codes)
        own = np.array([*meant, 0], np.int8)[codes]
        is_given = np.array([*map(is_filled, texts), False])[codes]
        is_of_lines = re.match("return|refund|line|item", key) and "order" in columns.roles
        if (
            heads is not None
            and not is_of_lines
            and _is_of_orders(columns, at, own, is_given, heads)
        ):
            own = np.where(is_given, own, own[heads])
        if _UNITS.fullmatch(key) and "quantity" in columns.roles:
            undone = parse_numbers(table, at, columns.options)[0]
            ordered = parse_numbers(table, columns.roles["quantity"], columns.options)[0]
            own = np.where((np.abs(undone) >= ordered) & (ordered > 0), _fate(key), 0).astype("i1")
        found = np.maximum(found, own)
    return found


def _meanings(columns: Columns, name: str, texts: list[str], codes: Indices) -> list[int]:
    """The fate that each status stands for. One that the plan has seen keeps its meaning."""
    by_column = columns.plan.meanings("statuses")
    elsewhere = {word: fate for own in by_column.values() for word, fate in own.items()}
    known = by_column.setdefault(name, elsewhere)
    words = columns.words("statuses", [*known, *texts])
    keys = list(map(simplified, texts))
    guessed = {
        key: _FATES.get(words.get(key, ""), _fate(text))
        for key, text in zip(keys, texts, strict=True)
    }
    if columns.options.status_column is not None:  # the caller says that these are fates
        known |= {key: fate for key, fate in guessed.items() if fate}
    returned = [key for key, fate in guessed.items() if fate == REFUNDED and "refund" not in key]
    is_returned = np.array([*(key in returned for key in keys), False])[codes]
    is_usual = is_returned.sum() > _MOSTLY_RETURNED * max(len(codes), columns.plan.rows, ENOUGH)
    if set(returned) - set(known) and (is_usual or any(map(_LENT.search, [*known, *keys]))):
        guessed |= dict.fromkeys(returned, 0)
        notice(
            f"{columns.table.source}: rows count as returned by {quoted(name)} as loans do, so "
            f"they are kept ({option('status_column', name)} skips them)."
        )
    for key, fate in guessed.items():
        # Any other text means nothing to any rule, and may be somebody's own words.
        if fate or key in returned or is_spoken(key) or _LENT.search(key):
            known.setdefault(key, fate)
    return [known.get(key, 0) for key in keys]


def _is_of_orders(
    columns: Columns, at: int, fate: Indices, is_given: Flags, heads: Indices
) -> bool:
    """Whether few orders have lines with a fate of their own, beside those that leave it empty."""
    speak_alone = np.unique(heads[is_given[heads] & ~is_given])
    differ = np.unique(heads[is_given & (fate != fate[heads])])
    if not len(speak_alone):
        return False
    by_column = columns.plan.meanings("statuses of whole orders")
    return by_column.setdefault(columns.table.name_of(at), 2 * len(differ) < len(speak_alone))


def _is_set(text: str) -> bool:
    """A flag says yes, or holds the date at which it was set."""
    is_date = len(re.findall(r"\d", text)) > 5 and not re.fullmatch(r"\d+[.,]\d+", text)
    return MARKS.get(text.lower(), is_date and not text.startswith("0000"))


def _fate(status: str) -> int:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", status).lower()
    if _STANDS.search(words):
        return 0
    patterns = {REFUNDED: _SENT_BACK, CANCELLED: _CALLED_OFF, UNPAID: _FAILED}
    return next((fate for fate, pattern in patterns.items() if pattern.search(words)), 0)
