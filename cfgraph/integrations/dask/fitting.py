"""Fitting on distributed ratings. The graph comes from all of them, settings from a sample."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from cfgraph.base.arrays import Floats, compact, slices
from cfgraph.base.memory import require_memory
from cfgraph.base.notices import progress
from cfgraph.data.orders.availability import DailySales, stopped_items
from cfgraph.data.ratings import Ratings
from cfgraph.graph.building import build_graph
from cfgraph.graph.cooccurrence.products import strongest_products
from cfgraph.graph.rows import Shard, ShardSet, TrainingRows, guest_shards
from cfgraph.integrations.dask.cluster import Cluster
from cfgraph.integrations.dask.reading import DistributedRatings
from cfgraph.learners.predict.leave_out import in_sample
from cfgraph.model.fit.fit import fit_graph, note_plugins
from cfgraph.model.fit.job import FitJob
from cfgraph.model.fit.supplied import with_content
from cfgraph.model.model import Implicit, Model

_FAN_IN = 8
_BLOCK_CELLS = 20_000_000
_BLOCKS_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class ClusterShardSet(ShardSet):
    """Its shards stay on the workers. Only sums over them reach the client."""

    cluster: Cluster
    shards: list[Any]

    def _each(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        call = self.cluster.share(lambda shard: work(shard, *arguments))
        return [self.cluster.submit(operator.call, call, shard) for shard in self.shards]

    def _combined(self, parts: list[Any], combine: Any) -> Any:
        while len(parts) > 1:
            groups = slices(len(parts), _FAN_IN)
            parts = [self.cluster.submit(reduce, combine, parts[group]) for group in groups]
        return parts[0]

    def map(self, transform: Callable[..., Any], *arguments: Any) -> ShardSet:
        return ClusterShardSet(self.cluster, self._each(transform, *arguments))

    def total(
        self, measure: Callable[..., Any], *arguments: Any, combine: Any = operator.add
    ) -> Any:
        # Never in place: a task may run again on the same inputs.
        combine = operator.add if combine is operator.iadd else combine
        return self.cluster.gather(self._combined(self._each(measure, *arguments), combine))

    def strongest(self, count: int, scale: Floats) -> csr_array:
        """Top lists do not add across shards, so each block of items is summed whole first."""
        spans = list(slices(len(scale), _BLOCK_CELLS // len(scale)))
        shared = self.cluster.share(scale)
        blocks = []
        waves = list(slices(len(spans), _BLOCKS_AT_ONCE))
        for wave in progress(waves, "Finding neighbours", len(waves)):
            tops = []
            for span in spans[wave]:
                total = self._combined(self._each(_products, span), operator.add)
                tops.append(self.cluster.submit(_cut, total, count, shared, span.start))
            blocks += self.cluster.gather(tops)
        return vstack(blocks, format="csr")


def _products(matrix: csr_array, span: slice) -> csr_array:
    matrix = matrix.astype(np.float32).astype(np.float64)
    return matrix[:, span].T.tocsr() @ matrix


def _cut(total: csr_array, count: int, scale: Floats, first: int) -> csr_array:
    rows = compact(eye_array(total.shape[0]), np.float32)
    return strongest_products(rows, compact(total), count, scale, first)


@dataclass(frozen=True, eq=False)
class DistributedModel:
    """`model.ratings` holds only the sampled users' rows, unless the sample is everyone."""

    model: Model
    ratings: DistributedRatings

    @classmethod
    def fit(cls, ratings: DistributedRatings, job: FitJob) -> "DistributedModel":
        if ratings.outline.table is not None:
            ratings = ratings.with_listed_items(ratings.outline.table)
        shards = ClusterShardSet(ratings.cluster, ratings.matrices())
        outline = ratings.outline
        described = with_content(job.config.graph, outline, shards)
        job = replace(job, config=replace(job.config, graph=described))
        if outline.is_explicit and not outline.scale.declared:
            lowest, highest = shards.total(_extremes, combine=np.maximum)
            scale = replace(outline.scale, low=-float(lowest), high=float(highest))
            outline = outline.with_meaning(scale=scale)
        pairs = shards.total(_entries) - sum(map(_entries, guest_shards(outline)))
        sampled = in_sample(outline.users.texts, pairs, job.config.graph.seed)
        at_hand = outline.with_rows(ratings.collect(sampled))
        # Where all rows are here anyway, they are summed in one machine's order, to the last bit.
        rows = TrainingRows.of(at_hand) if sampled.all() else TrainingRows(at_hand, shards, False)
        model = fit_graph(build_graph(rows, job.config.graph), job)
        note_plugins(model)
        if isinstance(model.learned, Implicit) and at_hand.times is not None and not rows.is_whole:
            # A sample of the users cannot tell which items have stopped selling.
            sales = ratings.cluster.collect(DailySales.of, ratings.rows)
            stopped = np.flatnonzero(stopped_items(at_hand, sales))
            model = replace(model, learned=replace(model.learned, stopped=stopped))
        return cls(model, ratings)

    @classmethod
    def of(cls, cluster: Cluster, model: Model) -> "DistributedModel":
        """A saved model: its users' rows go to the workers, apart from the rest of it."""
        ratings = model.ratings
        sampled = in_sample(ratings.users.texts, len(ratings), model.config.graph.seed)
        if not sampled.all() and len(model.graph.rows.ratings) == len(ratings):
            model = _holding(model, ratings.without_users(~sampled), is_whole=False)
        return cls(model, DistributedRatings.of(cluster, ratings))

    def gathered(self) -> Model:
        """An ordinary model, with every user's ratings."""
        model = self.model
        if model.graph.rows.is_whole:
            return model.with_users(replace(model.ratings, ledger=self.ratings.ledger()))
        remedy = "Run recommend, complete or certify on the ratings with --scheduler instead."
        require_memory(80 * model.graph.moments.overall[0], "A model file of all ratings", remedy)
        rows = self.ratings.collect(np.ones(len(model.users), bool))
        ratings = replace(model.ratings.with_rows(rows), ledger=self.ratings.ledger())
        return _holding(model, ratings, is_whole=True)


def _holding(model: Model, ratings: Ratings, is_whole: bool) -> Model:
    """The same model with more or fewer of its rows at hand."""
    graph = replace(model.graph, source=TrainingRows.of(ratings, is_whole))
    learned = model.learned.with_trained(replace(model.learned.trained, graph=graph))
    return replace(model.with_users(ratings), learned=learned)


def _entries(shard: Shard) -> int:
    return int(shard.matrix.nnz)


def _extremes(shard: Shard) -> Floats:
    return np.array([(sign * shard.matrix.data).max(initial=-np.inf) for sign in (-1, 1)])
