"""Which column holds the user, the item, the rating and the rest."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats import names as naming
from cfgraph.data.formats.names import LAST_RESORT, export_with, role_name, simplified
from cfgraph.data.formats.options import ReadOptions, SideOptions
from cfgraph.data.formats.table import LOOKS_DATED, MARKS, Table, is_filled
from cfgraph.data.plan import Plan
from cfgraph.data.reading.events import kind_of
from cfgraph.data.reading.profile import MOST_EVENTS, TELLING, Profile
from cfgraph.data.scale import looks_like_counts

ROLES = ("user", "item", "rating", "quantity", "time", "title", "order", "event")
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


class Columns:
    """Assigns roles: options first, then names, then position and content."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table = table
        self.options = options
        self.all = [Profile(table, at, options) for at in range(len(table.columns))]
        self.plan = options.plan or Plan()
        self.is_first = not self.plan.columns
        self.roles: dict[str, Profile] = {}
        self.statuses: list[Profile] = []
        self.export = export_with(table.names or [])
        self.settled = set[str]()
        self.planned = self._planned()
        # Whether the caller has left it to the values to say if they are ratings.
        self.is_kind_open = options.feedback == "auto" and not options.scale
        for role in ROLES:
            if (wanted := getattr(options, f"{role}_column")) is not None:
                self.settled.add(role)
                if str(wanted).lower() != "none" or role == "item":
                    self.roles[role] = self.named(wanted, role)
        if len(set(self.roles.values())) < len(self.roles):
            raise CfgraphError(f"The column options give one column of {table.source} two roles.")
        if "quantity" in self.roles:
            self.settled.add("rating")

    def _planned(self) -> dict[Profile, str]:
        """The roles that the plan has for these columns. One name alone may be a coincidence."""
        if not self.table.names and self.plan.usual("width") not in (None, len(self.all)):
            return {}
        named = {column.name: column for column in self.all[::-1]}
        found = {named[name]: role for name, role in self.plan.columns.items() if name in named}
        return found if len(found) > 1 or "item" in found.values() else {}

    def use(self, table: Table) -> None:
        """Other rows or cells in the same columns."""
        self.table = table
        for column in self.all:
            column.table = table

    def planned_as(self, role: str) -> list[Profile]:
        return [column for column, own in self.planned.items() if own == role]

    def free(self) -> list[Profile]:
        """The columns that have no role, and that the plan has not passed over."""
        taken = {*self.roles.values(), *self.planned}
        return [column for column in self.all if column not in taken]

    def is_open(self, role: str) -> bool:
        return role not in self.roles and role not in self.settled

    def take(self, column: Profile, role: str) -> None:
        self.roles[role] = column
        if self.table.names:
            notice(f"Took {quoted(column.name)} as the {role} ({_option(role)} overrides it).")

    def named(self, wanted: str | int, role: str) -> Profile:
        names = self.table.names or []
        if str(wanted) in names:
            return self.all[names.index(str(wanted))]
        if simplified(wanted) in (simple := [simplified(name) for name in names]):
            return self.all[simple.index(simplified(wanted))]
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(self.all):
            return self.all[int(wanted) - 1]
        raise CfgraphError(
            f"{_option(role)} {quoted(wanted)} is not in {self.table.source}, which has "
            f"{list_names(self.all)}."
        )

    def listed(self, role: str, usual: str = "") -> list[Profile]:
        """The free columns that a known export has for a role, best first."""
        names = self.export.columns.get(role, usual).split()
        found = {column.key: column for column in self.free()[::-1] if names}
        return [found[name] for name in names if name in found]

    def words(self, kind: str, texts: list[str]) -> dict[str, str]:
        """What the export means by its "statuses" or "events", which are these."""
        return getattr(self.export, kind) or getattr(export_with(texts[:100], "speaks"), kind)

    def candidates(self, role: str) -> list[Profile]:
        """The free columns whose names suggest a role, the surest first."""
        found = [own for own in self.free() if own.is_named(role) and self._suits(role, own)]
        return sorted(found, key=lambda column: column.tier(role))

    def empty_users(self) -> list[Profile]:
        """The columns that are named as the user's, and that name nobody in this file."""
        return [column for column in self.free() if column.is_named("user") and column.is_empty()]

    def find_order(self) -> Profile | None:
        return self.roles.get("order") or next(iter(self.candidates("order")), None)

    def by_name(self, *roles: str) -> None:
        for role in filter(self.is_open, roles if self.table.names else ()):
            known = list(filter(Profile.filled_share, self.listed(role)))
            found = known or self.candidates(role)
            best = known or [own for own in found if own.tier(role) == found[0].tier(role)]
            if best and (role == "order" or best[0] in self.listed(role)):
                # One may be filled at the till alone.
                self.roles[role] = max(best, key=lambda column: round(column.filled_share(), 1))
            elif best:
                best = self._narrow_ids(role, best) if role in ("user", "item") else best
                if len(best) > 1 and role in ("user", "item", "rating"):
                    raise self._ambiguous(role, best)
                self.roles[role] = best[0]

    def _narrow_ids(self, role: str, best: list[Profile]) -> list[Profile]:
        if len(best) == 1:
            return best
        best = [column for column in best if any(column.texts)] or best
        if role == "item" and len(self.table) >= TELLING:  # one may number the order's lines
            best = [column for column in best if column.distinct_share() < 1] or best
            best = [column for column in best if not self.restarts_in_orders(column)] or best
        best = [column for column in best if not column.name.endswith("#")] or best
        # Beside "product_id", a bare "product" is its name.
        best = [column for column in best if column.key.endswith("id")] or best
        if all(column.is_same_as(best[0]) for column in best[1:]):
            return [max(best, key=Profile.filled_share)]
        return best

    def _suits(self, role: str, column: Profile) -> bool:
        if role == "rating" and column.tier(role) >= 2:  # "note" and "feedback" often hold prose
            return column.numbers is not None and not self._is_a_price(column, column.numbers)
        if role in ("user", "item"):
            return not column.is_empty()
        if role == "time":  # it may be a time of day, or a word such as "weekend"
            texts = list(filter(is_filled, column.texts))
            is_clock = all(":" in text[:3] for text in texts[:5])
            return not is_clock and any(re.search(r"\d", text) for text in texts)
        if role == "title":
            return self._names_the_items(column)
        if role == "event" and column.tier(role) < 2:
            kinds = set(map(kind_of, column.texts[:MOST_EVENTS]))
            return bool(self.options.event_weight) or "purchase" in kinds or column.holds_events()
        return role != "event" or column.holds_events()

    def _is_a_price(self, column: Profile, values: Floats) -> bool:
        """On an invoice, a "rate" is what a piece costs. Stars differ by user, and are few."""
        if not self.is_kind_open or column.key != "rate":
            return False
        if any(own.is_named("quantity") or own.is_named("order") for own in self.all):
            return values.max() > _HIGHEST_STARS or column.describes(self.roles.get("item"))
        return values.max() > _HIGHEST_POINTS

    def _names_the_items(self, column: Profile) -> bool:
        """A title is short, and most lines of one item share it. A customer's name does not."""
        texts = list(filter(None, column.texts))
        if texts and np.mean(list(map(len, texts))) > _LONGEST_TITLE:
            return False
        item = self.roles.get("item")
        if item is None or item.tier("item") == LAST_RESORT or column.follows_from(item):
            return True
        if column.describes(self.roles.get("user")):
            return False
        lines = pd.DataFrame({"item": item.codes, "text": column.codes})
        lines = lines[(lines >= 0).all(axis=1)]
        of_one_item = _pairs_within(lines["item"].value_counts())
        agreeing = _pairs_within(lines.value_counts())
        return of_one_item < TELLING or agreeing > _AGREEING * of_one_item

    def restarts_in_orders(self, column: Profile) -> bool:
        """Whether a column counts each order's lines in equal steps, such as 10, 20, 30."""
        order = self.find_order()
        if order is None or column.numbers is None or len(column.numbers) != len(order.codes):
            return False
        numbers = column.numbers
        place = pd.Series(numbers).groupby(order.codes).rank(method="first").to_numpy()
        if (place == 2).sum() < TELLING:
            return False
        first = np.median(numbers[place == 1])
        step = np.median(numbers[place == 2]) - first
        return bool(step > 0 and np.mean(numbers == first + step * (place - 1)) > _IN_STEP)

    def by_position(self, *roles: str) -> None:
        """Give the missing id roles to the first columns that are left."""
        missing = list(filter(self.is_open, roles))
        if not missing:
            return
        names = self.table.names
        usable = (own for own in self.free() if self.is_id(own) and not own.numbers_lines())
        free = list(islice(usable, len(missing) + 3))
        if not names and len(free) > 3 and free[0].counts_up():
            # Row numbers only if a rating follows in fourth place, or a user's one row is lost.
            fourth = free[3].numbers
            free = free if fourth is None or looks_like_counts(fourth) else free[1:]
        are_too_many = names and len(free) > len(missing) + (len(missing) > 1)
        is_no_user = missing == ["user"] and free and not naming.could_be_user(free[0].name)
        is_left_empty = missing[0] == "user" and self.empty_users()
        if len(free) < len(missing) or are_too_many or is_no_user or is_left_empty:
            raise self._missing(missing[0])
        for role, column in zip(missing, free, strict=False):
            self.take(column, role)

    def is_id(self, column: Profile) -> bool:
        texts = column.texts
        if column.is_index() or not any(texts):
            return False
        if column.numbers is None:
            is_dated = all(LOOKS_DATED.match(text) for text in texts[:20] if text)
            return not (is_dated or (len(self.all) > 2 and column.holds_only_events()))
        is_unix = column.numbers.min() > 9e8 and column.numbers.max() < 2.1e9
        is_varied = len(texts) > 5 and column.distinct_share() > 0.95
        return not (is_unix and is_varied and column.at and len(self.free()) > 2)

    def by_values(self) -> None:
        """Take the one named column, if any, that surely holds dates, events or clicks."""
        for role in filter(self.is_open, _MUST_BE_SEEN if self.table.names else ()):
            found = [c for c in self.free() if self._may_be(role, c) and self._is_surely(role, c)]
            if len(found) == 1:
                self.take(found[0], role)

    def name_unused(self) -> None:
        for role in filter(self.is_open, _MUST_BE_SEEN if self.table.names else ()):
            if names := [column.name for column in self.free() if self._may_be(role, column)]:
                self.table.facts["unused"] = self.table.facts.get("unused", []) + names
                notice(f"Unused: {listed(names)}. If that is the {role}, pass {_option(role)}.")

    def _may_be(self, role: str, column: Profile) -> bool:
        name = column.name.lower()
        texts = list(filter(is_filled, column.texts))
        if not texts or re.search("status|state", name):
            return False
        if role == "time":
            is_unix = all(map(_UNIX_TIME.fullmatch, texts)) and not _NUMBERS_THINGS.search(name)
            return (is_unix or _looks_dated(column)) and column.holds_times()
        if role == "event":
            is_coded = name == "type" and all(map(str.isdigit, texts))
            return is_coded or role_name(name) == "event" or column.holds_only_events()
        is_flag = bool(_OUTCOME.search(name)) and all(text.lower() in MARKS for text in texts)
        return is_flag or column in self.listed("value") or column.tier("rating") == 0

    def _is_surely(self, role: str, column: Profile) -> bool:
        if role == "time":  # and no birthday or day of release
            is_theirs = any(column.describes(self.roles.get(ids)) for ids in ("user", "item"))
            is_theirs &= "order" not in self.roles
            return _looks_dated(column) and not (is_theirs or naming.OTHER_DATE.search(column.key))
        if role == "event":
            return column.holds_only_events() and "view" in map(kind_of, column.texts)
        return bool(_CLICK.fullmatch(column.key)) and not {"event", "quantity"} & self.roles.keys()

    def by_content(self) -> None:
        """Find a rating, a count or a time among the columns whose names say nothing."""
        free = self.free()
        if self.table.names:
            if self.options.feedback == "interactions" or "order" in self.roles:
                return
            free = [column for column in free if naming.could_be_rating(column.name)]
        free = [column for column in free if any(column.texts) and not column.is_index()]
        if not self.table.names:
            first = min(column.at for column in self.roles.values())
            free = [column for column in free if column.at > first or not column.counts_up()]
            for role, test in (("time", Profile.holds_times), ("event", Profile.holds_events)):
                found = [] if role in self.settled else list(filter(test, free))
                self.roles |= {role: found[0]} if found else {}
                free = [column for column in free if column not in found]
        if self.is_open("rating") and self.is_open("quantity") and "event" not in self.roles:
            self._find_the_measure({own: own.numbers for own in free if own.numbers is not None})

    def _find_the_measure(self, numeric: dict[Profile, Floats]) -> None:
        for column, values in list(numeric.items()):
            if not self.table.names and len(self.table) >= TELLING and not values.any():
                del numeric[column]  # zeros that only fill a column
            elif self._is_amount(column, values):
                notice(
                    f"{quoted(column.name)} looks like an amount, such as a price, so it is not "
                    f"read ({_option('rating')} or {_option('quantity')} overrides it)."
                )
                del numeric[column]
        ratings = [column for column, values in numeric.items() if not looks_like_counts(values)]
        if len(ratings) > 1:
            raise self._ambiguous("rating", ratings)
        if ratings:
            self.take(ratings[0], "rating")
        elif numeric and not self.table.names:
            own = next(iter(numeric))
            self.roles["rating" if self.options.feedback == "ratings" else "quantity"] = own
            if "quantity" in self.roles:
                notice(f"{quoted(own.name)} looks like counts ({_option('rating')} overrides it).")

    def _is_amount(self, column: Profile, values: Floats) -> bool:
        """Ratings have a few levels, or else fill a scale. Prices and hours have a long tail."""
        are_levels = (values * 2 == np.round(values * 2)).all()
        if not self.is_kind_open or len(values) < TELLING or values.min() < 0 or are_levels:
            return False
        is_skewed = values.max() > max(4 * np.median(values), 10)
        return bool(is_skewed or column.describes(self.roles.get("item")))

    def _missing(self, role: str) -> CfgraphError:
        remedy = f"Name it with {_option(role)}"
        orders = [column.name for column in self.all if column.is_named("order")]
        named = [column for column in self.free() if column.is_named(role)]
        if named and not any(named[0].texts):
            remedy = f"{quoted(named[0].name)} is empty. Fill it, or pass {_option(role)}"
        elif len(self.all) == 1:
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
            f"{list_names(self.all)}. {remedy}."
        )

    def _ambiguous(self, role: str, candidates: list[Profile]) -> CfgraphError:
        other = f"{option('layout', 'wide')} for a column per item"
        other = other if self.table.names else f"{option('layout', 'baskets')} for a basket a line"
        return CfgraphError(
            f"{self.table.source} has several columns that could be the {role}: "
            f"{list_names(candidates)}. Pick one with {_option(role)}"
            + (f", or pass {other}." if len(candidates) > 2 else ".")
        )


def list_names(columns: list[Profile]) -> str:
    return listed(column.name for column in columns) or "no columns"


def _looks_dated(column: Profile) -> bool:
    texts = list(filter(is_filled, column.texts))[:20]
    return bool(_TIME_NAME.search(column.name)) or all(map(_DATED.search, texts))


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
