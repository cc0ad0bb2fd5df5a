"""What tends to follow the user's latest items: the directed graph, and its features."""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, compact, row_of_entries
from cfgraph.base.ragged import filter_entries
from cfgraph.data.histories import Histories
from cfgraph.data.orders.numbering import Orders
from cfgraph.graph.cooccurrence.directed import DirectedGraph
from cfgraph.graph.cooccurrence.products import NOT_ITEMS, strongest_products
from cfgraph.ranking.candidates import FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import FeatureGroup, Source, Tables
from cfgraph.ranking.links import Starts, add_links, link_sums, spread
from cfgraph.ranking.tasks import LATER, DataShape
from cfgraph.ranking.training_data import TrainingData

FILTER = "sequence filter"
FOLLOWERS = "usual next items"
NEARBY = "nearby in sequences"

_PLACES = 50  # of a history, from its end, that count
_TILT = 0.2  # the filter discounts an item by this power of its count
_TREND = 0.3  # and favours it by this power of its trend
_HOP_FROM = 20  # the best items of the first hop, from which a second one starts
_SECOND_HOP = 0.3  # its weight
_POPULAR = 0.02  # popularity's weight, beside a best score of 1
_TIE_BREAK = 1e-9
_STARTS = ("last", "previous", "recent", "all")


class Sequence(FeatureGroup):
    name = "sequence"

    def suits(self, shape: DataShape, task: str) -> bool:
        return shape.is_sequential and not shape.is_about_orders(task)

    def tables(self, data: TrainingData) -> Tables | None:
        graph = DirectedGraph.of(data.ratings, data.graph.config)
        counts = np.maximum(graph.counts, 5)
        trend = np.maximum(graph.trend_by_log, graph.trend_by_user)
        tables = graph._asdict()
        tables["scale"] = counts**-_TILT * trend**_TREND
        tables["popular"] = graph.counts / graph.counts.max()
        return {
            name: table.astype(np.float32) if isinstance(table, np.ndarray) else table
            for name, table in tables.items()
        }

    def sources(self, tables: Tables, shape: DataShape, task: str) -> dict[str, Source]:
        if task == LATER:
            return {FILTER: Source(30)}
        return {FILTER: Source(80), NEARBY: Source(40), FOLLOWERS: Source(15)}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        latest, places = _latest(context.orders)
        start = _TIE_BREAK * tables["popular"]
        if name == FOLLOWERS:
            return spread(tables["next"], Starts.weighted(latest, places == 1), start)
        if name == NEARBY:
            return _dots(_profiles(tables["basis"], latest, 1 / places), tables["basis"])
        scores = spread(tables["both_ways"], Starts.weighted(latest, 1 / places), start)
        add_links(tables["both_ways"], _first_hop(tables, latest, places), scores)
        scores *= tables["scale"]
        scores /= np.maximum(scores.max(axis=1, keepdims=True), 1e-6)
        scores += _POPULAR * tables["popular"]
        if tables["repeat_share"] > 0.02:
            np.add.at(scores, (row_of_entries(latest.indptr), latest.items), 2 * places**-0.5)
        return scores

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        latest, places = _latest(context.orders)
        weights = [places == 1, places == 2, 1 / places, np.ones(len(places))]
        starts = Starts.weighted(latest, *weights)
        found: dict[str, Floats] = {}
        for links in ("next", "forward", "backward", "both_ways"):
            rows = link_sums(tables[links], starts, pairs)
            found |= {f"{links}_from_{name}": rows[at] for at, name in enumerate(_STARTS)}
            found[f"{links}_count"] = rows[len(_STARTS) + 1]
        hop = link_sums(tables["both_ways"], _first_hop(tables, latest, places), pairs)
        found["second_hop"] = hop[0]
        found["second_hop_count"] = hop[2]
        basis = tables["basis"]
        candidates = basis[pairs.items]
        for name, weighting in zip(_STARTS, weights, strict=True):
            profiles = _profiles(basis, latest, weighting)
            found[f"cosine_with_{name}"] = np.einsum("ij,ij->i", candidates, profiles[pairs.users])
        for name in ("trend_by_log", "trend_by_user", "usual_place"):
            found[name] = tables[name][pairs.items]
        last_items = np.append(0, latest.items)[latest.indptr[1:]]
        found["buyers_of_last_item"] = tables["popular"][last_items][pairs.users]
        entries = context.pair_up(latest.indptr, latest.items)[0].entries
        since = np.zeros(len(context.entry_users) + 1)
        since[entries] = places  # of repeated entries, the last is kept
        asked = pairs.entries
        found["own_places_since"] = since[asked]
        found["own_recent_rows"] = np.bincount(entries, 1 / places, len(since))[asked].astype(float)
        found["user_rows"] = context.orders.lengths[pairs.users].astype(float)
        return FeatureRows.stack(found)


def _latest(orders: Orders) -> tuple[Histories, Floats]:
    """Each user's last rows, and each row's place from the end, which starts at 1."""
    places = np.repeat(orders.indptr[1:], orders.lengths) - np.arange(len(orders.items))
    kept = places <= _PLACES
    return filter_entries(Histories(*orders[:3], None), kept), places[kept] * 1.0


def _first_hop(tables: Tables, latest: Histories, places: Floats) -> Starts:
    """Each user's best items after one step, from which the second one starts."""
    links = tables["both_ways"]
    shape = latest.size, links.shape[0]
    rows = compact(csr_array((1 / places, latest.items, latest.indptr), shape), np.float32)
    best = strongest_products(rows, links, _HOP_FROM, np.ones(shape[1]), NOT_ITEMS)
    users = row_of_entries(best.indptr)
    shares = best.data / np.bincount(users, best.data)[users]
    return Starts.weighted(Histories(best.indptr, best.indices, shares, None), _SECOND_HOP * shares)


def _profiles(basis: Floats, latest: Histories, weights: Floats) -> Floats:
    """users × rank, of unit length."""
    shape = latest.size, len(basis)
    rows = csr_array((weights.astype(np.float32), latest.items, latest.indptr), shape)
    profiles = rows @ basis
    return profiles / np.maximum(np.linalg.norm(profiles, axis=1, keepdims=True), 1e-9)


def _dots(profiles: Floats, basis: Floats) -> Floats:
    """Rounded, because a matrix product's last bits depend on the other users of a batch."""
    return np.round(profiles @ basis.T, 3)
