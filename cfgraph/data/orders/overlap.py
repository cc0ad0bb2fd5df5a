"""Exports overlap: which of their rows are the same line, and which copy of it counts.

A line is known by its order's number and its item; without a number, by its user, item, time and
quantity. The later export's copy counts, except that a cancelled line stays cancelled.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Indices
from cfgraph.data.lines import Lines, order_hashes
from cfgraph.data.orders.settling import HANDED_BACK
from cfgraph.data.rows import Rows

Export: TypeAlias = Mapping[str, Lines]  # by the kind of row

SALES = ("sales", "guests")
# Rows can be the same line only within a family.
_FAMILIES = {"sales": 0, "guests": 0, "withdrawn": 0, "returns": 1, "declined": 2}
_FAMILIES |= {"refunds": 3, "logins": 4}
KINDS = tuple(_FAMILIES)
_SECOND = 10**9
_DAY = 86_400  # seconds
_NEAR = 2 * _DAY  # another time zone and a dropped time of day move a date no further
_GUEST = 0


class Clues(NamedTuple):
    """What the lines of some exports can be told by."""

    are_dated: bool
    are_numbered: bool

    @classmethod
    def of(cls, export: Export) -> "Clues":
        return cls(
            all(lines.time is not None for lines in export.values()),
            all(order_hashes(lines).all() for lines in export.values()),
        )

    @classmethod
    def common(cls, each: Sequence["Clues"]) -> "Clues":
        are_dated, are_numbered = zip(*each, strict=True)
        return cls(all(are_dated), all(are_numbered))


class Verdict(NamedTuple):
    """On one export: for each kind, a flag for each row."""

    superseded: dict[str, Flags]  # another export's copy of the line counts instead
    known: dict[str, Flags]  # an earlier export has the line


def compare(exports: Sequence[Export]) -> list[Verdict]:
    """The exports come oldest first."""
    clues = Clues.common([Clues.of(export) for export in exports])
    shared = repeated([search_keys(export, clues) for export in exports])
    chosen = [suspects(export, clues, shared) for export in exports]
    verdicts = judge(list(map(excerpt, exports, chosen)), clues)
    return list(map(spread, verdicts, chosen))


def search_keys(export: Export, clues: Clues) -> Indices:
    """Two exports share a line only where they share one of these keys."""
    keys = [own for lines in export.values() for own in _keys(lines, clues)]
    distinct = pd.unique(np.concatenate([np.zeros(0, np.int64), *keys]))
    return distinct[distinct != 0]


def repeated(keys: Sequence[Indices]) -> Indices:
    every = pd.Index(np.concatenate(keys))
    return every[every.duplicated()].unique().to_numpy()


def suspects(export: Export, clues: Clues, shared: Indices) -> dict[str, Flags]:
    """The rows that are worth comparing. All but the sales are few."""
    found = {}
    for kind, lines in export.items():
        found[kind] = np.full(len(lines), kind not in SALES)
        for keys in _keys(lines, clues) if len(shared) else ():
            found[kind] |= pd.Index(keys).isin(shared)
    return found


def excerpt(export: Export, chosen: Mapping[str, Flags]) -> Export:
    return {
        kind: lines.only(chosen[kind]).trimmed().detached()
        for kind, lines in export.items()
        if chosen[kind].any()
    }


def spread(verdict: Verdict, chosen: Mapping[str, Flags]) -> Verdict:
    """The verdict on an excerpt, for its whole export."""
    whole = Verdict({}, {})
    for flags, found in zip(whole, verdict, strict=True):
        for kind, is_chosen in chosen.items():
            flags[kind] = np.zeros(len(is_chosen), bool)
            flags[kind][is_chosen] = found.get(kind, False)
    return whole


def judge(exports: Sequence[Export], clues: Clues) -> list[Verdict]:
    verdicts = [Verdict({}, {}) for _ in exports]
    pieces = {
        (at, kind): _table(lines, kind, at, clues)
        for at, export in enumerate(exports)
        for kind, lines in export.items()
    }
    if not pieces:
        return verdicts
    rows = pd.concat(pieces.values(), ignore_index=True)
    rows["line"] = _lines(rows, clues)
    superseded = (rows["export"] != _winners(rows)).to_numpy()
    # An item may stand on more lines of its order than an earlier export had.
    repeat = rows.groupby(["line", "export"]).cumcount()
    known = (rows["export"] > rows.groupby(["line", repeat])["export"].transform("min")).to_numpy()
    start = 0
    for (at, kind), piece in pieces.items():
        span = slice(start, start + len(piece))
        verdicts[at].superseded[kind] = superseded[span]
        verdicts[at].known[kind] = known[span]
        start = span.stop
    return verdicts


def with_one_code_per_order(rows: Rows) -> Rows:
    """An order that stands in several files has a code in each. It keeps the first."""
    if rows.order is None:
        return rows
    order, codes = pd.factorize(rows.order)
    first = np.unique(order, return_index=True)[1]
    heads = rows.take(first)
    numbers = order_hashes(heads)
    seconds = np.zeros(len(first), np.int64) if heads.time is None else heads.time // _SECOND
    orders = pd.DataFrame({"code": codes, "second": seconds})
    earliest = orders.groupby([heads.user, numbers]).transform("first")
    is_same = (numbers > 0) & ((earliest["second"] - seconds).abs() <= _NEAR)
    return rows._replace(order=np.where(is_same, earliest["code"], codes)[order])


def _mixed(*columns: Array) -> Indices:
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy().view(np.int64)


def _keys(lines: Lines, clues: Clues) -> list[Indices]:
    keys = [] if lines.order is None else [order_hashes(lines)]
    if lines.time is not None and clues.are_dated and not clues.are_numbered:
        user = lines.users.hashes[lines.user]
        keys.append(_mixed(user, lines.items.hashes[lines.item], lines.time // _SECOND))
    return keys


def _table(lines: Lines, kind: str, export: int, clues: Clues) -> pd.DataFrame:
    rows = lines.rows
    status = lines.detail("status")
    is_sale = (kind in SALES) & (status != HANDED_BACK)
    is_withdrawn = (kind == "withdrawn") | (status == HANDED_BACK)
    price = lines.detail("price")
    title = lines.detail("title")
    return pd.DataFrame(
        {
            "export": export,
            "family": _FAMILIES[kind],
            "is_sale": is_sale,
            "is_withdrawn": is_withdrawn,
            "is_final": (rows.value > 0) & is_withdrawn,  # a failed payment may yet succeed
            "user": lines.users.hashes[rows.user],
            "item": lines.items.hashes[rows.item],
            "number": order_hashes(rows),
            "second": np.asarray(rows.time) // _SECOND if clues.are_dated else 0,
            "value": rows.value.astype(float),
            "price": np.where((kind in SALES) & ~np.isnan(price), _mixed(price), 0),
            "title": np.where((kind in SALES) & (title != ""), _mixed(title), 0),
            "status": status.astype(np.int64) * (kind in SALES),
        }
    )


def _lines(rows: pd.DataFrame, clues: Clues) -> Indices:
    """A code for each row's line."""
    line = np.arange(len(rows))
    is_numbered = (rows["number"] > 0).to_numpy()
    if is_numbered.any():
        line[is_numbered] = len(rows) + _numbered_lines(rows[is_numbered], clues)

    # A row that one export has twice, and another once, is two lines.
    alike = rows.groupby(["family", "user", "item", "second", "value"]).ngroup().to_numpy()
    repeat = rows.groupby([alike, "export"]).cumcount().to_numpy()
    by_content = np.isin(alike, alike[~is_numbered])
    if not clues.are_dated:  # a purchase cannot be told from its repeat
        by_content &= (rows["family"] != _FAMILIES["sales"]).to_numpy()
    line[by_content] = 2 * len(rows) + pd.factorize(_mixed(alike, repeat))[0][by_content]
    return line


