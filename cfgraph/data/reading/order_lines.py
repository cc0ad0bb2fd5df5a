"""What a shop's lines say beside their user and item: orders, statuses, prices and events."""

import re
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.catalogue.offers import reduced_to
from cfgraph.data.formats.names import is_spoken, names_a_visit, simplified
from cfgraph.data.formats.table import MARKS, Column, is_filled
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines, nobody
from cfgraph.data.plan import Plan
from cfgraph.data.reading.checks import markers
from cfgraph.data.reading.columns import Columns
from cfgraph.data.reading.events import DECLINE, REFUND, is_a_rating, kind_of, weights_of
from cfgraph.data.reading.profile import Profile
from cfgraph.data.rows import ID_BITS
from cfgraph.data.times import DAY, NO_TIME

# What a status says of a line. Of two, the higher holds. Those from UNPAID on undo a sale.
ON_LOAN, RETURNED, UNPAID, CANCELLED, REFUNDED = 1, 2, 3, 4, 5
_STATUS = re.compile(
    r"(?!customer|user|member|account|client|visitor|marital).*(status|state|statut|estado)$"
)
_UNITS = re.compile(
    r"(qty|quantity)(refunded|returned|cancell?ed)|(refunded|returned|cancell?ed)(qty|quantity)"
)
_FLAG = re.compile(r"(is|was)?(cancell?ed|cancell?ation|voided|refunded|returned)(at|on|date)?")
_PAID_BACK = re.compile(r"refund|chargeback|erstattet|rembours|reembols")
_SENT_BACK = re.compile(rf"{_PAID_BACK.pattern}|return(?!ing)|retour")
_CALLED_OFF = re.compile(r"cancel|void|reject|fraud|trash|storn|annul|anulad|abgebroch")
_FAILED = re.compile(r"fail|declin|unpaid|(pending|awaiting) payment|payment pending|draft|abandon")
_FATES = {"paid": 0, "unpaid": UNPAID, "cancelled": CANCELLED, "refunded": REFUNDED}
_STANDS = re.compile(r"partial|teil|request|able\b|window|\b(no|not|non|un)\b")
_LENT = re.compile(r"loan|borrow|^lent|^rent|^hired|^onhire|^checkedout|^overdue")
_CONTINUED = "lines continue an order"
# Best first. A bare "total" or "amount" is as often the whole order's, so it must be named.
_OF_A_LINE = "linetotal rowtotal lineamount linevalue salesvalue salesamount itemrevenue"
_OF_A_UNIT = (
    "unitprice priceeach priceperunit lineitemprice price itemprice productprice saleprice "
    "sellingprice einzelpreis preis prixunitaire prix preciounitario precio unitrate rate"
)
PRICE_NAMES = f"{_OF_A_LINE} {_OF_A_UNIT}".split()
_FEWEST_STARS = 5.0  # that any scale has, however low the first ratings are


def parse_orders(column: Column) -> tuple[Indices, Array]:
    """Each row's order, or -1; and for each order a hash of its id, followed by 0."""
    codes, texts = column.distinct()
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


def status_columns(columns: Columns) -> list[Profile]:
    wanted = columns.options.status_column
    if wanted is not None:
        return [] if str(wanted).lower() == "none" else [columns.named(wanted, "status")]
    known = columns.planned_as("status")
    if known and "status_column" in columns.plan.options:
        return known
    patterns = (_STATUS, _FLAG, _UNITS)
    return known + [own for own in columns.free() if any(p.fullmatch(own.field) for p in patterns)]


def fates(columns: Columns, heads: Indices | None) -> Indices:
    """For each row 0, or one of ON_LOAN to REFUNDED. An empty status is its order's first."""
    found = np.zeros(len(columns.table), np.int8)
    for column in columns.statuses:
        codes, texts = column.distinct()
        key = column.field
        if _FLAG.fullmatch(key):
            texts = [key if _is_set(text) else text and "no" for text in texts]
        own = np.array([*_meanings(columns, texts), 0], np.int8)[codes]
        is_of_lines = re.match("return|refund|line|item", key) and "order" in columns.roles
        if heads is not None and not is_of_lines:
            is_given = np.array([*map(is_filled, texts), False])[codes]
            # It is the whole order's, if few orders have lines with a fate of their own.
            speak_alone = np.unique(heads[is_given[heads] & ~is_given])
            differ = np.unique(heads[is_given & (own != own[heads])])
            if len(speak_alone):
                is_of_orders = columns.plan.meanings("statuses of whole orders")
                if is_of_orders.setdefault(column.name, 2 * len(differ) < len(speak_alone)):
                    own = np.where(is_given, own, own[heads])
        if _UNITS.fullmatch(key) and "quantity" in columns.roles:
            undone = column.parse_numbers(columns.options)[0]
            ordered = columns.roles["quantity"].parse_numbers(columns.options)[0]
            own = np.where((np.abs(undone) >= ordered) & (ordered > 0), _fate(key), 0).astype("i1")
        found = np.maximum(found, own)
    return found


