"""Which items are bought in the same order."""

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from cfgraph.base.arrays import compact
from cfgraph.data.orders import order_numbers
from cfgraph.data.ratings import Ratings
from cfgraph.graph.rows import LONGEST_ORDER, guest_shards

_USUAL_ORDER = 20  # lines; a longer order counts for less
_SHRINKAGE = 5.0  # orders, so that one chance meeting of two rare items is no perfect match


def orders_by_items(ratings: Ratings, least: float = -np.inf) -> csr_array:
    """Ones, for the users' orders and then the guests'. Values below `least` are left out."""
    rows = ratings.rows()
    order = np.unique(
        (rows.user.astype(np.int64) << 32) + order_numbers(rows).astype(int), return_inverse=True
    )[1]
    shape = int(order.max(initial=0)) + 1, len(ratings.items)
    own = csr_array(((rows.value >= least) * 1.0, (order, rows.item)), shape)
    guests = [each.matrix >= max(least, 1e-12) for each in guest_shards(ratings, LONGEST_ORDER)]
    return compact(vstack([own > 0, *guests], format="csr"), np.float32)


def order_features(ratings: Ratings) -> tuple[csr_array, csr_array]:
    """F transposed and F, where FᵀF is the shrunken cosine of two items' orders."""
    held = orders_by_items(ratings, ratings.meaning.taken_from)
    weights = np.minimum(_USUAL_ORDER / np.maximum(np.diff(held.indptr), 1), 1)
    features = diags_array(weights**0.5) @ held @ diags_array((weights @ held + _SHRINKAGE) ** -0.5)
    return compact(features.T), compact(features)
