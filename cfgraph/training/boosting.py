"""Training boosted trees with scikit-learn, and turning them into arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.threads import parallel
from cfgraph.ranking.trees import LEAVES, Trees

_BINS = 127
_PLAIN_TREES = 40


class Examples(NamedTuple):
    features: Floats  # features × examples
    labels: Flags
    weights: Floats
    is_own: Flags  # the user had the item already

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(*map(np.hstack, zip(*parts, strict=True)))

    def of_kind(self, own: bool) -> "Examples":
        return Examples(*(column.compress(self.is_own == own, axis=-1) for column in self))


def boost(
    sets: Sequence[Examples], count: int, seed: int, plain: Indices | None = None
) -> list[Trees]:
    """Trees for each set of examples, trained side by side.

    Then, for the first set, a few that read only the `plain` features and rise with the first.
    """

    def train(at: int) -> Trees:
        is_plain = at == len(sets)
        features, labels, weights, _ = sets[0 if is_plain else at]
        useful = np.flatnonzero(np.ptp(features, axis=1) > 0)
        useful = np.union1d(0, np.intersect1d(useful, np.asarray(plain)) if is_plain else useful)
        bins, edges = binned([features[row] for row in useful])
        most = _PLAIN_TREES if is_plain else count
        trees = as_arrays(
            trained_classifier(bins, labels, weights, most, seed + at, is_plain), edges
        )
        return trees._replace(features=useful.astype(np.int32)[trees.features])

    return list(parallel(train, range(len(sets) + (plain is not None))))


def binned(features: Floats | Sequence[Floats]) -> tuple[Array, list[Floats]]:
    """examples × features, and each bin's largest value.

    scikit-learn's own binning of weighted examples would take longer than the trees do.
    """
    levels, step = np.arange(1, _BINS) / _BINS, max(len(features[0]) // 50_000, 1)
    edges = [np.unique(np.quantile(row[::step], levels, method="lower")) for row in features]
    bins = [own.searchsorted(row) for own, row in zip(edges, features, strict=True)]
    return np.array(bins, np.uint8).T, edges


def trained_classifier(
    bins: Array, labels: Flags, weights: Floats, count: int, seed: int = 0, rises: bool = False
) -> Any:
    """Few positive examples get small trees, and few."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    positives = int(labels.sum())
    trees = int(np.clip(positives // 80, 30, count))
    classifier = HistGradientBoostingClassifier(
        learning_rate=0.08 * max(150 / trees, 1) ** 0.5,
        max_iter=trees,
        max_leaf_nodes=int(np.clip(positives // 400, 4, LEAVES)),
        min_samples_leaf=100,
        l2_regularization=30.0,
        max_features=1.0 if rises else 0.3,
        monotonic_cst=[1] + [0] * (bins.shape[1] - 1) if rises else None,
        max_bins=_BINS,
        early_stopping=False,
        random_state=seed % 2**32,
    )
    # On a busy machine, OpenMP's threads wait for each other and take ten times as long as one.
    with threadpool_limits(1, "openmp"):
        return classifier.fit(bins, labels, sample_weight=weights)


def as_arrays(classifier: Any, edges: list[Floats]) -> Trees:
    every = [predictor.nodes for (predictor,) in classifier._predictors]
    shape = len(every), max(max(len(nodes) for nodes in every) // 2, 1)
    trees = Trees(
        features=np.zeros(shape, np.int32),
        thresholds=np.full(shape, np.inf, np.float32),
        survivors=np.full(shape, 0xFFFFFFFF, np.uint32),
        leaves=np.zeros((len(every), LEAVES), np.float32),
        baseline=float(np.ravel(classifier._baseline_prediction)[0]),
    )
    for row, nodes in enumerate(every):
        _copy(nodes, 0, 0, trees, row)
    for at in zip(*np.nonzero(trees.thresholds < np.inf), strict=True):
        trees.thresholds[at] = edges[trees.features[at]][int(trees.thresholds[at])]
    return trees


def _copy(nodes: Any, at: int, first: int, trees: Trees, row: int) -> int:
    """The subtree whose leaves start at `first`. Returns where the next one's start."""
    node = nodes[at]
    if node["is_leaf"]:
        trees.leaves[row, first] = node["value"]
        return first + 1
    middle = _copy(nodes, node["left"], first, trees, row)
    trees.features[row, middle - 1] = node["feature_idx"]
    trees.thresholds[row, middle - 1] = node["num_threshold"]  # between two bins
    trees.survivors[row, middle - 1] = 0xFFFFFFFF ^ ((1 << middle) - (1 << first))
    return _copy(nodes, node["right"], middle, trees, row)
