"""Reading files on the workers, and regrouping their rows by user."""

import operator
import os
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from cfgraph.base.arrays import Flags, Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import muted
from cfgraph.data.catalogue import ItemTable
from cfgraph.data.ids import Vocabulary
from cfgraph.data.ratings import Ratings
from cfgraph.data.returns import Returns
from cfgraph.data.rows import Rows, gather
from cfgraph.data.scale import Scale
from cfgraph.graph.rows import guest_shards
from cfgraph.graph.shards import Shard
from cfgraph.integrations.dask.cluster import Cluster
from cfgraph.io.feedback import conform, interpret, report_skipped, require_on_scale, rows_of
from cfgraph.io.lines import Lines, joined
from cfgraph.io.options import ReadOptions
from cfgraph.io.read import parts_of, read_lines, remembering, with_ignored_ids
from cfgraph.io.returns import RETURNED, cancelled_by, pairs_among

ROWS_PER_SHARD = 2_500_000
_FEWEST_SHARDS = 4


@dataclass(frozen=True, eq=False)
class DistributedRatings:
    """`rows[k]` is a future of the `Rows` of the users in `ranges[k]`."""

    cluster: Cluster
    outline: Ratings  # the ids, the feedback and the scale; its rows do not matter
    rows: list[Any]
    ranges: list[tuple[int, int]]

    @classmethod
    def of(cls, cluster: Cluster, ratings: Ratings) -> "DistributedRatings":
        rows, ranges = ratings.rows(), user_ranges(len(ratings.users), len(ratings))
        spans = ((first <= rows.user) & (rows.user < last) for first, last in ranges)
        return cls(cluster, ratings, [cluster.share(rows.take(span)) for span in spans], ranges)

    def with_listed_items(self, table: ItemTable) -> "DistributedRatings":
        items, own, _ = self.outline.items.union(table.items)
        users, shared = self.outline.users, self.cluster.share(own)
        outline = self.outline.renumbered(users, np.arange(len(users)), items, own)
        return replace(
            self,
            outline=outline,
            rows=[self.cluster.submit(_renumbered, r, shared) for r in self.rows],
        )

    def matrices(self) -> list[Any]:
        size, add = len(self.outline.items), self.outline.meaning.adds_up
        return [
            self.cluster.submit(_shard, rows, *users, size, add)
            for rows, users in zip(self.rows, self.ranges, strict=True)
        ] + list(map(self.cluster.share, guest_shards(self.outline)))

    def collect(self, users: Flags) -> Rows:
        """Some users' rows, on this machine."""
        chosen = self.cluster.share(users)
        return Rows.joined(
            *self.cluster.gather([self.cluster.submit(_of_users, s, chosen) for s in self.rows])
        )


