"""Ranking metrics, one value per list, from which places hold a relevant item."""

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices


def recall(hits: Flags, relevant: Indices) -> Floats:
    return hits.sum(axis=1) / relevant


def ndcg(hits: Flags, relevant: Indices) -> Floats:
    discount = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return hits @ discount / np.cumsum(discount)[np.minimum(relevant, hits.shape[1]) - 1]


def average_precision(hits: Flags, relevant: Indices) -> Floats:
    precision = np.cumsum(hits, axis=1) / np.arange(1, hits.shape[1] + 1)
    return (precision * hits).sum(axis=1) / np.minimum(relevant, hits.shape[1])


def clustered_mean(
    values: Floats, users: Indices, weights: Floats | None = None
) -> tuple[float, float]:
    """The mean, and its standard error with users as the independent units."""
    weights = np.ones(len(values)) if weights is None else weights
    mean = float(values @ weights / weights.sum())
    totals = np.bincount(np.unique(users, return_inverse=True)[1], weights * (values - mean))
    variance = totals @ totals / weights.sum() ** 2 * len(totals) / max(len(totals) - 1, 1)
    return mean, float(variance) ** 0.5
