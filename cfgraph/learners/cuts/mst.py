"""Labelling along the maximum spanning tree (Pelckmans and Suykens, section 3.1)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaln, xlog1py, xlogy

from cfgraph.learners.cuts.labels import prior_labels, residuals_of_labels
from cfgraph.plugin import Floats, Forest, GraphView, Indices, Kernel, Learner, State, Task, setting

# The learner itself has no ridge. This one shrinks a cluster's mean as one more rating would.
_RIDGE = 1.0


class MST(Learner):
    """Gives each cluster of nearest neighbours one label, or one shift from the prior.

    For likes, the class has two labellings per cluster. For ratings the prediction is the prior
    plus the cluster's mean residual, so the liked items of a cluster are those whose prior is
    above some level, and the class has one labelling per level.
    """

    name = "mst"
    needs = frozenset(["neighbours"])
    select_by = "bound"

    @dataclass(frozen=True)
    class Settings:
        clusters: int | None = setting(
            None, "Merge along the tree down to this many; none keeps the 1-NN graph's", at_least=1
        )

    def _cluster(self, task: Task) -> Indices:
        return task.graph.from_neighbours(_clusters, self.settings.clusters)

    def complete(self, task: Task, state: State) -> Floats:
        cluster = self._cluster(task)
        count, of_rated = int(cluster.max()) + 1, cluster[task.rated]
        if not task.graph.scale.binary:
            size = np.maximum(np.bincount(of_rated, minlength=count), 1)
            return (np.bincount(of_rated, task.residuals, count) / size)[cluster[task.targets]]
        votes = np.bincount(of_rated, 2.0 * task.graph.scale.likes(task.ratings) - 1, count)
        liked = np.where(votes == 0, prior_labels(task, cluster), votes > 0)
        return residuals_of_labels(task, liked[cluster[task.targets]])

    def refits(self, task: Task, state: State, kept: np.ndarray) -> Floats | None:
        if task.graph.scale.binary:
            return None
        cluster = self._cluster(task)
        totals = np.zeros((int(cluster.max()) + 1, len(kept)))
        sizes = np.zeros(totals.shape)
        np.add.at(totals, cluster[task.rated], np.where(kept, task.residuals, 0.0).T)
        np.add.at(sizes, cluster[task.rated], kept.T.astype(float))
        means = totals / np.maximum(sizes, 1)
        return means.T.take(cluster[task.targets], axis=1)

    def kernel_and_ridge(self, task: Task, state: State) -> tuple[Kernel, float]:
        return _SameCluster(self._cluster(task)), _RIDGE

    def contributions(self, task: Task, state: State) -> Floats | None:
        if task.graph.scale.binary:
            return None
        cluster = self._cluster(task)
        together = cluster[task.targets][:, None] == cluster[task.rated]
        return together * task.residuals / np.maximum(together.sum(axis=1, keepdims=True), 1)

    def _chains(self, task: Task) -> tuple[Indices, Indices, np.ndarray]:
        """X by cluster and falling prior; where each cluster starts; where a label may change."""
        cluster = self._cluster(task)[task.items]
        level = task.graph.prior[task.items] * (not task.graph.scale.binary)
        order = np.lexsort((-level, cluster))
        last = np.append(np.diff(cluster[order]) != 0, True)
        starts = np.flatnonzero(np.append(True, last[:-1]))
        return order, starts, last | np.append(np.diff(level[order]) != 0, True)

    def maximise(self, task: Task, state: State, signs: Floats) -> Floats:
        order, starts, steps = self._chains(task)
        running = np.cumsum(signs[:, order], axis=1)
        before = running[:, starts] - signs[:, order[starts]]
        best = np.maximum.reduceat(np.where(steps, running, -np.inf), starts, axis=1) - before
        return 2 * np.maximum(best, 0).sum(axis=1) - signs.sum(axis=1)

    def expected_maximum(self, task: Task, state: State, probability: float) -> float | None:
        if not task.graph.scale.binary:
            return None
        return component_supremum(np.bincount(self._cluster(task)[task.items]), probability)

    def log_prior(self, task: Task, state: State) -> float:
        """Each cluster keeps the prior's labelling, or else takes any other with equal chance."""
        order, starts, steps = self._chains(task)
        about = task.about(task.items[order])
        prior, likes = task.graph.prior[about.targets], task.graph.scale.likes
        before = likes(prior + self.complete(about.keeping(slice(0)), state))
        after = likes(prior + self.complete(about, state))
        changed = np.logical_or.reduceat(before != after, starts)
        others = np.add.reduceat(steps.astype(int), starts)
        chance = min(0.5, max(len(task.rated), 1) / (3 * len(starts)))
        return float(np.where(changed, np.log(chance / others), np.log1p(-chance)).sum())

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        return {"clusters": (1, 2, 4, 8, 16, 32, 128, None)}


class _SameCluster(Kernel):
    """1 for two items of one cluster, and otherwise 0."""

    def __init__(self, cluster: Indices) -> None:
        self._cluster = cluster

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return (self._cluster[rows][:, None] == self._cluster[columns]).astype(float)

    def diagonal(self, items: Indices) -> Floats:
        return np.ones(len(items))

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        sums = np.bincount(self._cluster[rows], weights, len(self._cluster))
        return sums[self._cluster[targets]].astype(float)


def _clusters(neighbours: csr_array, count: int | None) -> Indices:
    return Forest.of(neighbours).clusters(count)


def component_supremum(sizes: Indices, probability: float) -> float:
    """E sup σᵀq, exactly, where q has one free label per component: Σ E|sum of its signs|."""
    total = 0.0
    for size, count in zip(*np.unique(sizes[sizes > 0], return_counts=True), strict=True):
        k = np.arange(1, size + 1)  # how many of the signs are not zero
        chance = xlogy(k, 2 * probability) + xlog1py(size - k, -2 * probability)
        chance -= np.log(size + 1) + betaln(k + 1, size - k + 1)
        # A fair walk of k steps ends at a mean distance of 2 / B(⌈k/2⌉, ½).
        total += count * 2 * np.exp(chance - betaln((k + 1) // 2, 0.5)).sum()
    return float(total)
