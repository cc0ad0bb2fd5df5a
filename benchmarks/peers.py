"""The contestants behind two small interfaces. Peers keep the settings that suit each data set."""

from collections.abc import Callable
from contextlib import redirect_stderr
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

Predictor = Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]


def ours(**options: Any) -> Predictor:
    from cfgraph import Recommender

    return lambda train, test: (
        Recommender(**options).fit(train).predict(test)["prediction"].to_numpy()
    )


def surprise(kind: str, **settings: Any) -> Predictor:
    def predict(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
        import surprise

        reader = surprise.Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
        model = getattr(surprise, kind)(verbose=False, **settings)
        model.fit(surprise.Dataset.load_from_df(train, reader).build_full_trainset())
        return np.array([each.est for each in model.test(test.itertuples(index=False))])

    return predict


def myfm(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    from myfm import MyFMRegressor
    from sklearn.preprocessing import OneHotEncoder

    ids = ["user", "item"]
    encoder = OneHotEncoder(handle_unknown="ignore").fit(train[ids])
    groups = [len(each) for each in encoder.categories_]
    with redirect_stderr(StringIO()):
        model = MyFMRegressor(rank=8 if len(train) < 10 * groups[0] else 12, random_seed=0).fit(
            encoder.transform(train[ids]),
            train["rating"].to_numpy(),
            n_iter=200,
            group_shapes=groups,
        )
    return model.predict(encoder.transform(test[ids])).clip(
        train["rating"].min(), train["rating"].max()
    )


def matrices(train: pd.DataFrame, test: pd.DataFrame) -> tuple[csr_matrix, csr_matrix]:
    """Over the ids of both. Values are the ratings, or ones."""
    both = pd.concat([train, test])
    user, item = (pd.factorize(both[name], sort=True)[0] for name in ("user", "item"))
    values = np.asarray(both.get("rating", np.ones(len(both))), np.float32)
    shape, parts = (user.max() + 1, item.max() + 1), (slice(len(train)), slice(len(train), None))
    first, second = (csr_matrix((values[at], (user[at], item[at])), shape) for at in parts)
    return first, second


def als(
    clicks: csr_matrix,
    factors: int,
    regularization: float = 30,
    alpha: float = 1,
    iterations: int = 15,
) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):  # as implicit asks: it runs its own threads
        model = AlternatingLeastSquares(
            factors, regularization, alpha, iterations=iterations, random_state=0
        )
        model.fit(clicks, show_progress=False)
    return model


def cosine(clicks: csr_matrix) -> Any:
    from implicit.nearest_neighbours import CosineRecommender

    model = CosineRecommender(K=100)
    model.fit(clicks.astype(float), show_progress=False)
    return model


def implicit_lists(model: Any, clicks: csr_matrix, n: int = 20, step: int = 1) -> np.ndarray:
    users = np.arange(0, clicks.shape[0], step)
    with threadpool_limits(1, "blas"):
        return model.recommend(users, clicks[users].astype(float), N=n)[0]


def ease_lists(clicks: csr_matrix, ridge: float = 200) -> np.ndarray:
    """Steck (2019), with the usual dense inverse."""
    gram = (clicks.T @ clicks).toarray()
    gram[np.diag_indices_from(gram)] += ridge
    inverse = lapack.spotri(lapack.spotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0]
    inverse += np.triu(inverse, 1).T
    scores = clicks @ (inverse / -np.diag(inverse))
    scores[clicks.nonzero()] = -np.inf
    best = np.argpartition(scores, -20)[:, -20:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)


def popular_lists(clicks: csr_matrix, n: int = 20) -> np.ndarray:
    """The items with the most users, but for each user's own."""
    ranking = np.argsort(-clicks.getnnz(axis=0), kind="stable")
    lists = []
    for own in np.split(clicks.indices, clicks.indptr[1:-1]):
        first = ranking[: n + len(own)]
        lists.append(first[~np.isin(first, own)][:n])
    return np.array(lists)


def our_lists(matrix: csr_matrix, **options: Any) -> np.ndarray:
    from cfgraph import Recommender

    return Recommender(**options).fit(matrix).recommend(n=20)["item"].to_numpy().reshape(-1, 20)


def ranking_quality(lists: np.ndarray, relevant: csr_matrix) -> tuple[float, float]:
    """Recall and NDCG, written apart from cfgraph's own."""
    recall, ndcg, discount = [], [], 1 / np.log2(np.arange(2, lists.shape[1] + 2))
    for listed, wanted in zip(
        lists, np.split(relevant.indices, relevant.indptr[1:-1]), strict=True
    ):
        if len(wanted):
            hits = np.isin(listed, wanted)
            recall.append(hits.sum() / len(wanted))
            ndcg.append(hits @ discount / discount[: len(wanted)].sum())
    return float(np.mean(recall)), float(np.mean(ndcg))