def _meanings(columns: Columns, texts: list[str]) -> list[int]:
    """The plan keeps only a known export's own words, since any other text may be somebody's."""
    known = columns.plan.meanings("statuses")
    words = columns.words("statuses", [*known, *texts])
    meant = []
    for text in texts:
        key = simplified(text)
        fate = _FATES.get(words.get(key, ""), _fate(text))
        meant.append(known.setdefault(key, fate) if is_spoken(key) else fate)
    return meant


def are_outdated(lines: Lines, fate: Indices) -> Flags:
    """The lines for which a later row of their order and item says that they were undone."""
    found = np.zeros(len(lines), bool)
    if lines.order is None or lines.time is None:
        return found
    number = lines.order % 2**ID_BITS
    is_known = (number > 0) & (lines.user >= 0) & (lines.time != NO_TIME)
    is_known &= ~(lines.rows.value <= 0)
    is_undone = is_known & (fate >= RETURNED)
    at = np.flatnonzero(is_known & np.isin(number, number[is_undone]))
    rows = pd.DataFrame({"number": number[at], "user": lines.user[at], "item": lines.item[at]})
    rows["undone"] = np.where(is_undone[at], lines.time[at], NO_TIME)
    # A number that several customers have starts anew each day, and so names no one order.
    is_unique = rows.groupby("number")["user"].transform("nunique") == 1
    undone = rows.groupby(["number", "item"])["undone"].transform("max")
    found[at] = is_unique & (lines.time[at] < undone) & (fate[at] < CANCELLED)
    return found


def _is_set(text: str) -> bool:
    """A flag says yes, or holds the date at which it was set."""
    is_date = len(re.findall(r"\d", text)) > 5 and not re.fullmatch(r"\d+[.,]\d+", text)
    return MARKS.get(text.lower(), is_date and not text.startswith("0000"))


def _fate(status: str) -> int:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", status).lower()
    if _STANDS.search(words):
        return 0
    if _SENT_BACK.search(words):
        return REFUNDED if _PAID_BACK.search(words) else RETURNED
    patterns = {CANCELLED: _CALLED_OFF, UNPAID: _FAILED}
    found = (fate for fate, pattern in patterns.items() if pattern.search(words))
    return next(found, ON_LOAN if _LENT.search(simplified(status)) else 0)


def unit_prices(columns: Columns, quantities: Floats | None) -> Floats | None:
    """NaN where a line has none. None if no column holds prices."""
    column, role = _price_column(columns)
    if column is None:
        return None
    on_sale = [own for own in columns.free() if own.field == "saleprice" and own is not column]
    try:
        prices = column.parse_amounts(True, columns.options)[0]
        if on_sale and role == "price" and "price_column" not in columns.plan.options:
            prices = reduced_to(prices, on_sale[0].parse_amounts(True, columns.options)[0])
    except CfgraphError as error:  # most commands need no prices, and must not fail for them
        notice(f"Prices are not read. {error}")
        return None
    columns.roles[role] = column
    columns.table.facts[f"{role}s"] = column.name
    if role == "amount" and quantities is not None:
        return prices / np.where(quantities == 0, np.nan, quantities)
    return prices


def _price_column(columns: Columns) -> tuple[Profile | None, str]:
    """And its role. The "amount" of a line is preferred to a "price", as it has any discount."""
    options = columns.options
    if options.price_column is not None and options.amount_column is not None:
        raise CfgraphError(f"Give {option('price_column')} or {option('amount_column')}, not both.")
    for role, wanted in (("price", options.price_column), ("amount", options.amount_column)):
        if wanted is not None:
            return None if str(wanted).lower() == "none" else columns.named(wanted, role), role
    for role in ("amount", "price"):
        for column in columns.listed(role):
            return column, role
    free = {own.field: own for own in columns.free() if own.field in PRICE_NAMES and any(own.texts)}
    best = next((name for name in PRICE_NAMES if name in free), "")
    return free.get(best), "amount" if best in _OF_A_LINE.split() else "price"


