"""Reading files on the workers, and regrouping their rows by user."""

import operator
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from cfgraph.base.arrays import Flags, Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import muted
from cfgraph.data.assembly import ledger_of, reading_of, report_skipped, rows_aside
from cfgraph.data.catalogue.table import ItemTable
from cfgraph.data.feedback import Feedback
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines, joined
from cfgraph.data.orders import overlap
from cfgraph.data.orders.merging import SUPERSEDED, export_of, join_orders, without_flagged
from cfgraph.data.orders.period import DATE_FACTS, plausible_period, span_in, visits_in
from cfgraph.data.orders.settling import (
    are_loans,
    cancelled_in,
    count_statuses,
    with_accounts,
    with_refunds_itemised,
    within,
    without_cancelled,
    without_sent_back,
)
from cfgraph.data.orders.usual import deciding_lines, usual_prices, usual_titles
from cfgraph.data.plan import Plan
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.feedback import conform, interpret, require_on_scale
from cfgraph.data.reading.planning import planned, under_plan
from cfgraph.data.reading.read import parts_of, read_in_turn, read_part, with_ignored_ids
from cfgraph.data.rows import ID_BITS, NamedRows, Rows, gather, pair_keys
from cfgraph.data.scale import Scale
from cfgraph.graph.rows import Shard, guest_shards
from cfgraph.integrations.dask.cluster import Cluster

ROWS_PER_SHARD = 2_500_000
_FEWEST_SHARDS = 4
_PROBE_ROWS = 2000  # of each file; enough to show how often each rating occurs
_EXTREMES = 50
_KEY_BUCKETS = 8  # so that no worker needs the keys of all rows


@dataclass(frozen=True, eq=False)
class DistributedRatings:
    """`rows[k]` is a future of the `Rows` of the users in `ranges[k]`."""

    cluster: Cluster
    outline: Ratings  # the ids, the feedback and the scale; its rows do not matter
    rows: list[Any]
    ranges: list[tuple[int, int]]
    files: Sequence[Any] = ()  # a future of each file's `Lines`, before they were settled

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

    def ledger(self) -> Lines | None:
        """What a model of all the rows must keep of the files, on this machine."""
        if not self.files:
            return self.outline.ledger
        lines = join_orders(self.cluster.gather(list(self.files)))
        facts = self.outline.reading["read_as"]
        return ledger_of(lines, facts, self.outline.is_ordered)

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
    files, plan = _read_all(cluster, list(map(os.path.abspath, parts_of(paths))), options)
    # The values of all files together decide the feedback and the scale, as on one machine.
    probes = cluster.gather([submit(_probe, lines, at) for at, lines in enumerate(files)])
    with muted():
        outline = interpret(joined(probes), options)
    files = [submit(_conformed, lines, outline) for lines in files]
    if len(files) > 1 and not outline.is_explicit:
        if any("users" in probe.facts for probe in probes):
            lasts = np.cumsum([0, *cluster.gather([submit(Lines.last_number, f) for f in files])])
            files = [submit(Lines.counted_after, f, int(lasts[at])) for at, f in enumerate(files)]
        files = _without_overlap(cluster, files)
    unsettled = files
    counts = sum(cluster.gather([submit(count_statuses, lines) for lines in files]), Counter[int]())
    outline = outline.with_meaning(lends=are_loans(counts, options.status_column))
    files = [submit(without_sent_back, lines, outline.meaning.lends) for lines in files]
    files = _settled(cluster, files, outline.meaning)
    headings, sizes = zip(
        *cluster.gather([submit(_heading, lines) for lines in files]), strict=True
    )
    users, user_maps = _united([heading.users for heading in headings])
    aside = joined(list(headings))
    guests = aside.guests.trimmed() if aside.guests else None
    items, item_maps = _united([each.items for each in (*headings, *([guests] if guests else []))])
    ranges = user_ranges(len(users), sum(sizes))
    orders = cluster.gather([submit(_order_count, lines) for lines in files])
    first_orders = (np.cumsum([0, *orders]) << ID_BITS).tolist()
    cut = [
        submit(_by_user, files[at], user_maps[at], item_maps[at], ranges, first_orders[at])
        for at, size in enumerate(sizes)
        if size
    ]
    shards = [
        submit(_joined_rows, *(submit(operator.getitem, parts, at) for parts in cut))
        for at in range(len(ranges))
    ]
    aside.events = sum((heading.events for heading in headings), Counter[str]())
    filled = [heading for heading, size in zip(headings, sizes, strict=True) if size]
    dates = sum((Counter({k: h.facts.get(k, 0) for k in DATE_FACTS}) for h in headings), Counter())
    aside.facts = (filled or headings)[0].facts | dates
    report_skipped(replace(aside, source=", ".join(paths[:3])))
    set_aside = rows_aside(aside)
    set_aside["returned"] = _returned_rows(headings, first_orders)
    deciding = joined(cluster.gather([submit(deciding_lines, lines) for lines in files]))
    deciding = replace(deciding, guests=guests)
    outline = replace(
        outline,
        prices=usual_prices(deciding),
        usual_titles=usual_titles(deciding),
        users=users,
        items=items,
        meaning=outline.meaning._replace(is_graded=any(each.is_graded for each in headings)),
        reading=reading_of(aside),
        plan=plan,
        guests=None if guests is None else guests.rows._replace(item=item_maps[-1][guests.item]),
        **set_aside,
    )
    if outline.is_ordered and outline.guests is not None:
        outline = replace(outline, guests=outline.guests.in_sequence())
    outline = outline.with_rows(outline.rows().take(slice(0)))
    return DistributedRatings(cluster, outline, shards, ranges, unsettled)