def _numbered_lines(rows: pd.DataFrame, clues: Clues) -> Indices:
    """Some shops count anew each day, at each till or for each customer.

    So beside the number and the item, two of three must agree: the customer, the date, and the
    order's other items. Where numbers are not the whole shop's, all three must.
    """
    is_shop_wide = _are_shop_wide(rows)
    order = ["export", "family", "user", "number"]
    once = rows["item"].mask(rows.duplicated([*order, "item"]), 0)
    may_move = is_shop_wide and clues.are_dated
    rows = rows.assign(
        contents=once.groupby([rows[name] for name in order]).transform("sum"),
        key=_mixed(
            rows["family"].to_numpy(),
            rows["number"].to_numpy(),
            rows["item"].to_numpy(),
            np.zeros(len(rows)) if may_move else rows["user"].to_numpy(),
        ),
    )
    ranked = np.lexsort((rows["user"], rows["second"], rows["key"]))
    this = rows.iloc[ranked].reset_index(drop=True)
    last = rows.iloc[np.roll(ranked, 1)].reset_index(drop=True)

    gap = this["second"] - last["second"]
    same_user = this["user"] == last["user"]
    same_customer = same_user & (this["user"] != _GUEST)
    same_contents = this["contents"] == last["contents"]
    is_same = same_user & (gap == 0)
    if is_shop_wide:
        is_same |= (gap <= _NEAR) & (same_customer | same_contents)
        # A sale's date may be corrected, while two returns from one order are two.
        is_corrected = same_contents & this["is_sale"]
        is_same |= same_customer & (is_corrected | this["is_withdrawn"] | last["is_withdrawn"])
    else:
        is_same |= (gap < _DAY) & same_contents
    is_same &= this["key"] == last["key"]

    lines = np.empty(len(rows), np.int64)
    lines[ranked] = np.append(0, np.cumsum(~is_same.to_numpy()[1:]))
    return lines


def _are_shop_wide(rows: pd.DataFrame) -> bool:
    """Whether most of the numbers that several exports have belong to one customer."""
    by_number = rows[rows["user"] != _GUEST].groupby("number")[["export", "user"]].nunique()
    customers = by_number["user"][by_number["export"] > 1]
    return 2 * int((customers > 1).sum()) <= len(customers)


def _winners(rows: pd.DataFrame) -> Indices:
    """For each row, the export whose copy of its line counts."""
    wording = _mixed(*(rows[name].to_numpy() for name in ("is_sale", "user", "second", "value")))
    by_copy = rows.assign(wording=wording).groupby(["line", "export"])
    sums = dict.fromkeys(["wording", "price", "title", "status"], "sum")
    copies = by_copy.agg(sums | {"is_sale": "any", "is_final": "any"}).reset_index()
    # An item may stand on two lines of an order, of which only one was cancelled.
    copies["is_cancelled"] = copies["is_final"] & ~copies["is_sale"]
    last = copies.sort_values(["is_cancelled", "export"]).groupby("line")[list(sums)].last()
    decisive = last.loc[copies["line"]].reset_index(drop=True)
    # Of equal copies the earliest stays, so that rows which come again change nothing.
    is_equal = copies["wording"] == decisive["wording"]
    for name in ("price", "title", "status"):  # a copy that lacks one does not take it away
        is_equal &= (copies[name] == decisive[name]) | (decisive[name] == 0)
    return copies[is_equal].groupby("line")["export"].min().loc[rows["line"]].to_numpy()
