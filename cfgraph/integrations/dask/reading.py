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
        rows = ratings.rows()
        ranges = user_ranges(len(ratings.users), len(ratings))
        spans = ((first <= rows.user) & (rows.user < last) for first, last in ranges)
        return cls(cluster, ratings, [cluster.share(rows.take(span)) for span in spans], ranges)

    def with_listed_items(self, table: ItemTable) -> "DistributedRatings":
        items, own, _ = self.outline.items.union(table.items)
        users = self.outline.users
        outline = self.outline.renumbered(users, np.arange(len(users)), items, own)
        rows = self.cluster.map(
            lambda rows, new: rows._replace(item=new[rows.item]), self.rows, self.cluster.share(own)
        )
        return replace(self, outline=outline, rows=rows)

    def matrices(self) -> list[Any]:
        size = len(self.outline.items)
        own = [
            self.cluster.submit(_shard, rows, *users, size, self.outline.meaning.adds_up)
            for rows, users in zip(self.rows, self.ranges, strict=True)
        ]
        return own + list(map(self.cluster.share, guest_shards(self.outline)))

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
        parts = self.cluster.collect(lambda rows, own: rows.take(own[rows.user]), self.rows, chosen)
        return Rows.joined(*parts)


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
    files = cluster.map(lambda lines, kind: conform(lines, kind).trimmed(), files, outline.meaning)
    if len(files) > 1 and not outline.is_explicit:
        if any("users" in probe.facts for probe in probes):
            lasts = np.cumsum([0, *cluster.collect(Lines.last_number, files)])
            files = [submit(Lines.counted_after, f, int(lasts[at])) for at, f in enumerate(files)]
        files = _without_overlap(cluster, files)
    unsettled = files
    counts = sum(cluster.collect(count_statuses, files), Counter[int]())
    outline = outline.with_meaning(lends=are_loans(counts, options.status_column))
    files = _net_of_returns(cluster, _place(cluster, files, outline.meaning), outline.meaning)
    headings = cluster.collect(_heading, files)
    sizes = cluster.collect(len, files)
    users, user_maps = _united([heading.users for heading in headings])
    aside = joined(headings)
    guests = aside.guests.trimmed() if aside.guests else None
    items, item_maps = _united([each.items for each in (*headings, *([guests] if guests else []))])
    ranges = user_ranges(len(users), sum(sizes))
    first_orders = (np.cumsum([0, *cluster.collect(_order_count, files)]) << ID_BITS).tolist()
    cut = [
        submit(_by_user, files[at], user_maps[at], item_maps[at], ranges, first_orders[at])
        for at, size in enumerate(sizes)
        if size
    ]
    shards = [submit(_join, *cluster.map(operator.getitem, cut, at)) for at in range(len(ranges))]
    aside.events = sum((heading.events for heading in headings), Counter[str]())
    filled = [heading for heading, size in zip(headings, sizes, strict=True) if size]
    dates = sum((Counter({k: h.facts.get(k, 0) for k in DATE_FACTS}) for h in headings), Counter())
    aside.facts = (filled or headings)[0].facts | dates
    report_skipped(replace(aside, source=", ".join(paths[:3])))
    set_aside = rows_aside(aside)
    set_aside["returned"] = _returned_rows(headings, first_orders)
    deciding = replace(joined(cluster.collect(deciding_lines, files)), guests=guests)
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
    files = [started[at][1] for at in range(len(paths))]
    return cluster.map(lambda read, last: under_plan(read[0], last), files, plan), plan


def _read(path: str, options: ReadOptions, plan: Plan) -> tuple[Lines, Plan]:
    lines, plan = read_part(path, options, plan)
    if options.scale is not None and lines.value is not None and not lines.is_quantity:
        require_on_scale(lines, Scale(*options.scale, declared=True))
    return replace(lines.detached(), where=partial(_name, path)), plan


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


def _place(cluster: Cluster, files: list[Any], meaning: Feedback) -> list[Any]:
    """The first steps of `settle`, each with what it must know of the other files."""
    files = cluster.map(without_sent_back, files, meaning.lends)
    logins = cluster.share(_aside(cluster, files).logins)
    files = cluster.map(lambda own, every: with_accounts(replace(own, logins=every)), files, logins)
    period = plausible_period(np.concatenate(cluster.collect(visits_in, files)))
    span = np.concatenate(cluster.collect(span_in, files, period))

    def itemise(lines: Lines, refunds: Lines | None) -> Lines:
        return with_refunds_itemised(replace(within(lines, span), refunds=refunds)).trimmed()

    return cluster.map(itemise, files, cluster.share(_aside(cluster, files).refunds))


