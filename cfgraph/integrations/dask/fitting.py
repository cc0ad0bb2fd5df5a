"""Fitting on spread ratings. The graph comes from all of them, settings from a sample."""

from dataclasses import dataclass, replace

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.memory import require_memory
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.shards import Piece
from cfgraph.guarantees.outside import in_sample
from cfgraph.integrations.dask.cluster import Cluster
from cfgraph.integrations.dask.reading import SpreadRatings
from cfgraph.integrations.dask.shards import ClusterShards
from cfgraph.ratings.data import Ratings
from cfgraph.training.fit import fit_graph
from cfgraph.training.model import Model
from cfgraph.training.plan import Plan


@dataclass(frozen=True, eq=False)
class SpreadModel:
    """`model.ratings` holds only the sampled users' rows, unless the sample is everyone."""

    model: Model
    ratings: SpreadRatings

    @classmethod
    def fit(cls, spread: SpreadRatings, plan: Plan, calibrate_on: Ratings | None) -> "SpreadModel":
        data, outline = ClusterShards(spread.cluster, spread.pieces()), spread.outline
        total, (lowest, highest) = data.total(_entries), data.total(_extremes, combine=np.maximum)
        if outline.is_rated and not outline.scale.declared:
            outline = replace(
                outline, scale=replace(outline.scale, low=-float(lowest), high=float(highest))
            )
        sampled = in_sample(outline.users.texts, total, plan.blueprint.seed)
        graph = ItemGraph(outline.with_rows(spread.collect(sampled)), plan.blueprint, data)
        graph.restore(is_whole=bool(sampled.all()))
        return cls(fit_graph(graph, plan, calibrate_on).completed(), spread)

    @classmethod
    def of(cls, cluster: Cluster, model: Model) -> "SpreadModel":
        """A saved model: its users' rows go to the workers, apart from the rest of it."""
        ratings, graph = model.ratings, model.graph
        spread = SpreadRatings.of(cluster, ratings)
        sampled = in_sample(ratings.users.texts, len(ratings), model.plan.blueprint.seed)
        if not sampled.all() and graph.ratings is ratings:
            model.fitted.warm()
            _hold(model, ratings.without_users(~sampled), is_whole=False)
        return cls(model, spread)

    def gathered(self) -> Model:
        """An ordinary model, with every user's ratings."""
        model = self.model
        if not model.graph.is_whole:
            remedy = "Run recommend, complete or certify on the ratings with --scheduler instead."
            require_memory(
                80 * model.graph.moments.overall[0], "A model file of all ratings", remedy
            )
            rows = self.ratings.collect(np.ones(len(model.ratings.users), bool))
            _hold(model, model.ratings.with_rows(rows), is_whole=True)
        return model


def _hold(model: Model, ratings: Ratings, is_whole: bool) -> None:
    model.restore(ratings=ratings)
    for graph in (model.ranker.graph, model.graph):
        graph.restore(
            ratings=replace(graph.ratings, matrix=ratings.matrix, times=ratings.times),
            is_whole=is_whole,
        )
    model.graph.restore(ratings=ratings)


def _entries(piece: Piece) -> int:
    return int(piece.matrix.nnz)


def _extremes(piece: Piece) -> Floats:
    return np.array([(sign * piece.matrix.data).max(initial=-np.inf) for sign in (-1, 1)])