class EventColumn:
    """A table's column of events. One that the plan has seen keeps its kind."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._codes, self._names = columns.roles["event"].distinct()
        known = columns.plan.meanings("events")
        words = columns.words("events", [*known, *self._names])
        self._kinds = {name: known.setdefault(name, kind_of(name, words)) for name in self._names}
        self.is_refund = self._where(lambda name: self._kinds[name] == REFUND)
        self.is_rating = self._where(is_a_rating)

    def _where(self, passes: Callable[[str], bool]) -> Flags:
        return np.array([*map(passes, self._names), False])[self._codes]

    def is_declined(self) -> Flags:
        """Among other events, a rating in the lower half of its scale is a dislike."""
        columns = self._columns
        is_declined = self._where(lambda name: self._kinds[name] == DECLINE)
        if "event value" in columns.roles:
            values = columns.roles["event value"].parse_numbers(columns.options)[0]
            stars = np.where(self.is_rating, values, np.nan)
            highest = np.nanmax(stars, initial=columns.plan.usual("stars") or _FEWEST_STARS)
            columns.plan.guesses["stars"] = float(highest)
            is_declined |= stars < highest / 2
        return is_declined

    def weigh(self, lines: Lines, usable: Flags, bare_weight: float | None) -> tuple[Lines, Floats]:
        """With each event's weight as its value; and the quantity of each refund, or NaN.

        A line without an event is of no known kind, unless `bare_weight` says what it is worth.
        """
        names = [*self._names, ""]
        counts = np.bincount(self._codes[usable] % len(names), minlength=len(names)).tolist()
        seen = Counter[str]()
        for name, count in zip(names, counts, strict=True):
            seen += Counter({name: count} if name or bare_weight is None else {})
        kinds = {name: self._kinds.get(name) for name in seen}
        by_name = weights_of(kinds, self._columns.options.event_weight or {}, lines.source)
        weights = np.array([by_name.get(name, bare_weight or 0.0) for name in names])[self._codes]
        given = np.nan_to_num(lines.rows.value, nan=1.0)
        is_refund = self.is_refund | ((weights >= 1) & (given < 0))
        totals = Counter[str]()
        for name, count in seen.items():
            totals[kinds[name] or name or "no event"] += count
        quantities = np.maximum(np.abs(given), 1)
        values = np.where(is_refund, 0, np.where(weights >= 1, quantities, weights))
        weighted = replace(lines, value=values, is_quantity=True, events=totals)
        return weighted, np.where(is_refund, quantities, np.nan)


def receipts_of(columns: Columns) -> Indices | None:
    """A hash of each line's order number, by which a refund may name all of that order."""
    for column in columns.all:
        is_order = column is columns.roles.get("order") or column.is_named("order")
        if is_order and not names_a_visit(column.name):
            codes, hashes = parse_orders(column)
            return hashes[codes]
    return None


def with_refunded_orders(lines: Lines, is_refund: Flags) -> Lines:
    """With the refunds aside that name an order and no item."""
    if lines.receipt is None:
        return lines
    refunds = replace(lines, value=lines.receipt.astype(float), order=None)
    refunds = refunds.only(is_refund & (lines.item < 0) & (lines.receipt > 0)).bare()
    refunds = replace(refunds, items=nobody(), item=np.zeros(len(refunds), np.int32))
    return set_aside(lines, "refunds", refunds)


def set_aside(lines: Lines, name: str, more: Lines) -> Lines:
    """Those of guests too, under the empty id."""
    lines = lines.with_aside(name, more.only(more.user >= 0))
    return lines.with_aside(name, more.only(more.user < 0).anonymous())


def with_devices(
    columns: Columns, accounts: Vocabulary, account: Indices, time: Indices | None
) -> tuple[Vocabulary, Indices, Lines]:
    """Each row's user, which is its account or else its device; and the logins that link them."""
    devices, device = columns.roles["device"].parse_ids()
    devices, device = devices.without(markers(columns, "user", devices, False), device)
    logins = Lines(columns.table.source, accounts, devices, account, device, time=time)
    logins = logins.only((account >= 0) & (device >= 0))
    times = np.zeros(len(logins), np.int64) if logins.time is None else logins.time
    days = pd.DataFrame({"account": logins.user, "device": logins.item, "day": times // DAY})
    is_first_of_day = ~days.iloc[np.argsort(times, kind="stable")].duplicated().sort_index()
    users, of_account, of_device = accounts.union(devices)
    user = np.append(of_device, np.int32(-1))[device]
    user[account >= 0] = of_account[account[account >= 0]]
    return users, user, logins.only(is_first_of_day.to_numpy())