def user_ranges(users: int, rows: int) -> list[tuple[int, int]]:
    count = min(max(-(-rows // ROWS_PER_SHARD), _FEWEST_SHARDS), users)
    return list(pairwise((np.arange(count + 1) * users // count).tolist()))


def read_distributed(
    cluster: Cluster, paths: list[str], options: ReadOptions
) -> DistributedRatings:
    """Guests' orders and returns are few, so they come to this machine."""
    options = with_ignored_ids(options)
    if "-" in paths:
        raise CfgraphError(
            "The workers cannot read standard input. Name files, or drop --scheduler."
        )
    submit = cluster.submit
    files = [submit(_read, os.path.abspath(path), options) for path in parts_of(paths)]
    # The values of all files together decide the feedback and the scale, as on one machine.
    probes = cluster.gather([submit(_probe, lines, at) for at, lines in enumerate(files)])
    with muted():
        outline = interpret(joined(probes), options)
    files, returns = _net_of_returns(
        cluster, [submit(_conformed, lines, outline) for lines in files]
    )
    headings, sizes = zip(
        *cluster.gather([submit(_heading, lines) for lines in files]), strict=True
    )
    users, user_maps = _united([heading.users for heading in headings])
    aside = joined([replace(heading, returns=None) for heading in headings])
    guests = aside.guests.trimmed() if aside.guests else None
    items, item_maps = _united([each.items for each in (*headings, *([guests] if guests else []))])
    ranges = user_ranges(len(users), sum(sizes))
    cut = [
        submit(_by_user, files[at], user_maps[at], item_maps[at], ranges, at << 48)
        for at, size in enumerate(sizes)
        if size
    ]
    shards = [
        submit(Rows.joined, *(submit(operator.getitem, parts, at) for parts in cut))
        for at in range(len(ranges))
    ]
    events = sum((heading.events for heading in headings), Counter[str]())
    report_skipped(replace(aside, source=", ".join(paths[:3])))
    outline = replace(
        outline,
        users=users,
        items=items,
        titles={item: title for heading in headings for item, title in heading.titles.items()},
        reading={"skipped": dict(aside.skipped), "read_as": headings[0].facts}
        | ({"events": dict(events)} if events else {}),
        guests=None
        if guests is None
        else rows_of(guests)._replace(item=item_maps[-1][guests.item]),
        returns=None
        if returns is None
        else Returns(returns.users, returns.items, rows_of(returns)),
    )
    outline = remembering(outline.with_rows(outline.rows().take(slice(0))), options)
    return DistributedRatings(cluster, outline, shards, ranges)


def _read(path: str, options: ReadOptions) -> Lines:
    lines = read_lines(path, options)
    if options.scale is not None and lines.value is not None and not lines.is_quantity:
        require_on_scale(lines, Scale(*options.scale, declared=True))
    # The old `where` keeps the whole table alive.
    parts = {name: getattr(lines, name) for name in ("guests", "returns")}
    light = {name: part and replace(part, where=lambda row: path) for name, part in parts.items()}
    return replace(lines, where=lambda row: path, withdrawn=None, **light)


def _probe(lines: Lines, part: int) -> Lines:
    """A few rows that have the file's kinds of value, each for a user of its own."""
    values = None if lines.value is None else np.unique(lines.value)
    if values is not None and len(values) > 100:
        values = np.append(values[:50], values[-50:])
    rows = np.arange(min(len(lines), 1) if values is None else len(values), dtype=np.int32)
    return replace(
        lines,
        users=Vocabulary(np.array([f"{part}-{row}" for row in rows], object)),
        items=Vocabulary.counting(1),
        user=rows,
        item=np.zeros_like(rows),
        value=values,
        time=None if lines.time is None else rows.astype(np.int64),
        order=None,
        titles={},
        guests=None,
        returns=None,
    )


def _conformed(lines: Lines, outline: Ratings) -> Lines:
    return conform(lines, outline.meaning).trimmed()


def _net_of_returns(cluster: Cluster, files: list[Any]) -> tuple[list[Any], Lines | None]:
    """A return may stand in another file than its purchase."""
    headings = [
        each for each, _ in cluster.gather([cluster.submit(_heading, lines) for lines in files])
    ]
    if (returns := joined(headings).returns) is None:
        return files, None
    shared = cluster.share(returns)
    suspects = cluster.gather([cluster.submit(_with_returns, lines, shared) for lines in files])
    cancelled, left = cancelled_by(joined(suspects), returns)
    parts = np.split(cancelled, np.cumsum(list(map(len, suspects)))[:-1])
    return [
        cluster.submit(_less, lines, shared, part) for lines, part in zip(files, parts, strict=True)
    ], left


def _with_returns(lines: Lines, returns: Lines) -> Lines:
    return lines.only(pairs_among(lines, returns)[0] >= 0).trimmed()


def _less(lines: Lines, returns: Lines, cancelled: Flags) -> Lines:
    dropped = pairs_among(lines, returns)[0] >= 0
    dropped[dropped] = cancelled
    return lines.without(dropped, RETURNED).trimmed()


def _heading(lines: Lines) -> tuple[Lines, int]:
    return lines.without(np.ones(len(lines), bool), None), len(lines)


def _united(vocabularies: list[Vocabulary]) -> tuple[Vocabulary, list[Indices]]:
    kinds = {each.kind for each in vocabularies if len(each)}
    texts = pa.array(np.concatenate([each.texts for each in vocabularies]), pa.string())
    united, codes = Vocabulary.of(texts, kinds.pop() if len(kinds) == 1 else "text")
    return united, np.split(codes, np.cumsum(list(map(len, vocabularies)))[:-1])


def _by_user(
    lines: Lines, user: Indices, item: Indices, ranges: list[tuple[int, int]], first_order: int
) -> list[Rows]:
    values = np.ones(len(lines)) if lines.value is None else lines.value
    rows = Rows(
        user[lines.user],
        item[lines.item],
        values,
        lines.time,
        None if lines.order is None else lines.order + np.int64(first_order),
    )
    shard = np.searchsorted([last for _, last in ranges], rows.user, side="right")
    order = np.argsort(shard, kind="stable")
    return [
        rows.take(part)
        for part in np.split(order, np.searchsorted(shard[order], range(1, len(ranges))))
    ]


def _renumbered(rows: Rows, items: Indices) -> Rows:
    return rows._replace(item=items[rows.item])


def _of_users(rows: Rows, users: Flags) -> Rows:
    return rows.take(users[rows.user])


def _shard(rows: Rows, first: int, last: int, size: int, add: int) -> Shard:
    return Shard(*gather(rows._replace(user=rows.user - first), (last - first, size), add))
