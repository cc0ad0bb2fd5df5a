"""What a column's name and its first rows say about it, whatever the other columns hold."""

import math
import re
from dataclasses import replace
from functools import cached_property

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.data.formats.dates import parse_times
from cfgraph.data.formats.names import names_a_line, names_an_order, role_of, simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import Column, Table, is_filled
from cfgraph.data.reading.events import kind_of
from cfgraph.data.times import DAY

TELLING = 10  # rows, before their values can speak against a name
MOST_EVENTS = 60  # kinds in one log
_SAMPLE = 5000


class Profile(Column):
    """Its `parse_` methods read all rows. The others look only at the first."""

    def __init__(self, table: Table, at: int, options: ReadOptions) -> None:
        super().__init__(table, at)
        self._options = options

    def tier(self, role: str) -> float:
        """How surely the name suggests a role: 0 is the surest, and infinity is not at all."""
        if role == "order":
            return 0 if names_an_order(self.name) else math.inf
        if role == "event" and self.key in ("type", "kind", "interaction"):
            return 9
        found = role_of(self.name)
        return found[1] if found and found[0] == role else math.inf

    def is_named(self, role: str) -> bool:
        return self.tier(role) < math.inf

    @property
    def field(self) -> str:
        """The key of the name's last part, for a field of a nested record."""
        return simplified(self.name.rpartition(".")[2])

    @cached_property
    def sample(self) -> Column:
        return self.head(_SAMPLE)

    @cached_property
    def texts(self) -> list[str]:
        """The distinct cells."""
        return self.sample.distinct()[1]

    @cached_property
    def codes(self) -> Indices:
        """-1 is an empty cell."""
        codes, texts = self.sample.distinct()
        return np.where(np.array([*map(is_filled, texts), False])[codes], codes, -1)

    @cached_property
    def numbers(self) -> Floats | None:
        """None unless most filled cells are numbers."""
        values, bad = self.sample.parse_numbers(replace(self._options, decimal=","))
        if bad.any():
            values, bad = self.sample.parse_numbers(replace(self._options, decimal="."))
        values = values[~np.isnan(values)]
        return values if len(values) > bad.sum() else None

    def filled_share(self) -> float:
        return float(np.mean(self.codes >= 0))

    def distinct_share(self) -> float:
        filled = self.codes[self.codes >= 0]
        return len(np.unique(filled)) / max(len(filled), 1)

    def is_empty(self) -> bool:
        """In all rows."""
        return not any(self.texts) and not any(self.distinct()[1])

    def is_index(self) -> bool:
        names = self.table.names
        return names is not None and simplified(names[self.at]) in ("", "unnamed0", "index")

    def counts_up(self) -> bool:
        steps = np.zeros(0) if self.numbers is None else np.diff(self.numbers)
        return len(steps) >= TELLING and bool((steps > 0).all() and np.median(steps) == 1)

    def numbers_lines(self) -> bool:
        """Whether a named column counts the file's lines, or each order's."""
        if not self.table.names or len(self.table.columns) < 3 or self.numbers is None:
            return False
        return names_a_line(self.name) or self.counts_up()

    def follows_from(self, other: "Profile") -> bool:
        """Whether each value of the other column goes with only one of this column."""
        pairs = np.unique(np.column_stack([other.codes, self.codes]), axis=0)
        return len(pairs) == len(np.unique(pairs[:, 0]))

    def describes(self, ids: "Profile | None") -> bool:
        """Whether it follows from ids that repeat, as a birthday or a list price does."""
        return ids is not None and ids.distinct_share() < 0.5 and self.follows_from(ids)

    def is_same_as(self, other: "Profile") -> bool:
        """Whether two columns name the same things one to one, as a SKU and a barcode do."""
        pairs = np.column_stack([self.codes, other.codes])
        pairs = pairs[(pairs >= 0).all(axis=1)]
        distinct = np.unique(pairs, axis=0)
        is_telling = len(pairs) > len(distinct)
        return is_telling and all(len(np.unique(own)) == len(distinct) for own in distinct.T)

    def holds_times(self) -> bool:
        if self.numbers is not None:
            return bool(np.median(self.numbers) > 1e7)
        orders = [self._options.date_format] if self._options.date_format else ["dmy", "mdy"]
        times = (parse_times(self.sample.head(200), order)[0] for order in orders)
        return any(np.mean(own > -30_000 * DAY) > 0.3 for own in times)

    def holds_events(self) -> bool:
        if not self.table.names:
            return self.holds_only_events() or self._share_of_events() > 0.9
        return self._share_of_events() > 0.3

    def holds_only_events(self) -> bool:
        """A few words, mostly of known kinds. Beside views or purchases, some may be unusual."""
        texts = list(filter(None, self.texts))
        fewest = 2 if self.table.names else 1
        is_few = fewest <= len(texts) <= min(TELLING, len(self.table) / 3)
        if not is_few or any(re.search(r"[\d@]", text) for text in texts):
            return False
        kinds = set(map(kind_of, texts))
        is_usual = bool(kinds & {"view", "purchase"}) and self._share_of_events() > 0.5
        return None not in kinds or is_usual

    def _share_of_events(self) -> float:
        """Of the rows: those whose cell is a known kind of event."""
        return float(self.sample.test(kind_of).mean()) if len(self.texts) < MOST_EVENTS else 0.0
