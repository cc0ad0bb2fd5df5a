"""The simple rules for what else goes into a cart."""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, row_of_entries
from cfgraph.data.histories import Histories
from cfgraph.data.times import DAY
from cfgraph.graph.cooccurrence.together import together
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import Columns, FeatureGroup, Material, Pairs, Tables
from cfgraph.ranking.links import LINKS, Sources, link_sums, spread
from cfgraph.ranking.tasks import CART

FILTER = "cart filter"
CONFIDENCE = "same-order confidence"
COSINE = "same-order cosine"
_HALF_LIFE = 90.0  # days, of an order's weight
_PRIOR_ORDERS = 3.0  # an item in fewer orders than this says little beyond what is popular
_TIE_BREAK = 1e-9


class Cart(FeatureGroup):
    """With C counting orders, and W counting recent and short ones for more:

    confidence is C_ij / C_i, the cosine is C_ij / √(C_i C_j), and the filter is
    (W_ij + 3 prior_j) / (W_i + 3). Each is summed over the cart's items i.
    """

    name = "cart"
    questions = (CART,)

    def tables(self, material: Material) -> Tables:
        held, times, backed = material.orders
        lines = np.diff(held.indptr)
        orders = np.maximum(held.sum(axis=0), 1)
        even = np.ones(len(orders))
        ages = np.zeros(len(lines)) if times is None else (times.max(initial=0) - times) / DAY
        weights = 0.5 ** (ages / _HALF_LIFE) / np.sqrt(lines)
        recent = 0.5 ** (3 * ages / _HALF_LIFE) / np.sqrt(lines)
        totals = weights @ held + _PRIOR_ORDERS

        smoothed = together(held, weights, LINKS, even, backed)
        smoothed.data /= totals[row_of_entries(smoothed.indptr)]
        confidence = together(held, np.ones(len(lines)), LINKS, even, backed)
        confidence.data /= orders[row_of_entries(confidence.indptr)]
        cosine = together(held, np.ones(len(lines)), LINKS, orders**-0.5, backed)
        cosine.data /= np.sqrt(orders[row_of_entries(cosine.indptr)] * orders[cosine.indices])
        return {
            FILTER: smoothed,
            CONFIDENCE: confidence,
            COSINE: cosine,
            "prior": (recent @ held / max(recent.sum(), 1e-30)).astype(np.float32),
            "prior_weight": (_PRIOR_ORDERS / totals).astype(np.float32),
        }

    def scorers(self, tables: Tables, question: str) -> dict[str, int]:
        return {FILTER: 50, CONFIDENCE: 15, COSINE: 30}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        scores = spread(tables[name], Sources.of(context.visit), _TIE_BREAK * tables["prior"])
        if name == FILTER:
            scores += np.outer(self._doubt(tables, context), tables["prior"])
        return scores

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        sources = Sources.of(context.visit)
        lines = np.maximum(context.visit.lengths, 1)[pairs.users]
        prior = tables["prior"][pairs.items]
        confidence, best_confidence, linked, _ = link_sums(tables[FILTER], sources, pairs)
        cosine, best_cosine, close, _ = link_sums(tables[COSINE], sources, pairs)
        return {
            "cart_lines": lines,
            "cart_rarity": self._doubt(tables, context)[pairs.users] / lines,
            "cart_lines_linked": linked / lines,
            "cart_mean_confidence": confidence / lines,
            "cart_best_confidence": best_confidence,
            "cart_best_lift": best_confidence / np.maximum(prior, 1e-9),
            "cart_mean_cosine": cosine / lines,
            "cart_best_cosine": best_cosine,
            "cart_other_cosines": cosine - best_cosine,
            "cart_lines_close": close,
            "share_of_orders": prior,
            "cart_coherence": _coherence(tables[COSINE], context.visit)[pairs.users],
            "cart_novelty": _novelty(context)[pairs.users],
        }

    def _doubt(self, tables: Tables, context: Context) -> Floats:
        """How much weight each cart gives to the prior."""
        visit = context.visit
        weights = tables["prior_weight"][visit.items]
        return np.bincount(row_of_entries(visit.indptr), weights, visit.size).astype(np.float32)


def _coherence(cosine: csr_array, visit: Histories) -> Floats:
    """The mean cosine between two items of each cart: whether it is on one theme."""
    carts = row_of_entries(visit.indptr)
    own = Pairs(visit.indptr.astype(np.int32), visit.items.astype(np.int32), carts)
    totals = np.bincount(carts, link_sums(cosine, Sources.of(visit), own)[0], visit.size)
    return totals / np.maximum(visit.lengths * (visit.lengths - 1), 1)


def _novelty(context: Context) -> Floats:
    """The share of each cart that its customer has not had before."""
    visit = context.visit
    carts = row_of_entries(visit.indptr)
    orders = np.append(context.per_entry(), 0)[context.entry_of(carts, visit.items)]
    return np.bincount(carts, orders <= 1, visit.size) / np.maximum(visit.lengths, 1)