def _read_all(cluster: Cluster, paths: list[str], options: ReadOptions) -> tuple[list[Any], Plan]:
    """Each file is read by the plan that those before it leave, as on one machine.

    Few files after the first add to the plan. So the others start together, and again if one does.
    """
    started: dict[int, tuple[Plan, Any]] = {}
    tried: set[int] = set()

    def read(at: int, plan: Plan) -> Plan:
        if at not in started or started[at][0] != plan:
            last = at + 1 if at == 0 or at in tried else len(paths)
            for each in range(at, last):
                started[each] = plan, cluster.submit(_read, paths[each], options, plan)
        tried.add(at)
        return cluster.gather(cluster.submit(operator.getitem, started[at][1], 1))

    plan = planned(options).plan
    assert plan is not None
    plan = read_in_turn(paths, plan, read)
    return [cluster.submit(_under_plan, started[at][1], plan) for at in range(len(paths))], plan


def _read(path: str, options: ReadOptions, plan: Plan) -> tuple[Lines, Plan]:
    lines, plan = read_part(path, options, plan)
    if options.scale is not None and lines.value is not None and not lines.is_quantity:
        require_on_scale(lines, Scale(*options.scale, declared=True))
    return replace(lines.detached(), where=partial(_name, path)), plan


def _under_plan(read: tuple[Lines, Plan], plan: Plan) -> Lines:
    return under_plan(read[0], plan)


