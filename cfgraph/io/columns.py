"""Which column holds the user, the item, the rating and the rest."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.times import DAY
from cfgraph.io.cells import distinct_texts, parse_numbers
from cfgraph.io.dates import NO_TIME, parse_times
from cfgraph.io.names import could_be_rating, names_an_order, role_of, simplified
from cfgraph.io.options import ReadOptions
from cfgraph.io.table import Table

ROLES = ("user", "item", "rating", "quantity", "time", "title", "order")
_SAMPLE = 5000
Roles = dict[str, int]


def looks_like_counts(values: Floats) -> bool:
    """Whole numbers with a long upper tail, as plays and quantities have."""
    if not len(values) or (values != np.round(values)).any():
        return False
    return bool(values.max() > 100 or (values.max() > 12 and values.max() > 5 * np.median(values)))


class Columns:
    """Assigns roles: options first, then names, then position and content."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table, self.options = table, options
        self.roles: Roles = {}
        self._settled: set[str] = set()
        self._head = replace(table, columns=[_head(c) for c in table.columns], facts={})
        for role in ROLES:
            if (wanted := getattr(options, f"{role}_column")) is not None:
                self._settled.add(role)
                if str(wanted).lower() != "none":
                    self.roles[role] = self._named(wanted, role)
        if len(set(self.roles.values())) < len(self.roles):
            raise CfgraphError(f"The column options give one column of {table.source} two roles.")
        if "quantity" in self.roles:
            self._settled.add("rating")

    def free(self) -> list[int]:
        taken = set(self.roles.values())
        return [at for at in range(len(self.table.columns)) if at not in taken]

    def by_name(self, *roles: str) -> None:
        for role in roles:
            if role not in self._settled and self.table.names:
                self._match(role)

    def by_position(self, *roles: str) -> None:
        """Give the missing id roles to the first columns that are left."""
        missing = [role for role in roles if role not in self.roles.keys() | self._settled]
        free = [at for at in self.free() if not self._is_index(at) and self._has_content(at)]
        unclear = self.table.names and len(free) > len(missing) + (len(missing) > 1)
        if missing and (len(free) < len(missing) or unclear):
            raise CfgraphError(
                f"Cannot tell which column of {self.table.source} holds the {missing[0]}; it has "
                f"{self._listing()}. Name it with {_option(missing[0])}, or set {option('sep')}."
            )
        for role, at in zip(missing, free, strict=False):
            self.roles[role] = at
            if self.table.names:
                self._report(at, role)

    def by_content(self) -> None:
        """Find a rating, a count or a time among the columns whose names say nothing."""
        free = [at for at in self.free() if self._has_content(at) and not self._is_index(at)]
        if not self.table.names and "time" not in self._settled:
            dated = [at for at in free if self._holds_times(at)]
            self.roles |= {"time": dated[0]} if dated else {}
            free = [at for at in free if at not in dated]
        if {"rating", "quantity"} & (self.roles.keys() | self._settled):
            return
        if self.table.names:
            if self.options.feedback == "interactions":
                return
            free = [at for at in free if could_be_rating(self.table.names[at])]
        numeric = {at: found for at in free if (found := self._numbers(at)) is not None}
        ratings = [at for at, values in numeric.items() if not looks_like_counts(values)]
        if len(ratings) > 1:
            raise self._ambiguous("rating", ratings)
        if ratings:
            self.roles["rating"] = ratings[0]
            if self.table.names:
                self._report(ratings[0], "rating")
        elif numeric and not self.table.names:
            at = next(iter(numeric))
            self.roles["rating" if self.options.feedback == "ratings" else "quantity"] = at
            if "quantity" in self.roles:
                notice(f"{self._quoted(at)} looks like counts ({_option('rating')} overrides it).")

    def is_wide(self) -> bool:
        """One row per user and one column per item."""
        names = self.table.names
        if self.options.layout or not names or len(names) < 3 or self.roles.keys() - {"user"}:
            return self.options.layout == "wide"
        named = [found[0] for name in names[1:] if (found := role_of(name))]
        if len(named) > len(names) / 20 or (role_of(names[0]) or ("user",))[0] != "user":
            return False
        codes, users = distinct_texts(self._head.columns[0])
        rows = [users[code] for code in codes if code >= 0 and users[code]]
        if len(set(rows)) < len(rows) or (len(names) == 3 and not role_of(names[0])):
            return False
        tried = [at for at in range(1, min(len(names), 50)) if self._has_content(at)]
        return len(tried) > 1 and all(self._numbers(at) is not None for at in tried)

    def _named(self, wanted: str | int, role: str) -> int:
        names = self.table.names or []
        if str(wanted) in names:
            return names.index(str(wanted))
        if simplified(wanted) in (simple := [simplified(name) for name in names]):
            return simple.index(simplified(wanted))
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(self.table.columns):
            return int(wanted) - 1
        raise CfgraphError(
            f"{_option(role)} {quoted(wanted)} is not in {self.table.source}, which has "
            f"{self._listing()}."
        )

    def _match(self, role: str) -> None:
        tiers: dict[int, list[int]] = {}
        for at in self.free():
            name = self.table.name_of(at)
            found = ("order", 0) if role == "order" and names_an_order(name) else role_of(name)
            if found and found[0] == role and self._suits(role, found[1], at):
                tiers.setdefault(found[1], []).append(at)
        if not tiers:
            return
        best = tiers[min(tiers)]
        if role in ("user", "item") and len(best) > 1:
            # Beside "product_id", a bare "product" is its name.
            bare = [at for at in best if simplified(self.table.name_of(at)).endswith("id")]
            best = bare or best
        if len(best) > 1 and role in ("user", "item", "rating"):
            raise self._ambiguous(role, best)
        self.roles[role] = best[0]

    def _suits(self, role: str, tier: int, at: int) -> bool:
        if role == "rating" and tier >= 2:  # "note" and "feedback" often hold prose
            return self._numbers(at) is not None
        if role == "time" and tier >= 2:  # "time" may be a time of day
            return not any(":" in t[:3] for t in distinct_texts(self._head.columns[at])[1][:5])
        return True

    def _report(self, at: int, role: str) -> None:
        notice(f"Took {self._quoted(at)} as the {role} ({_option(role)} overrides it).")

    def _ambiguous(self, role: str, candidates: list[int]) -> CfgraphError:
        return CfgraphError(
            f"{self.table.source} has several columns that could be the {role}: "
            f"{listed(map(self.table.name_of, candidates))}. Pick one with {_option(role)}."
        )

    def _numbers(self, at: int) -> Floats | None:
        values, bad = parse_numbers(self._head, at, replace(self.options, decimal=","))
        if bad.any():
            values, bad = parse_numbers(self._head, at, replace(self.options, decimal="."))
        values = values[~np.isnan(values)]
        return values if len(values) > bad.sum() else None

    def _holds_times(self, at: int) -> bool:
        numbers = self._numbers(at)
        if numbers is not None:
            return bool(np.median(numbers) > 1e7)
        times, _ = parse_times(self._head, at, self.options.date_format or "dmy")
        return bool(np.mean((times != NO_TIME) & (times > -30_000 * DAY)) > 0.3)

    def _has_content(self, at: int) -> bool:
        return any(distinct_texts(self._head.columns[at])[1])

    def _is_index(self, at: int) -> bool:
        names = self.table.names
        return names is not None and simplified(names[at]) in ("", "unnamed0", "index")

    def _quoted(self, at: int) -> str:
        return quoted(self.table.name_of(at))

    def _listing(self) -> str:
        return listed(map(self.table.name_of, range(len(self.table.columns)))) or "no columns"


def _option(role: str) -> str:
    return option(f"{role}_column")


def _head(column: Any) -> Any:
    return column.iloc[:_SAMPLE] if isinstance(column, pd.Series) else column.slice(0, _SAMPLE)
