"""Which column holds the user, the item, the rating and the rest."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats import names as naming
from cfgraph.data.formats.dates import parse_times
from cfgraph.data.formats.names import export_with, role_name, role_of, simplified
from cfgraph.data.formats.options import ReadOptions, SideOptions
from cfgraph.data.formats.table import (
    LOOKS_DATED,
    MARKS,
    Table,
    distinct_texts,
    is_filled,
    parse_numbers,
)
from cfgraph.data.plan import Plan
from cfgraph.data.reading.events import kind_of
from cfgraph.data.scale import looks_like_counts
from cfgraph.data.times import DAY

ROLES = ("user", "item", "rating", "quantity", "time", "title", "order", "event")
_SAMPLE = 5000
TELLING = 10  # rows, before their values can speak against a name
_DATED = re.compile(r"\d[-/.]\d\d?[-/.]\d|\d:\d\d|[a-z]{3}.* (19|20)\d\d$", re.I)
_TIME_NAME = re.compile(r"time|date|datum|created|epoch|when|^day$", re.I)
_UNIX_TIME = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d+)?")  # 2001 to 2033, in any unit
_NUMBERS_THINGS = re.compile(r"(id|no|number|code|sku|isbn|ean|upc|phone)$")
_MUST_BE_SEEN = ("time", "event", "rating")
_CLICK = re.compile(r"(is|has|was)?(click|clicked|clk)(flag|label)?")
_OUTCOME = re.compile(r"click|clk|conver|purchased|bought|ordered|watched|viewed")
_SHARED = ("decimal", "date_format", "skip_bad_rows", "missing", "feedback", "event_weight")
_LONGEST_TITLE = 100  # characters, on average; what is longer describes the item
_AGREEING = 0.25  # of the pairs of one item's lines; that leaves room for two renamings
_IN_STEP = 0.9  # of the positions; a deleted line leaves a gap in its order
_HIGHEST_STARS = 10
_HIGHEST_POINTS = 100
_MOST_EVENTS = 60  # kinds in one log
_DIGIT = re.compile(r"\d")
Roles = dict[str, int]


class Columns:
    """Assigns roles: options first, then names, then position and content."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table = table
        self.options = options
        self.plan = options.plan or Plan()
        self.is_first = not self.plan.columns
        self.roles: Roles = {}
        self.statuses: list[int] = []
        self.export = export_with(table.names or [])
        self.settled = set[str]()
        self.head = head = table.head(_SAMPLE)
        self._distinct = cache(lambda at: distinct_texts(head.columns[at]))
        self.planned = self._planned()
        for role in ROLES:
            if (wanted := getattr(options, f"{role}_column")) is not None:
                self.settled.add(role)
                if str(wanted).lower() != "none" or role == "item":
                    self.roles[role] = self.named(wanted, role)
        if len(set(self.roles.values())) < len(self.roles):
            raise CfgraphError(f"The column options give one column of {table.source} two roles.")
        if "quantity" in self.roles:
            self.settled.add("rating")

    def _planned(self) -> dict[int, str]:
        """The roles that the plan has for these columns. One name alone may be a coincidence."""
        table = self.table
        width = len(table.columns)
        if not self.plan.columns or (
            not table.names and self.plan.usual("width") not in (None, width)
        ):
            return {}
        places = {table.name_of(at): at for at in reversed(range(width))}
        found = {places[name]: role for name, role in self.plan.columns.items() if name in places}
        return found if len(found) > 1 or "item" in found.values() else {}

    def planned_as(self, role: str) -> list[int]:
        return [at for at, own in self.planned.items() if own == role]

    def free(self) -> list[int]:
        """The columns that have no role, and that the plan has not passed over."""
        taken = {*self.roles.values(), *self.planned}
        return [at for at in range(len(self.table.columns)) if at not in taken]

    def is_open(self, role: str) -> bool:
        return role not in self.roles and role not in self.settled

    def listed(self, role: str, usual: str = "") -> list[int]:
        """The free columns that a known export has for a role, best first."""
        names = self.export.columns.get(role, usual).split()
        found = {simplified(self.table.name_of(at)): at for at in self.free()[::-1] if names}
        return [found[name] for name in names if name in found]

    def words(self, kind: str, texts: list[str]) -> dict[str, str]:
        """What the export means by its "statuses" or "events", which are these."""
        return getattr(self.export, kind) or getattr(export_with(texts[:100], "speaks"), kind)

    def by_name(self, *roles: str) -> None:
        for role in roles:
            if self.is_open(role) and self.table.names:
                self._match(role)

    def by_position(self, *roles: str) -> None:
        """Give the missing id roles to the first columns that are left."""
        if not (missing := list(filter(self.is_open, roles))):
            return
        names, wanted = self.table.names, len(missing)
        usable = (at for at in self.free() if self.is_id(at) and not self.numbers_lines(at))
        free = list(islice(usable, wanted + 3))
        if not names and len(free) > 3 and self.counts_up(free[0]):
            # Row numbers only if a rating follows in fourth place, or a user's one row is lost.
            fourth = self._numbers(free[3])
            free = free if fourth is None or looks_like_counts(fourth) else free[1:]
        unclear = names and len(free) > wanted + (wanted > 1)
        if names and missing == ["user"] and free and not naming.could_be_user(names[free[0]]):
            unclear = True
        if missing[0] == "user" and self.empty_users():
            unclear = True
        if len(free) < wanted or unclear:
            raise self._missing(missing[0])
        for role, at in zip(missing, free, strict=False):
            self.take(at, role)

    def numbers_lines(self, at: int) -> bool:
        """Whether a named column counts the file's lines, or each order's."""
        if not self.table.names or len(self.table.columns) < 3 or self._numbers(at) is None:
            return False
        return naming.names_a_line(self.table.name_of(at)) or self.counts_up(at)

    def restarts_in_orders(self, at: int) -> bool:
        """Whether a column counts each order's lines in equal steps, such as 10, 20, 30."""
        orders = [self.roles["order"]] if "order" in self.roles else self.candidates("order")
        numbers = self._numbers(at) if orders else None
        if numbers is None or len(numbers) != len(self.head):
            return False
        place = pd.Series(numbers).groupby(self._codes(orders[0])).rank(method="first").to_numpy()
        if (place == 2).sum() < TELLING:
            return False
        first = np.median(numbers[place == 1])
        step = np.median(numbers[place == 2]) - first
        return bool(step > 0 and np.mean(numbers == first + step * (place - 1)) > _IN_STEP)

    def empty_users(self) -> list[int]:
        """The columns that are named as the user's, and that name nobody in this file."""
        named = (at for at in self.free() if role_name(self.table.name_of(at)) == "user")
        return [at for at in named if self._is_empty(at)]

    def _is_empty(self, at: int) -> bool:
        return not any(self.texts(at)) and not any(distinct_texts(self.table.columns[at])[1])

    def is_id(self, at: int) -> bool:
        if self.is_index(at) or not any(self.texts(at)):
            return False
        texts, numbers = self.texts(at), self._numbers(at)
        if numbers is None:
            is_dated = all(LOOKS_DATED.match(text) for text in texts[:20] if text)
            return not (is_dated or (len(self.table.columns) > 2 and self.holds_only_events(at)))
        is_unix_time = (numbers.min() > 9e8 and numbers.max() < 2.1e9) and len(self.free()) > 2
        return not (is_unix_time and at and len(texts) > 5 and self.distinct_share(at) > 0.95)

    def _missing(self, role: str) -> CfgraphError:
        remedy = f"Name it with {_option(role)}"
        orders = [name for name in self.table.names or [] if naming.names_an_order(name)]
        named = [at for at in self.free() if role_name(self.table.name_of(at)) == role]
        if named and not any(self.texts(named[0])):
            remedy = f"{self._quoted(named[0])} is empty. Fill it, or pass {_option(role)}"
        elif len(self.table.columns) == 1:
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
        return self._distinct(at)[1]

    def _codes(self, at: int) -> Indices:
        """Of the first rows; -1 is an empty cell."""
        codes, texts = self._distinct(at)
        return np.where(np.array([*map(is_filled, texts), False])[codes], codes, -1)

    def filled_share(self, at: int) -> float:
        return float(np.mean(self._codes(at) >= 0))

    def distinct_share(self, at: int) -> float:
        codes = self._codes(at)
        return len(np.unique(codes[codes >= 0])) / max((codes >= 0).sum(), 1)

    def counts_up(self, at: int) -> bool:
        numbers = self._numbers(at)
        steps = np.zeros(0) if numbers is None else np.diff(numbers)
        return len(steps) >= TELLING and bool((steps > 0).all() and np.median(steps) == 1)

    def follows_from(self, at: int, other: int) -> bool:
        """Whether each value of the other column goes with only one of this column."""
        pairs = np.unique(np.column_stack([self._codes(other), self._codes(at)]), axis=0)
        return len(pairs) == len(np.unique(pairs[:, 0]))

    def by_values(self) -> None:
        """Take the one named column, if any, that surely holds dates, events or clicks."""
        for role in filter(self.is_open, _MUST_BE_SEEN if self.table.names else ()):
            found = [at for at in self.free() if self._may_be(role, at)]
            if len(sure := [at for at in found if self._is_surely(role, at)]) == 1:
                self.take(sure[0], role)

    def name_unused(self) -> None:
        for role in filter(self.is_open, _MUST_BE_SEEN if self.table.names else ()):
            if names := [self.table.name_of(at) for at in self.free() if self._may_be(role, at)]:
                self.table.facts["unused"] = self.table.facts.get("unused", []) + names
                notice(f"Unused: {listed(names)}. If that is the {role}, pass {_option(role)}.")

    def _may_be(self, role: str, at: int) -> bool:
        name = self.table.name_of(at).lower()
        texts = list(filter(is_filled, self.texts(at)))
        if not texts or re.search("status|state", name):
            return False
        if role == "time":
            is_unix = all(map(_UNIX_TIME.fullmatch, texts)) and not _NUMBERS_THINGS.search(name)
            return (is_unix or self._looks_dated(at)) and self._holds_times(at)
        if role == "event":
            is_coded = name == "type" and all(map(str.isdigit, texts))
            return is_coded or role_name(name) == "event" or self.holds_only_events(at)
        is_flag = bool(_OUTCOME.search(name)) and all(text.lower() in MARKS for text in texts)
        return is_flag or at in self.listed("value") or role_of(name) == ("rating", 0)

    def _looks_dated(self, at: int) -> bool:
        texts = list(filter(is_filled, self.texts(at)))[:20]
        return bool(_TIME_NAME.search(self.table.name_of(at))) or all(map(_DATED.search, texts))

    def _is_surely(self, role: str, at: int) -> bool:
        name = simplified(self.table.name_of(at))
        if role == "time":  # and no birthday or day of release
            ids = [self.roles[each] for each in ("user", "item") if each in self.roles]
            is_theirs = any(self.distinct_share(i) < 0.5 and self.follows_from(at, i) for i in ids)
            is_other = naming.OTHER_DATE.search(name) or (is_theirs and "order" not in self.roles)
            return self._looks_dated(at) and not is_other
        if role == "event":
            return self.holds_only_events(at) and "view" in map(kind_of, self.texts(at))
        return bool(_CLICK.fullmatch(name)) and not {"event", "quantity"} & self.roles.keys()

    def by_content(self) -> None:
        """Find a rating, a count or a time among the columns whose names say nothing."""
        names, free = self.table.names, self.free()
        if names:
            of_a_shop = {"order", "event"} & self.roles.keys()
            is_open = self.options.feedback != "interactions" and not of_a_shop
            free = [at for at in free if is_open and naming.could_be_rating(names[at])]
        free = [at for at in free if any(self.texts(at)) and not self.is_index(at)]
        if not names:
            free = [at for at in free if at > min(self.roles.values()) or not self.counts_up(at)]
            for role, test in (("time", self._holds_times), ("event", self._holds_events)):
                found = [] if role in self.settled else list(filter(test, free))
                self.roles |= {role: found[0]} if found else {}
                free = [at for at in free if at not in found]
        if {"rating", "quantity"} & (self.roles.keys() | self.settled) or "event" in self.roles:
            return
        numeric = {at: own for at in free if (own := self._numbers(at)) is not None}
        if not names and len(self.head) >= TELLING:  # zeros that only fill a column
            numeric = {at: values for at, values in numeric.items() if values.any()}
        for at in [at for at, values in numeric.items() if self._is_amount(at, values)]:
            notice(
                f"{self._quoted(at)} looks like an amount, such as a price, so it is not read "
                f"({_option('rating')} or {_option('quantity')} overrides it)."
            )
            del numeric[at]
        ratings = [at for at, values in numeric.items() if not looks_like_counts(values)]
        if len(ratings) > 1:
            raise self._ambiguous("rating", ratings)
        if ratings:
            self.take(ratings[0], "rating")
        elif numeric and not self.table.names:
            at = next(iter(numeric))
            self.roles["rating" if self.options.feedback == "ratings" else "quantity"] = at
            if "quantity" in self.roles:
                notice(f"{self._quoted(at)} looks like counts ({_option('rating')} overrides it).")

    def _is_amount(self, at: int, values: Floats) -> bool:
        """Ratings have a few levels, or else fill a scale. Prices and hours have a long tail."""
        if self.options.feedback != "auto" or self.options.scale or len(values) < TELLING:
            return False
        if values.min() < 0 or (values * 2 == np.round(values * 2)).all():
            return False
        is_skewed = values.max() > max(4 * np.median(values), 10)
        return bool(is_skewed or self._is_the_items(at))

    def is_wide(self) -> bool:
        """One row per user and one column per item."""
        names = self.table.names
        if self.options.layout is None and self._is_as_planned_wide():
            return True
        if self.options.layout or len(self.table.columns) < 3 or self.roles.keys() - {"user"}:
            return self.options.layout == "wide"
        if not names:
            return len(self.table.columns) > 3 and self.is_all_marks(0)
        named = [found[0] for name in names[1:] if (found := role_of(name))]
        if len(names) > 3 and len(named) <= len(names) / 3 and self.is_all_marks(1):
            # "beer" can be an item's name.
            return self.distinct_share(0) == 1 or self.is_all_marks(0)
        if len(named) > len(names) / 20 or (role_of(names[0]) or ("user",))[0] != "user":
            return False
        if self.is_all_marks(0):
            return True
        if self.distinct_share(0) < 1 or (len(names) == 3 and not role_of(names[0])):
            return False
        tried = [at for at in range(1, min(len(names), 50)) if any(self.texts(at))]
        numeric = (self._numbers(at) is not None for at in tried)
        return len(tried) > 1 and (self.is_all_marks(1) or all(numeric))

    def _is_as_planned_wide(self) -> bool:
        has_items = "item" in self.roles or "item" in map(role_name, (self.table.names or [])[1:])
        is_same = self.plan.usual("corner") == self.table.name_of(0)
        return self.plan.usual("layout") == "wide" and is_same and not has_items

    def is_all_marks(self, first: int) -> bool:
        """Whether the cells from this column on only say yes or no."""
        tried = range(first, min(len(self.table.columns), 50))
        if not first and (role_name(self.table.name_of(0)) == "user" or self.is_index(0)):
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

    def candidates(self, role: str) -> list[int]:
        """The free columns whose names suggest a role, the surest first."""
        return [at for _, tier in sorted(self._tiers(role).items()) for at in tier]

    def _tiers(self, role: str) -> dict[int, list[int]]:
        tiers: dict[int, list[int]] = {}
        for at in self.free():
            name = self.table.name_of(at)
            found = role_of(name)
            if role == "order":
                found = ("order", 0) if naming.names_an_order(name) else None
            elif role == "event" and simplified(name) in ("type", "kind", "interaction"):
                found = "event", 9
            if found and found[0] == role and self._suits(role, found[1], at):
                tiers.setdefault(found[1], []).append(at)
        return tiers

    def _match(self, role: str) -> None:
        best = list(filter(self.filled_share, self.listed(role)))
        if not best and not (tiers := self._tiers(role)):
            return
        best = best or tiers[min(tiers)]
        if role == "order" or best[0] in self.listed(role):  # one may be filled at the till alone
            self.roles[role] = max(best, key=lambda at: round(self.filled_share(at), 1))
            return
        if role in ("user", "item") and len(best) > 1:
            best = [at for at in best if any(self.texts(at))] or best
            if role == "item" and len(self.head) >= TELLING:  # one may number the order's lines
                best = [at for at in best if self.distinct_share(at) < 1] or best
                best = [at for at in best if not self.restarts_in_orders(at)] or best
            best = [at for at in best if not self.table.name_of(at).endswith("#")] or best
            # Beside "product_id", a bare "product" is its name.
            bare = [at for at in best if simplified(self.table.name_of(at)).endswith("id")]
            best = bare or best
        if role in ("user", "item") and all(self._is_same_as(at, best[0]) for at in best[1:]):
            best = [max(best, key=self.filled_share)]
        if len(best) > 1 and role in ("user", "item", "rating"):
            raise self._ambiguous(role, best)
        self.roles[role] = best[0]

    def _is_same_as(self, at: int, other: int) -> bool:
        """Whether two columns name the same things one to one, as a SKU and a barcode do."""
        pairs = np.column_stack([self._codes(at), self._codes(other)])
        pairs = pairs[(pairs >= 0).all(axis=1)]
        distinct = np.unique(pairs, axis=0)
        is_telling = len(pairs) > len(distinct)
        return is_telling and all(len(np.unique(own)) == len(distinct) for own in distinct.T)

    def _suits(self, role: str, tier: int, at: int) -> bool:
        if role == "rating" and tier >= 2:  # "note" and "feedback" often hold prose
            values = self._numbers(at)
            return values is not None and not self._is_a_price(at, values)
        if role in ("user", "item"):
            return not self._is_empty(at)
        if role == "time":  # it may be a time of day, or a word such as "weekend"
            texts = list(filter(is_filled, self.texts(at)))
            is_clock = all(":" in text[:3] for text in texts[:5])
            return not is_clock and any(map(_DIGIT.search, texts))
        if role == "title":
            return self._names_the_items(at)
        if role == "event" and tier < 2:
            kinds = set(map(kind_of, self.texts(at)[:_MOST_EVENTS]))
            return bool(self.options.event_weight) or "purchase" in kinds or self._holds_events(at)
        return role != "event" or self._holds_events(at)

    def _is_a_price(self, at: int, values: Floats) -> bool:
        """On an invoice, a "rate" is what a piece costs. Stars differ by user, and are few."""
        names = self.table.names or []
        is_of_sales = any(role_name(n) == "quantity" or naming.names_an_order(n) for n in names)
        if self.options.feedback != "auto" or self.options.scale or not names:
            return False
        if simplified(names[at]) != "rate":
            return False
        highest = _HIGHEST_STARS if is_of_sales else _HIGHEST_POINTS
        return bool(values.max() > highest) or (is_of_sales and self._is_the_items(at))

    def _is_the_items(self, at: int) -> bool:
        item = self.roles.get("item")
        return item is not None and self.distinct_share(item) < 0.5 and self.follows_from(at, item)

    def is_last_resort(self, at: int) -> bool:
        return role_of(self.table.name_of(at)) == ("item", naming.LAST_RESORT)

    def _names_the_items(self, at: int) -> bool:
        """A title is short, and most lines of one item share it. A customer's name does not."""
        texts = list(filter(None, self.texts(at)))
        if texts and np.mean(list(map(len, texts))) > _LONGEST_TITLE:
            return False
        if "item" not in self.roles or self.is_last_resort(self.roles["item"]):
            return True
        item = self.roles["item"]
        if self.follows_from(at, item):
            return True
        user = self.roles.get("user")
        if user is not None and self.distinct_share(user) < 0.5 and self.follows_from(at, user):
            return False
        lines = pd.DataFrame({"item": self._codes(item), "text": self._codes(at)})
        lines = lines[(lines >= 0).all(axis=1)]
        of_one_item = _pairs_within(lines["item"].value_counts())
        agreeing = _pairs_within(lines.value_counts())
        return of_one_item < TELLING or agreeing > _AGREEING * of_one_item

    def _holds_events(self, at: int) -> bool:
        if not self.table.names:
            return self.holds_only_events(at) or self._known_share(at) > 0.9
        return self._known_share(at) > 0.3

    def _known_share(self, at: int) -> float:
        """Of the rows: those whose cell is a known kind of event."""
        codes, texts = self._distinct(at)
        if len(texts) >= _MOST_EVENTS:
            return 0.0
        return float(
            np.array([*(kind_of(text) is not None for text in texts), False])[codes].mean()
        )

    def holds_only_events(self, at: int) -> bool:
        """A few words, mostly of known kinds. Beside views or purchases, some may be unusual."""
        texts = list(filter(None, self.texts(at)))
        fewest = 2 if self.table.names else 1
        is_few = fewest <= len(texts) <= min(TELLING, len(self.head) / 3)
        if not is_few or any(re.search(r"[\d@]", text) for text in texts):
            return False
        kinds = set(map(kind_of, texts))
        is_usual = bool(kinds & {"view", "purchase"}) and self._known_share(at) > 0.5
        return None not in kinds or is_usual

    def take(self, at: int, role: str) -> None:
        self.roles[role] = at
        if self.table.names:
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
        head = self.head.head(200)
        orders = [self.options.date_format] if self.options.date_format else ["dmy", "mdy"]
        return any(np.mean(parse_times(head, at, o)[0] > -30_000 * DAY) > 0.3 for o in orders)

    def is_index(self, at: int) -> bool:
        names = self.table.names
        return names is not None and simplified(names[at]) in ("", "unnamed0", "index")

    def _quoted(self, at: int) -> str:
        return quoted(self.table.name_of(at))

    def _listing(self) -> str:
        return listed(map(self.table.name_of, range(len(self.table.columns)))) or "no columns"


def _pairs_within(groups: pd.Series) -> int:
    return int((groups * (groups - 1) // 2).sum())


def hinted(table: Table, options: ReadOptions, roles: Iterable[str]) -> Columns:
    """Column options meant for the ratings apply to a side file only where it has the name."""
    is_meant = isinstance(options, SideOptions)
    present = {simplified(name) for name in table.names or []}
    kept = {key: getattr(options, key) for key in (*_SHARED, "status_column", "plan")}
    for key in (f"{role}_column" for role in roles):
        if (name := getattr(options, key)) and (is_meant or simplified(name) in present):
            kept[key] = name
    return Columns(table, ReadOptions(**kept))


def _option(role: str) -> str:
    return option(f"{role}_column")
