"""Simple rules for the next item, computed without cfgraph. Rows stand in their order in time."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

_WINDOW = 10  # places, within which one item counts as following another
_QUERIES_AT_ONCE = 500


def ranks(
    train: pd.DataFrame, shown: pd.DataFrame, truth: pd.DataFrame, repeats: bool
) -> dict[str, np.ndarray]:
    """By rule: the rank of each row of `truth`, given its user's rows in `shown`.

    Items are whole numbers. Ties go to the better seller, and then to the lower number.
    """
    size = max(rows["item"].max() for rows in (train, shown, truth)) + 1
    sales = np.bincount(train["item"], minlength=size)
    tie_break = 1e-7 * (1 - np.argsort(-sales, kind="stable").argsort() / size)
    query = pd.Index(truth["user"]).get_indexer(shown["user"])
    place = shown.groupby("user").cumcount(ascending=False).to_numpy() + 1

    def history(weights: np.ndarray) -> csr_array:
        return csr_array((weights.astype(float), (query, shown["item"])), (len(truth), size))

    latest = history(place == 1)
    recent = history(1 / place)
    direct = _followers(train, 1, size)
    near = sum(_followers(train, distance, size) / distance for distance in range(1, _WINDOW + 1))
    near = (near + near.T).multiply(np.maximum(sales, 1)[:, None] ** -0.5).tocsr()
    rules = {
        "Best-sellers": csr_array((size, size)),
        "What directly follows the latest item": direct,
        "What is near the latest items": near,
    }
    starts = recent, latest, recent
    found = {}
    for (name, links), start in zip(rules.items(), starts, strict=True):
        parts = []
        for first in range(0, len(truth), _QUERIES_AT_ONCE):
            span = slice(first, first + _QUERIES_AT_ONCE)
            scores = (start[span] @ links).toarray() + tie_break
            if not repeats:
                scores[recent[span].nonzero()] = -np.inf
            wanted = scores[np.arange(len(scores)), truth["item"].to_numpy()[span]]
            parts.append((scores >= wanted[:, None]).sum(axis=1))
        found[name] = np.concatenate(parts)
    return found


def _followers(train: pd.DataFrame, distance: int, size: int) -> csr_array:
    later = train.groupby("user")["item"].shift(-distance).dropna().astype(int)
    return csr_array((np.ones(len(later)), (train["item"][later.index], later)), (size, size))