def _aside(cluster: Cluster, files: list[Any]) -> Lines:
    """No sale, but what all the files have beside them."""
    return replace(joined(cluster.collect(_heading, files)), guests=None)


def _without_overlap(cluster: Cluster, files: list[Any]) -> list[Any]:
    """The steps of `overlap.compare`. Only rows that several files may have come here."""
    submit = cluster.submit
    exports = cluster.map(export_of, files)
    clues = overlap.Clues.common(cluster.collect(overlap.Clues.of, exports))
    keys = cluster.map(overlap.search_keys, exports, clues)
    buckets = (
        cluster.map(lambda own, at: own[own % _KEY_BUCKETS == at], keys, bucket)
        for bucket in range(_KEY_BUCKETS)
    )
    repeats = cluster.collect(overlap.repeated, list(buckets))
    chosen = cluster.map(overlap.suspects, exports, clues, cluster.share(np.concatenate(repeats)))
    excerpts = [submit(overlap.excerpt, *pair) for pair in zip(exports, chosen, strict=True)]
    verdicts = overlap.judge(cluster.gather(excerpts), clues)
    return [
        submit(_without_superseded, lines, cluster.share(verdict), own)
        for lines, verdict, own in zip(files, verdicts, chosen, strict=True)
    ]


def _without_superseded(lines: Lines, verdict: overlap.Verdict, chosen: dict[str, Flags]) -> Lines:
    return without_flagged(lines, overlap.spread(verdict, chosen).superseded, SUPERSEDED)


def _net_of_returns(cluster: Cluster, files: list[Any], meaning: Feedback) -> list[Any]:
    """A return or a dislike may stand in another file than the rows that it cancels."""
    aside = _aside(cluster, files)
    if not (aside.returns or aside.declined):
        return files
    shared = cluster.share(aside)
    suspects = cluster.collect(
        lambda lines, every: lines.only(_is_suspect(lines, every)).trimmed(), files, shared
    )
    bought = replace(joined(suspects), returns=aside.returns, declined=aside.declined)
    ends = np.cumsum(list(map(len, suspects)))[:-1]
    parts = np.split(np.array(cancelled_in(bought, meaning)), ends, axis=1)
    return [cluster.submit(_less, *own, shared) for own in zip(files, parts, strict=True)]


def _is_suspect(lines: Lines, aside: Lines) -> Flags:
    events = [side.named_rows() for side in (aside.returns, aside.declined) if side]
    pairs = [pair_keys(own.over(lines.users, lines.items)) for own in events]
    return np.isin(pair_keys(lines.rows), np.concatenate(pairs))


def _less(lines: Lines, of_suspects: Flags, aside: Lines) -> Lines:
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


def _join(*parts: Rows) -> Rows:
    return overlap.with_one_code_per_order(Rows.joined(*parts))


def _heading(lines: Lines) -> Lines:
    return lines.without(np.ones(len(lines), bool), None)


def _united(vocabularies: list[Vocabulary]) -> tuple[Vocabulary, list[Indices]]:
    kinds = {each.kind for each in vocabularies if len(each)}
    texts = pa.array(np.concatenate([each.texts for each in vocabularies]), pa.string())
    united, codes = Vocabulary.of(texts, kinds.pop() if len(kinds) == 1 else "text")
    return united, np.split(codes, np.cumsum(list(map(len, vocabularies)))[:-1])


def _by_user(
    lines: Lines, user: Indices, item: Indices, ranges: list[tuple[int, int]], first_order: int
) -> list[Rows]:
    values = np.ones(len(lines)) if lines.value is None else lines.value
    orders = None if lines.order is None else lines.order + np.int64(first_order)
    rows = Rows(user[lines.user], item[lines.item], values, lines.time, orders)
    shard = np.searchsorted([last for _, last in ranges], rows.user, side="right")
    order = np.argsort(shard, kind="stable")
    cuts = np.searchsorted(shard[order], range(1, len(ranges)))
    return [rows.take(part) for part in np.split(order, cuts)]


def _shard(rows: Rows, first: int, last: int, size: int, add: int) -> Shard:
    return Shard(*gather(rows._replace(user=rows.user - first), (last - first, size), add))
