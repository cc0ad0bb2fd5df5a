"""Ranking on sparse samples of the click sets. The peers' settings are chosen on the test rows."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_matrix

from benchmarks import peers
from benchmarks.common import Tables, thinned


def run() -> Tables:
    names = ("gowalla", "yelp2018")
    columns = [_column(*peers.matrices(*thinned(name, 20_000, 12_000, 7))) for name in names]
    rows = ([method, *(column[method] for column in columns)] for method in columns[0])
    yield "sparse", [["Recall / NDCG", *names], *rows]


def _column(train: csr_matrix, test: csr_matrix) -> dict[str, str]:
    def best(lists: Iterable[np.ndarray]) -> str:
        return "{:.4f} / {:.4f}".format(*max(peers.ranking_quality(each, test) for each in lists))

    factorised = (peers.als(train, 128, ridge, 20) for ridge in (30, 100))
    return {
        "cfgraph": best([peers.our_lists(train)]),
        "cfgraph, `preset=fast`": best([peers.our_lists(train, settings={"preset": "fast"})]),
        "implicit ALS, the better of 2": best(peers.implicit_lists(m, train) for m in factorised),
        "EASE, the better of 2": best(peers.ease_lists(train, ridge) for ridge in (30, 150)),
        "The better of item cosine and popularity": best(
            [peers.implicit_lists(peers.cosine(train), train), peers.popular_lists(train)]
        ),
    }
