"""Which column holds the user, the item, the rating and the rest."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.scale import stray_rating
from cfgraph.data.times import DAY
from cfgraph.io.cells import LOOKS_DATED, MARKS, distinct_texts, parse_numbers
from cfgraph.io.dates import NO_TIME, parse_times
from cfgraph.io.events import kind_of
from cfgraph.io.names import could_be_rating, could_be_user, names_an_order, role_of, simplified
from cfgraph.io.options import ReadOptions
from cfgraph.io.table import Table

ROLES = ("user", "item", "rating", "quantity", "time", "title", "order", "event")
_SAMPLE = 5000
_TELLING = 10  # rows, before their values can speak against a name
Roles = dict[str, int]


def looks_like_counts(values: Floats) -> bool:
    """Whole numbers with a long upper tail, as plays and quantities have."""
    if not len(values) or (values != np.round(values)).any():
        return False
    if np.median(values) > values[values >= 0].min(initial=np.inf) + 1 and stray_rating(values):
        return False  # ratings with a slip among them, while counts are mostly 1
    return bool(values.max() > 100 or (values.max() > 12 and values.max() > 5 * np.median(values)))


class Columns:
    """Assigns roles: options first, then names, then position and content.

    `known` holds the columns' names in an earlier file, whose values may have said more.
    """

    def __init__(
        self, table: Table, options: ReadOptions, known: Mapping[str, str] | None = None
    ) -> None:
        self.table, self.options, self.is_first = table, options, known is None
        self.roles: Roles = {}
        self.head, self.settled = table.head(_SAMPLE), set[str]()
        for role in ROLES:
            if (wanted := getattr(options, f"{role}_column")) is not None:
                self.settled.add(role)
                if str(wanted).lower() != "none":
                    self.roles[role] = self.named(wanted, role)
        if len(set(self.roles.values())) < len(self.roles):
            raise CfgraphError(f"The column options give one column of {table.source} two roles.")
        if known and table.names and {known.get("user"), known.get("item")} <= set(table.names):
            for role in (role for role in ROLES if known.get(role) in table.names):
                if (
                    role not in self.settled
                    and (at := table.names.index(known[role])) in self.free()
                ):
                    self.roles[role] = at
                    self.settled.add(role)
        if "quantity" in self.roles:
            self.settled.add("rating")

    def free(self) -> list[int]:
        taken = set(self.roles.values())
        return [at for at in range(len(self.table.columns)) if at not in taken]

    def by_name(self, *roles: str) -> None:
        for role in roles:
            if role not in self.settled and self.table.names:
                self._match(role)

    def by_position(self, *roles: str) -> None:
        """Give the missing id roles to the first columns that are left."""
        if not (
            missing := [role for role in roles if role not in self.roles.keys() | self.settled]
        ):
            return
        names, wanted = self.table.names, len(missing)
        usable = (at for at in self.free() if self._could_be_id(at))
        free = list(islice(usable, wanted + 3))
        if not names and len(free) > wanted + 1 and self._numbers_the_lines(free):
            free = free[1:]
        unclear = names and len(free) > wanted + (wanted > 1)
        if names and missing == ["user"] and free and not could_be_user(names[free[0]]):
            unclear = True
        if len(free) < wanted or unclear:
            raise self._missing(missing[0])
        for role, at in zip(missing, free, strict=False):
            self.roles[role] = at
            if names:
                self.report(at, role)

    def _could_be_id(self, at: int) -> bool:
        if self._is_index(at) or not self._has_content(at):
            return False
        texts, numbers = self.texts(at), self._numbers(at)
        if numbers is None:
            return not all(LOOKS_DATED.match(text) for text in texts[:20] if text)
        is_unix_time = (numbers.min() > 9e8 and numbers.max() < 2.1e9) and len(self.free()) > 2
        return not (is_unix_time and at and len(texts) > 5 and self.distinct_share(at) > 0.95)

    def _numbers_the_lines(self, free: list[int]) -> bool:
        """Only where a rating follows in fourth place, or a user's single row would be lost."""
        fourth = self._numbers(free[3])
        return self.counts_up(free[0]) and fourth is not None and not looks_like_counts(fourth)

    def _missing(self, role: str) -> CfgraphError:
        remedy = f"Name it with {_option(role)}"
        orders = [name for name in self.table.names or [] if names_an_order(name)]
        if len(self.table.columns) == 1:
            remedy = f"Set {option('sep')}, or {option('layout', 'baskets')} for a basket a line"
        elif role == "user" and orders:
            remedy += f". For orders without customers, pass {option('user_column', orders[0])}"
        elif role == "user":
            remedy += (
                f". If these rows are all one person's, give the file as {option('history')} to a "
                "model that was fitted on many users"
            )
        return CfgraphError(
            f"Cannot tell which column of {self.table.source} holds the {role}; it has "
            f"{self._listing()}. {remedy}."
        )

    def texts(self, at: int) -> list[str]:
        """The distinct cells of a column's first rows."""
        return distinct_texts(self.head.columns[at])[1]

    def _codes(self, at: int) -> Indices:
        """Of the first rows; -1 is an empty cell."""
        codes, texts = distinct_texts(self.head.columns[at])
        return np.where(np.array([*map(bool, texts), False])[codes], codes, -1)

    def filled_share(self, at: int) -> float:
        return float(np.mean(self._codes(at) >= 0))

    def distinct_share(self, at: int) -> float:
        codes = self._codes(at)
        return len(np.unique(codes[codes >= 0])) / max((codes >= 0).sum(), 1)

    def counts_up(self, at: int) -> bool:
        numbers = self._numbers(at)
        steps = np.zeros(0) if numbers is None else np.diff(numbers)
        return len(steps) >= _TELLING and bool((steps > 0).all() and np.median(steps) == 1)

    def follows_from(self, at: int, other: int) -> bool:
        """Whether each value of the other column goes with only one of this column."""
        pairs = np.unique(np.column_stack([self._codes(other), self._codes(at)]), axis=0)
        return len(pairs) == len(np.unique(pairs[:, 0]))

    def by_content(self) -> None:
        """Find a rating, a count or a time among the columns whose names say nothing."""
        names, free = self.table.names, self.free()
        if names:
            of_a_shop = {"order", "event"} & self.roles.keys()
            is_open = self.options.feedback != "interactions" and not of_a_shop
            free = [at for at in free if is_open and could_be_rating(names[at])]
            if {"rating", "quantity"} & (self.roles.keys() | self.settled):
                return
        free = [at for at in free if self._has_content(at) and not self._is_index(at)]
        if not names:
            free = [at for at in free if at > min(self.roles.values()) or not self.counts_up(at)]
            for role, test in (("time", self._holds_times), ("event", self._holds_events)):
                found = [] if role in self.settled else list(filter(test, free))
                self.roles |= {role: found[0]} if found else {}
                free = [at for at in free if at not in found]
        if {"rating", "quantity"} & (self.roles.keys() | self.settled) or "event" in self.roles:
            return
        numeric = {at: own for at in free if (own := self._numbers(at)) is not None}
        ratings = [at for at, values in numeric.items() if not looks_like_counts(values)]
        amounts = [at for at in ratings if self._is_amount(at, numeric[at])]
        for at in amounts:
            notice(
                f"{self._quoted(at)} looks like an amount, such as a price, so it is not read "
                f"({_option('rating')} or {_option('quantity')} overrides it)."
            )
            del numeric[at]
        ratings = [at for at in ratings if at not in amounts]
        if not names and len(self.head) >= _TELLING:  # zeros that only fill a column
            numeric = {at: values for at, values in numeric.items() if values.any()}
            ratings = [at for at in ratings if at in numeric]
        if len(ratings) > 1:
            raise self._ambiguous("rating", ratings)
        if ratings:
            self.roles["rating"] = ratings[0]
            if self.table.names:
                self.report(ratings[0], "rating")
        elif numeric and not self.table.names:
            at = next(iter(numeric))
            self.roles["rating" if self.options.feedback == "ratings" else "quantity"] = at
            if "quantity" in self.roles:
                notice(f"{self._quoted(at)} looks like counts ({_option('rating')} overrides it).")

    def _is_amount(self, at: int, values: Floats) -> bool:
        """Ratings have a few levels, or else fill a scale. Prices and hours have a long tail."""
        if self.options.feedback != "auto" or self.options.scale or len(values) < _TELLING:
            return False
        if values.min() < 0 or (values * 2 == np.round(values * 2)).all():
            return False
        repeats = "item" in self.roles and self.distinct_share(self.roles["item"]) < 0.5
        is_skewed = values.max() > max(4 * np.median(values), 10)
        return bool(is_skewed or (repeats and self.follows_from(at, self.roles["item"])))

    def is_wide(self) -> bool:
        """One row per user and one column per item."""
        names = self.table.names
        if self.options.layout or len(self.table.columns) < 3 or self.roles.keys() - {"user"}:
            return self.options.layout == "wide"
        if not names:
            return len(self.table.columns) > 3 and self.is_all_marks(0)
        named = [found[0] for name in names[1:] if (found := role_of(name))]
        if len(names) > 3 and len(named) <= len(names) / 3 and self.is_all_marks(1):
            return self.distinct_share(0) == 1 or self.is_all_marks(
                0
            )  # "beer" can be an item's name
        if len(named) > len(names) / 20 or (role_of(names[0]) or ("user",))[0] != "user":
            return False
        if self.is_all_marks(0):
            return True
        if self.distinct_share(0) < 1 or (len(names) == 3 and not role_of(names[0])):
            return False
        tried = [at for at in range(1, min(len(names), 50)) if self._has_content(at)]
        numeric = (self._numbers(at) is not None for at in tried)
        return len(tried) > 1 and (self.is_all_marks(1) or all(numeric))

    def is_all_marks(self, first: int) -> bool:
        """Whether the cells from this column on only say yes or no."""
        tried = range(first, min(len(self.table.columns), 50))
        if (
            not first
            and self.table.names
            and ((role_of(self.table.names[0]) or "-")[0] == "user" or self._is_index(0))
        ):
            return False
        return all(text.lower() in MARKS for at in tried for text in self.texts(at))

    def named(self, wanted: str | int, role: str) -> int:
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

    def candidates(self, role: str) -> dict[int, list[int]]:
        """The free columns whose names suggest a role, by tier."""
        tiers: dict[int, list[int]] = {}
        for at in self.free():
            name = self.table.name_of(at)
            found = role_of(name)
            if role == "order":
                found = ("order", 0) if names_an_order(name) else None
            elif role == "event" and simplified(name) in ("type", "kind", "interaction"):
                found = "event", 9
            if found and found[0] == role and self._suits(role, found[1], at):
                tiers.setdefault(found[1], []).append(at)
        return tiers

    def _match(self, role: str) -> None:
        if not (tiers := self.candidates(role)):
            return
        best = tiers[min(tiers)]
        if role in ("user", "item") and len(best) > 1:
            best = [at for at in best if self._has_content(at)] or best
            if role == "item" and len(self.head) >= _TELLING:  # one may number the order's lines
                best = [at for at in best if self.distinct_share(at) < 1] or best
            best = [at for at in best if not self.table.name_of(at).endswith("#")] or best
            # Beside "product_id", a bare "product" is its name.
            bare = [at for at in best if simplified(self.table.name_of(at)).endswith("id")]
            best = bare or best
        if len(best) > 1 and role in ("user", "item", "rating"):
            raise self._ambiguous(role, best)
        self.roles[role] = best[0]

    def _suits(self, role: str, tier: int, at: int) -> bool:
        if role == "rating" and tier >= 2:  # "note" and "feedback" often hold prose
            return self._numbers(at) is not None
        if role in ("user", "item"):
            return self._has_content(at) or len(self.head) < len(self.table)
        if role == "time":  # it may be a time of day
            texts = list(filter(None, self.texts(at)))[:5]
            return bool(texts) and not all(":" in text[:3] for text in texts)
        return (
            role != "event"
            or self._holds_events(at)
            or (tier < 2 and bool(self.options.event_weight))
        )

    def _holds_events(self, at: int) -> bool:
        codes, texts = distinct_texts(self.head.columns[at])
        known = np.array([*(kind_of(text) is not None for text in texts), False])
        return len(texts) < 60 and known[codes].mean() > (0.3 if self.table.names else 0.9)

    def report(self, at: int, role: str) -> None:
        notice(f"Took {self._quoted(at)} as the {role} ({_option(role)} overrides it).")

    def _ambiguous(self, role: str, candidates: list[int]) -> CfgraphError:
        other = f"{option('layout', 'wide')} for a column per item"
        other = other if self.table.names else f"{option('layout', 'baskets')} for a basket a line"
        return CfgraphError(
            f"{self.table.source} has several columns that could be the {role}: "
            f"{listed(map(self.table.name_of, candidates))}. Pick one with {_option(role)}"
            + (f", or pass {other}." if len(candidates) > 2 else ".")
        )

    def _numbers(self, at: int) -> Floats | None:
        values, bad = parse_numbers(self.head, at, replace(self.options, decimal=","))
        if bad.any():
            values, bad = parse_numbers(self.head, at, replace(self.options, decimal="."))
        values = values[~np.isnan(values)]
        return values if len(values) > bad.sum() else None

    def _holds_times(self, at: int) -> bool:
        numbers = self._numbers(at)
        if numbers is not None:
            return bool(np.median(numbers) > 1e7)
        times, _ = parse_times(self.head, at, self.options.date_format or "dmy")
        return bool(np.mean((times != NO_TIME) & (times > -30_000 * DAY)) > 0.3)

    def _has_content(self, at: int) -> bool:
        return any(distinct_texts(self.head.columns[at])[1])

    def _is_index(self, at: int) -> bool:
        names = self.table.names
        return names is not None and simplified(names[at]) in ("", "unnamed0", "index")

    def _quoted(self, at: int) -> str:
        return quoted(self.table.name_of(at))

    def _listing(self) -> str:
        return listed(map(self.table.name_of, range(len(self.table.columns)))) or "no columns"


def _option(role: str) -> str:
    return option(f"{role}_column")
