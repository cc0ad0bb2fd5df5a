"""What is bought in one order with the user's items."""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Floats, row_of_entries
from cfgraph.base.compiled import compiled
from cfgraph.data.times import DAY
from cfgraph.graph.cooccurrence.together import OrderTable, together
from cfgraph.ranking.candidates import FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import CLUE, GATE, TILT, BlendTerm, FeatureGroup, Source, Tables
from cfgraph.ranking.links import LINKS, link_sums, spread
from cfgraph.ranking.tasks import CART, DataShape
from cfgraph.ranking.training_data import TrainingData

CONFIDENCE = "same-order confidence"
EVIDENCE_GATE = "log_evidence"
LINK_FEATURES = ("best_confidence", "best_lift", "share_of_lines_linked", "mean_root_confidence")
_FEATURES = (EVIDENCE_GATE, "popularity_by_evidence", "log_lines", *LINK_FEATURES)
_HALF_LIFE = 120.0  # days, of an order's weight
PRIOR_ORDERS = 3.0  # an item in fewer orders than this says little beyond what is popular
_USUAL_LOG_EVIDENCE = 2.0  # about six items or orders, at which the gate does nothing
_TIE_BREAK = 1e-6


class SameOrder(FeatureGroup):
    """With W counting orders, recent and short ones for more, confidence is W_ij / (W_i + 3)."""

    name = "same_order"

    def suits(self, shape: DataShape, task: str) -> bool:
        return shape.is_about_orders(task)

    def tables(self, data: TrainingData) -> Tables:
        links, totals = confidence(data.orders)
        return {
            "links": links,
            "orders": (totals - PRIOR_ORDERS).astype(np.float32),
            "popularity": data.popularity.astype(np.float32),
            "log_popularity": np.log(data.popularity / data.evenly).astype(np.float32),
            "start": (_TIE_BREAK * data.popularity).astype(np.float32),
        }

    def sources(self, tables: Tables, shape: DataShape, task: str) -> dict[str, Source]:
        if task == CART:
            return {CONFIDENCE: Source(40, prior=2.0)}
        # For later orders the built-in learner's links say it all.
        return {CONFIDENCE: Source(50, prior=1.0)} if shape.has_plugin_learner else {}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        return spread(tables["links"], context.starts, tables["start"])

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        starts = context.starts
        evidence = (
            tables["orders"][starts.items] if context.task == CART else starts.weights[:, 0].copy()
        )
        sums = link_sums(tables["links"], starts, pairs)
        found = np.empty((len(_FEATURES), len(pairs.items)), np.float32)
        by_item = tables["popularity"], tables["log_popularity"]
        _describe(starts.indptr, evidence, sums, by_item, pairs.indptr, pairs.items, found)
        return FeatureRows(_FEATURES, found)

    def terms(self, tables: Tables, task: str) -> dict[str, BlendTerm]:
        return {
            EVIDENCE_GATE: BlendTerm(GATE, 1.0 if task == CART else 0.5),
            "popularity_by_evidence": BlendTerm(TILT),
            "log_lines": BlendTerm(CLUE),
        }


def confidence(orders: OrderTable) -> tuple[csr_array, Floats]:
    """items × items, and each item's W + 3."""
    held, times, backed = orders
    weights = np.diff(held.indptr) ** -0.5
    if times is not None:
        weights *= 0.5 ** ((times.max(initial=0) - times) / DAY / _HALF_LIFE)
    totals = weights @ held + PRIOR_ORDERS
    links = together(held, weights, LINKS, np.ones(len(totals)), backed)
    links.data /= totals[row_of_entries(links.indptr)]
    return links, totals


@compiled
def _describe(
    start_ptr: Array,
    evidence: Array,
    sums: Array,
    by_item: tuple[Array, Array],
    indptr: Array,
    items: Array,
    found: Array,
) -> None:
    """Fills in the rows of `_FEATURES`. `evidence` is what each start adds to a user's."""
    popularity, log_popularity = by_item
    for user in range(len(indptr) - 1):
        total = 0.0
        for start in range(start_ptr[user], start_ptr[user + 1]):
            total += evidence[start]
        gate = np.log1p(total) - _USUAL_LOG_EVIDENCE
        lines = max(start_ptr[user + 1] - start_ptr[user], 1)
        log_lines = np.log(lines)
        for pair in range(indptr[user], indptr[user + 1]):
            _, strongest, linked, roots = sums[:, pair]
            found[0, pair] = gate
            found[1, pair] = gate * log_popularity[items[pair]] / 2
            found[2, pair] = log_lines
            found[3, pair] = strongest
            found[4, pair] = strongest / popularity[items[pair]]
            found[5, pair] = linked / lines
            found[6, pair] = roots / lines