def _probe(lines: Lines, part: int) -> Lines:
    """A sample of the file's values with the extreme ones, each for a user of its own."""
    values = lines.value
    if values is not None and len(values) > _PROBE_ROWS:
        levels = np.unique(values)
        sample = values[:: len(values) // _PROBE_ROWS]
        extremes = np.append(levels[:_EXTREMES], levels[-_EXTREMES:])
        values = np.append(sample, np.setdiff1d(extremes, sample))
    rows = np.arange(min(len(lines), 1) if values is None else len(values), dtype=np.int32)
    return replace(
        lines.only(np.zeros(len(lines), bool)).bare(),
        users=Vocabulary(np.array([f"{part}-{row}" for row in rows], object)),
        items=Vocabulary.counting(1),
        user=rows,
        item=np.zeros_like(rows),
        value=values,
        time=None if lines.time is None else rows.astype(np.int64),
        order=None,
        where=partial(_name, lines.source),
        skipped=lines.skipped,
    )


def _name(source: str, row: int) -> str:
    return source


def _conformed(lines: Lines, outline: Ratings) -> Lines:
    return conform(lines, outline.meaning).trimmed()


def _settled(cluster: Cluster, files: list[Any], meaning: Feedback) -> list[Any]:
    """The steps of `settle`, each with what it must know of the other files."""
    submit = cluster.submit
    aside = cluster.share(_aside(cluster, files))
    files = [submit(_with_accounts, lines, aside) for lines in files]
    visits = np.concatenate(cluster.gather([submit(visits_in, lines) for lines in files]))
    period = plausible_period(visits)
    span = np.concatenate(cluster.gather([submit(span_in, lines, period) for lines in files]))
    aside = cluster.share(_aside(cluster, files))
    files = [submit(_placed, lines, span, aside) for lines in files]
    return _net_of_returns(cluster, files, meaning)


def _aside(cluster: Cluster, files: list[Any]) -> Lines:
    """No sale, but what all the files have beside them."""
    headings = cluster.gather([cluster.submit(_heading, lines) for lines in files])
    return replace(joined([heading for heading, _ in headings]), guests=None)


def _with_accounts(lines: Lines, aside: Lines) -> Lines:
    return with_accounts(replace(lines, logins=aside.logins))


def _placed(lines: Lines, span: Indices, aside: Lines) -> Lines:
    return with_refunds_itemised(replace(within(lines, span), refunds=aside.refunds)).trimmed()


def _without_overlap(cluster: Cluster, files: list[Any]) -> list[Any]:
    """The steps of `overlap.compare`. Only rows that several files may have come here."""
    submit = cluster.submit
    exports = [submit(export_of, lines) for lines in files]
    clues = overlap.Clues.common(cluster.gather([submit(overlap.Clues.of, e) for e in exports]))
    keys = [submit(overlap.search_keys, export, clues) for export in exports]
    repeats = [
        submit(_repeated, *(submit(_bucket, own, bucket) for own in keys))
        for bucket in range(_KEY_BUCKETS)
    ]
    shared = cluster.share(np.concatenate(cluster.gather(repeats)))
    chosen = [submit(overlap.suspects, export, clues, shared) for export in exports]
    excerpts = [submit(overlap.excerpt, *pair) for pair in zip(exports, chosen, strict=True)]
    verdicts = overlap.judge(cluster.gather(excerpts), clues)
    return [
        submit(_without_superseded, lines, cluster.share(verdict), own)
        for lines, verdict, own in zip(files, verdicts, chosen, strict=True)
    ]


def _bucket(keys: Indices, bucket: int) -> Indices:
    return keys[keys % _KEY_BUCKETS == bucket]


def _repeated(*keys: Indices) -> Indices:
    return overlap.repeated(keys)


def _without_superseded(lines: Lines, verdict: overlap.Verdict, chosen: dict[str, Flags]) -> Lines:
    return without_flagged(lines, overlap.spread(verdict, chosen).superseded, SUPERSEDED)


def _net_of_returns(cluster: Cluster, files: list[Any], meaning: Feedback) -> list[Any]:
    """A return or a dislike may stand in another file than the rows that it cancels."""
    aside = _aside(cluster, files)
    if not (aside.returns or aside.declined):
        return files
    shared = cluster.share(aside)
    suspects = cluster.gather([cluster.submit(_suspects, lines, shared) for lines in files])
    bought = replace(joined(suspects), returns=aside.returns, declined=aside.declined)
    ends = np.cumsum(list(map(len, suspects)))[:-1]
    parts = np.split(np.array(cancelled_in(bought, meaning)), ends, axis=1)
    return [
        cluster.submit(_less, lines, shared, part) for lines, part in zip(files, parts, strict=True)
    ]


def _is_suspect(lines: Lines, aside: Lines) -> Flags:
    events = [side.named_rows() for side in (aside.returns, aside.declined) if side]
    pairs = [pair_keys(own.over(lines.users, lines.items)) for own in events]
    return np.isin(pair_keys(lines.rows), np.concatenate(pairs))


def _suspects(lines: Lines, aside: Lines) -> Lines:
    return lines.only(_is_suspect(lines, aside)).trimmed()


def _less(lines: Lines, aside: Lines, of_suspects: Flags) -> Lines:
    cancelled = np.zeros((2, len(lines)), bool)
    cancelled[:, _is_suspect(lines, aside)] = of_suspects
    return without_cancelled(lines, (cancelled[0], cancelled[1])).trimmed()


def _order_count(lines: Lines) -> int:
    codes = [each.order for each in (lines, lines.returned) if each and each.order is not None]
    return max((int(own.max()) >> ID_BITS for own in codes), default=0) + 1


def _returned_rows(headings: Sequence[Lines], first_orders: list[int]) -> NamedRows | None:
    """With the codes that the other lines of their orders have."""
    parts = [
        replace(own, order=None if own.order is None else own.order + first)
        for heading, first in zip(headings, first_orders, strict=False)
        if (own := heading.returned)
    ]
    return reduce(Lines.with_restored, parts).named_rows() if parts else None


def _joined_rows(*parts: Rows) -> Rows:
    return overlap.with_one_code_per_order(Rows.joined(*parts))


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
