"""What each line of a log of events means: interest, a refund, a dislike or a login."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.data.formats.names import names_a_visit
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines, nobody
from cfgraph.data.reading.checks import markers
from cfgraph.data.reading.columns import Columns
from cfgraph.data.reading.events import DECLINE, REFUND, is_a_rating, kind_of, weights_of
from cfgraph.data.reading.order_lines import parse_orders
from cfgraph.data.times import DAY

_FEWEST_STARS = 5.0  # that any scale has, however low the first ratings are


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
    lines = lines.with_aside("refunds", refunds.only(refunds.user >= 0))
    return lines.with_aside("refunds", refunds.only(refunds.user < 0).anonymous())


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
