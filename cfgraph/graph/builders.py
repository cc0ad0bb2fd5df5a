"""Graph builders: other ways from the ratings to a similarity between items."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array, csr_matrix

from cfgraph.base.arrays import compact, with_values
from cfgraph.base.blas import limit_blas
from cfgraph.base.errors import PluginError
from cfgraph.base.settings import Component, setting
from cfgraph.base.threads import thread_count
from cfgraph.graph.kernel.similarity import ItemSimilarity


class GraphBuilder(Component):
    """Implement `features` or `edges`. Both get the users × items matrix of ratings."""

    def features(self, ratings: csr_array, seed: int) -> Any:
        """One row per item, dense or sparse. Items are compared by the cosine of their rows."""
        return None

    def edges(self, ratings: csr_array, seed: int) -> Any:
        """An items × items matrix of similarities. Positive entries become edges."""
        return None


def build_similarity(builder: GraphBuilder, ratings: csr_array, seed: int) -> ItemSimilarity:
    size = ratings.shape[1]
    with builder.blamed("building the graph"):
        kind, data = "vectors", builder.features(ratings.copy(), seed)
        if data is None:
            kind, data = "edges", builder.edges(ratings.copy(), seed)
        data = compact(data) if kind == "edges" or sparse.issparse(data) else np.array(data, float)
    fits = data.ndim == 2 and data.shape[0] == size and (kind != "edges" or data.shape[1] == size)
    if not fits or not np.isfinite(data.data if sparse.issparse(data) else data).all():
        raise PluginError(
            f"The graph builder '{builder.name}' must return finite values with one row for each "
            f"of the {size} items, and returned the shape {data.shape}."
        )
    return ItemSimilarity(kind, as_edges(data) if kind == "edges" else data)


def as_edges(matrix: csr_array) -> csr_array:
    """Symmetric and positive, without loops."""
    upper = sparse.triu(matrix.maximum(matrix.T).maximum(0), 1)
    return compact(upper + upper.T)


def _raters(ratings: csr_array) -> csr_matrix:
    return csr_matrix(with_values(ratings, np.ones(ratings.nnz, np.float32)).T)


class RatingsGraph(GraphBuilder):
    """Who rated each item and how. The core builds it, so that it can leave users out."""

    name = "ratings"


class BM25Graph(GraphBuilder):
    """Who rated each item, with implicit's BM25 weights."""

    name = "bm25"

    @dataclass(frozen=True)
    class Settings:
        k1: float = setting(1.2, "Saturation", above=0)
        b: float = setting(0.75, "Length normalisation", at_least=0, at_most=1)

    def features(self, ratings: csr_array, seed: int) -> Any:
        from implicit.nearest_neighbours import bm25_weight

        return bm25_weight(_raters(ratings), self.settings.k1, self.settings.b)


class TfidfGraph(GraphBuilder):
    """Who rated each item, with implicit's TF-IDF weights."""

    name = "tfidf"

    def features(self, ratings: csr_array, seed: int) -> Any:
        from implicit.nearest_neighbours import tfidf_weight

        return tfidf_weight(_raters(ratings))


class ALSGraph(GraphBuilder):
    """The item factors of implicit's alternating least squares."""

    name = "als"

    @dataclass(frozen=True)
    class Settings:
        factors: int = setting(32, "Factors per item", at_least=1, at_most=2048)
        regularization: float = setting(5.0, "Ridge on the factors", above=0)
        iterations: int = setting(10, "Sweeps", at_least=1)

    def features(self, ratings: csr_array, seed: int) -> Any:
        from implicit.cpu.als import AlternatingLeastSquares

        with limit_blas(1), warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # about BLAS threads, limited here
            model = AlternatingLeastSquares(
                **vars(self.settings), num_threads=thread_count(), random_state=seed
            )
            model.fit(_raters(ratings).T.tocsr(), show_progress=False)
        return model.item_factors
