"""What is bought in one order with the user's items."""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, row_of_entries
from cfgraph.data.times import DAY
from cfgraph.graph.cooccurrence.together import OrderTable, together
from cfgraph.ranking.candidates import Columns, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import CLUE, GATE, TILT, FeatureGroup, Source, Tables, Term
from cfgraph.ranking.links import LINKS, link_sums, spread
from cfgraph.ranking.tasks import CART, DataShape
from cfgraph.ranking.training_data import TrainingData

CONFIDENCE = "same-order confidence"
EVIDENCE_GATE = "log_evidence"
LINK_FEATURES = ("best_confidence", "best_lift", "share_of_lines_linked", "mean_root_confidence")
_HALF_LIFE = 120.0  # days, of an order's weight
_POPULAR_DISCOUNT = 0.25  # in choosing the links to keep, or all would lead to best-sellers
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
        return {CONFIDENCE: Source(40, prior=2.0) if task == CART else Source(50, prior=1.0)}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        return spread(tables["links"], context.starts, tables["start"])

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        starts = context.starts
        evidence = starts.weights[:, 0]
        if context.task == CART:
            evidence = tables["orders"][starts.items]
        totals = np.bincount(row_of_entries(starts.indptr), evidence, context.users.size)
        gate = (np.log1p(totals) - _USUAL_LOG_EVIDENCE)[pairs.users]
        lines = np.maximum(context.visit.lengths, 1)[pairs.users]
        _, strongest, linked, roots = link_sums(tables["links"], starts, pairs)
        lift = strongest / tables["popularity"][pairs.items]
        of_links = strongest, lift, linked / lines, roots / lines
        return dict(zip(LINK_FEATURES, of_links, strict=True)) | {
            EVIDENCE_GATE: gate,
            "popularity_by_evidence": gate * tables["log_popularity"][pairs.items] / 2,
            "log_lines": np.log(lines),
        }

    def terms(self, tables: Tables, task: str) -> dict[str, Term]:
        return {
            EVIDENCE_GATE: Term(GATE, 1.0 if task == CART else 0.5),
            "popularity_by_evidence": Term(TILT),
            "log_lines": Term(CLUE),
        }


def confidence(orders: OrderTable) -> tuple[csr_array, Floats]:
    """items × items, and each item's W + 3."""
    held, times, backed = orders
    weights = np.diff(held.indptr) ** -0.5
    if times is not None:
        weights *= 0.5 ** ((times.max(initial=0) - times) / DAY / _HALF_LIFE)
    totals = weights @ held + PRIOR_ORDERS
    links = together(held, weights, LINKS, totals**-_POPULAR_DISCOUNT, backed)
    links.data /= totals[row_of_entries(links.indptr)]
    return links, totals
