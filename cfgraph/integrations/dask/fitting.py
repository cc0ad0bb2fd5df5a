"""Fitting on distributed ratings. The graph comes from all of them, settings from a sample."""

from dataclasses import dataclass, replace

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.memory import require_memory
from cfgraph.data.orders.availability import DailySales, stopped_items
from cfgraph.data.ratings import Ratings
from cfgraph.graph.building import build_graph
from cfgraph.graph.rows import Shard, TrainingRows, guest_shards
from cfgraph.integrations.dask.cluster import Cluster
from cfgraph.integrations.dask.reading import DistributedRatings
from cfgraph.integrations.dask.shards import ClusterShardSet
from cfgraph.learners.predict.leave_out import in_sample
from cfgraph.model.fit.fit import fit_graph, note_plugins
from cfgraph.model.fit.job import FitJob
from cfgraph.model.fit.supplied import with_content
from cfgraph.model.model import Implicit, Model


@dataclass(frozen=True, eq=False)
class DistributedModel:
    """`model.ratings` holds only the sampled users' rows, unless the sample is everyone."""

    model: Model
    ratings: DistributedRatings

    @classmethod
    def fit(cls, ratings: DistributedRatings, job: FitJob) -> "DistributedModel":
        if ratings.outline.table is not None:
            ratings = ratings.with_listed_items(ratings.outline.table)
        shards, outline = ClusterShardSet(ratings.cluster, ratings.matrices()), ratings.outline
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
            cluster = ratings.cluster
            sales = cluster.gather([cluster.submit(DailySales.of, part) for part in ratings.rows])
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
