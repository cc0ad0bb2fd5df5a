"""A table's rows as indices and numbers, with unusable rows refused or counted."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.spelling import option
from cfgraph.base.threads import parallel
from cfgraph.data.ids import Vocabulary, undefuse
from cfgraph.data.times import DAY
from cfgraph.io.cells import cell_text, distinct_texts, parse_ids, parse_numbers
from cfgraph.io.columns import Columns, Roles
from cfgraph.io.dates import NO_TIME, parse_times
from cfgraph.io.options import ReadOptions
from cfgraph.io.table import Table


@dataclass
class Lines:
    """Rows in file order, repeats included."""

    source: str
    users: Vocabulary
    items: Vocabulary
    user: Indices
    item: Indices
    value: Floats | None = None
    time: Indices | None = None
    order: Indices | None = None
    is_quantity: bool = False
    titles: dict[str, str] = field(default_factory=dict)
    where: Callable[[int], str] = lambda row: f"entry {row + 1}"
    facts: dict[str, Any] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    uses_every_id: bool = False  # known to, so that `trimmed` need not look

    def __len__(self) -> int:
        return len(self.item)

    def without(self, unusable: Flags, reason: str | None) -> "Lines":
        """Drop rows, counting them under the reason."""
        if not unusable.any():
            return self
        keep, where = np.flatnonzero(~unusable), self.where
        return replace(
            self,
            user=self.user[keep],
            item=self.item[keep],
            value=None if self.value is None else self.value[keep],
            time=None if self.time is None else self.time[keep],
            order=None if self.order is None else self.order[keep],
            where=lambda row: where(int(keep[row])),
            uses_every_id=False,
            skipped=self.skipped + Counter({reason: int(unusable.sum())} if reason else {}),
        )

    def trimmed(self) -> "Lines":
        """Forget the ids that only skipped rows had."""
        if self.uses_every_id:
            return self
        users, user = _used(self.users, self.user)
        items, item = _used(self.items, self.item)
        return replace(self, users=users, user=user, items=items, item=item)


def _used(vocabulary: Vocabulary, indices: Indices) -> tuple[Vocabulary, Indices]:
    used = np.zeros(len(vocabulary), bool)
    used[indices] = True
    if used.all():
        return vocabulary, indices
    return vocabulary.take(used), (np.cumsum(used, dtype=np.int32) - 1)[indices]


def lines_of(table: Table, options: ReadOptions) -> Lines:
    """A table of ratings or interactions, in either layout."""
    if not len(table):
        nobody = Vocabulary.counting(0)
        return Lines(table.source, nobody, nobody, np.zeros(0, np.int32), np.zeros(0, np.int32))
    columns = Columns(table, options)
    if columns.is_wide():
        return _wide(table, columns.roles.get("user", 0), options)
    name_columns(columns)
    columns.by_position("user", "item")
    columns.by_content()
    return parse_lines(table, columns.roles, options)


def name_columns(columns: Columns) -> None:
    columns.by_name("user", "item", "rating", "quantity", "time", "title")
    if "user" in columns.roles and "item" in columns.roles:
        columns.by_name("order")
    if "item" not in columns.roles and "title" in columns.roles:
        columns.roles["item"] = columns.roles.pop("title")


def parse_lines(table: Table, roles: Roles, options: ReadOptions) -> Lines:
    """Without a user column, every row belongs to one user whose id is empty."""
    order = ("rating", "quantity")
    if options.feedback == "interactions":
        order = ("quantity", "rating")
    measure = next((role for role in order if role in roles), None)
    nameless = Vocabulary(np.array([""], object)), np.zeros(len(table), np.int32)
    parsers: dict[str, Callable[[], Any]] = {
        "user": lambda: parse_ids(table, roles["user"]) if "user" in roles else nameless,
        "item": lambda: parse_ids(table, roles["item"]),
    }
    if measure:
        parsers[measure] = lambda: parse_numbers(table, roles[measure], options)
    if "time" in roles:
        parsers["time"] = lambda: parse_times(table, roles["time"], options.date_format)
    if "order" in roles:
        parsers["order"] = lambda: distinct_texts(table.columns[roles["order"]])[0]
    jobs = list(parsers.values())
    results = parallel(lambda job: job(), jobs) if len(table) > 10**5 else (job() for job in jobs)
    parsed = dict(zip(parsers, results, strict=True))
    (users, user), (items, item) = parsed["user"], parsed["item"]
    used = [role for role in roles if role in parsed or role == "title"]
    lines = Lines(
        table.source,
        users,
        items,
        user,
        item,
        parsed[measure][0] if measure else None,
        parsed["time"][0] if "time" in parsed else None,
        _order_codes(user, parsed["order"]) if "order" in parsed else None,
        is_quantity=measure == "quantity",
        titles=titles_of(table, roles["title"], items, item) if "title" in roles else {},
        where=table.where,
        facts=dict(sorted(table.facts.items()))
        | {"columns": {r: table.name_of(roles[r]) for r in used}},
        skipped=+Counter(table.skipped),
        uses_every_id=True,
    )
    blank = (item < 0) & ((user < 0) | ("user" not in roles))
    if lines.value is not None:
        blank &= np.isnan(lines.value)
    unusable: dict[str | None, Flags] = {
        None: blank | _repeats_header(table, roles, lines),
        "without a user": user < 0,
        "without an item": item < 0,
    }
    dropped = np.logical_or.reduce(list(unusable.values()))
    for role in parsed.keys() & {"rating", "quantity", "time"}:
        bad = unusable[f"with an unreadable {role}"] = parsed[role][1] & ~dropped
        _refuse_bad(table, roles[role], role, bad, options)
    if lines.value is not None:
        unusable[f"without a {measure}"] = np.isnan(lines.value)
    return _fill_times(_drop(lines, unusable))


def _drop(lines: Lines, unusable: dict[str | None, Flags]) -> Lines:
    """Each row is counted under the first reason that applies."""
    dropped = np.zeros(len(lines), bool)
    for reason, flags in unusable.items():
        if reason and flags.any():
            lines.skipped += Counter({reason: int((flags & ~dropped).sum())})
        dropped |= flags
    return lines.without(dropped, None)


def _fill_times(lines: Lines) -> Lines:
    if lines.time is None or not (undated := lines.time == NO_TIME).any():
        return lines
    if undated.all():
        return replace(lines, time=None)
    facts = lines.facts | {"undated_rows": int(undated.sum())}
    oldest = lines.time[~undated].min()
    return replace(lines, time=np.where(undated, oldest - 1, lines.time), facts=facts)


def _order_codes(user: Indices, order: Indices) -> Indices:
    """Orders may be numbered within each user."""
    return pd.factorize((user.astype(np.int64) << 32) + order + 1)[0].astype(np.int32)


def _repeats_header(table: Table, roles: Roles, lines: Lines) -> Flags:
    """Exports that were joined end to end have their header again in the middle."""
    repeats = np.full(len(table), bool(table.names) and table.is_text)
    for role, vocabulary, indices in (
        ("item", lines.items, lines.item),
        ("user", lines.users, lines.user),
    ):
        if role in roles and repeats.any():
            (same,) = np.nonzero(vocabulary.texts == table.name_of(roles[role]))
            repeats &= indices == same[0] if len(same) else False
    return repeats


def _refuse_bad(table: Table, at: int, role: str, bad: Flags, options: ReadOptions) -> None:
    if bad.any() and not options.skip_bad_rows:
        row = int(np.argmax(bad))
        kind, remedy = "a number", "Correct it"
        if role == "time":
            kind = "a date"
            remedy = f"Set {option('date_format')} or {option('time_column', 'none')}"
        others = f" ({bad.sum() - 1:,} more rows are like it)" if bad.sum() > 1 else ""
        raise CfgraphError(
            f"{table.where(row)}: the {role} {quoted(cell_text(table.columns[at], row))} is not "
            f"{kind}{others}. {remedy}, or skip such rows with {option('skip_bad_rows', True)}."
        )


def titles_of(table: Table, at: int, items: Vocabulary, item: Indices) -> dict[str, str]:
    """Each item's most frequent title: exports also put remarks such as "damaged" there."""
    codes, texts = distinct_texts(table.columns[at])
    if table.is_text:
        texts = undefuse(pa.array(texts, pa.string())).to_pylist()
    usable = (item >= 0) & np.array([*map(bool, texts), False])[codes]
    pairs, counts = np.unique(
        item[usable].astype(np.int64) * len(texts) + codes[usable], return_counts=True
    )
    by_frequency = pairs[np.argsort(counts, kind="stable")].tolist()
    return {items.texts[pair // len(texts)]: texts[pair % len(texts)] for pair in by_frequency}


def _wide(table: Table, user_at: int, options: ReadOptions) -> Lines:
    users, user = parse_ids(table, user_at)
    others = [at for at in range(len(table.columns)) if at != user_at]
    heads = [table.names[at] if table.names else str(at) for at in others]
    items, item = parse_ids(replace(table, columns=[pa.chunked_array([heads], "str")]), 0)
    rows: list[Array] = []
    values: list[Array] = []
    skipped = +Counter(table.skipped)
    for at in others:
        numbers, bad = parse_numbers(table, at, options)
        _refuse_bad(table, at, "rating", bad, options)
        skipped += Counter({"with an unreadable rating": int(bad.sum())})
        rows.append(np.flatnonzero(~np.isnan(numbers)))
        values.append(numbers[rows[-1]])
    row = np.concatenate([np.zeros(0, int), *rows])
    lines = Lines(
        table.source,
        users,
        items,
        user[row],
        np.repeat(item, list(map(len, rows))),
        np.concatenate([np.zeros(0), *values]),
        where=lambda entry: table.where(int(row[entry])),
        facts=table.facts | {"layout": "wide"},
        skipped=skipped,
    )
    return _drop(lines, {"without a user": lines.user < 0, "without an item": lines.item < 0})


def joined(parts: list[Lines]) -> Lines:
    """Several files as one, in the order given."""
    first, *others = [part for part in parts if len(part)] or parts[:1]
    for part in others:
        if (part.value is None or part.is_quantity) != (first.value is None or first.is_quantity):
            raise CfgraphError(
                f"Only one of {first.source} and {part.source} has a rating column. "
                f"Pass {option('feedback', 'interactions')} with "
                f"{option('rating_column', 'none')} to count both."
            )
        if (part.time is None) != (first.time is None):
            raise CfgraphError(
                f"Only one of {first.source} and {part.source} has dates. "
                f"Pass {option('time_column', 'none')} to ignore them."
            )
        first = _append(first, part)
    return first


def _append(first: Lines, second: Lines) -> Lines:
    users, old_user, new_user = first.users.union(second.users)
    items, old_item, new_item = first.items.union(second.items)
    both = (first, second)
    values = [np.ones(len(part)) if part.value is None else part.value for part in both]
    size, here, there = len(first), first.where, second.where
    return Lines(
        f"{first.source} and {second.source}" if " and " not in first.source else first.source,
        users,
        items,
        np.concatenate([old_user[first.user], new_user[second.user]]),
        np.concatenate([old_item[first.item], new_item[second.item]]),
        None if first.value is None and second.value is None else np.concatenate(values),
        None if first.time is None or second.time is None else np.append(first.time, second.time),
        _orders_of_both(first, second),
        first.is_quantity or second.is_quantity,
        first.titles | second.titles,
        lambda row: here(row) if row < size else there(row - size),
        first.facts,
        first.skipped + second.skipped,
    )


def _orders_of_both(first: Lines, second: Lines) -> Indices | None:
    """Where only one part has orders, a user's rows of one day in the other are an order."""
    if first.order is None and second.order is None:
        return None
    earlier, later = (
        _order_codes(part.user, np.zeros(len(part), int) if part.time is None else part.time // DAY)
        if part.order is None
        else part.order
        for part in (first, second)
    )
    return np.append(earlier, later + earlier.max(initial=-1) + 1).astype(np.int32)
