"""How near the hot loops come to what one core can do."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import Tables, medians
from benchmarks.synthetic import long_tailed
from cfgraph.base.arrays import compact
from cfgraph.base.lapack import cholesky
from cfgraph.base.threads import using_threads
from cfgraph.graph.cooccurrence.products import gram_times, strongest_products
from cfgraph.ranking.top import top_n


def run() -> Tables:
    random = np.random.default_rng(0)
    square, scores = random.random((1000, 1000)), random.random((16, 41_000), np.float32)
    gram, matrix = square @ square.T, compact(long_tailed(2_000_000, 14_000, 27_000), np.float32)
    raters, vectors = compact(matrix.T, np.float32), random.random((27_000, 72), np.float32)
    stream, ones, pairs = (
        np.ones(100_000_000, np.float32),
        np.ones(41_000),
        np.square(np.diff(matrix.indptr), dtype=float).sum(),
    )
    with threadpool_limits(1), using_threads(1):
        works = {
            "multiply": (2e9, lambda: square @ square),
            "memory": (stream.nbytes, stream.max),
            "cache": (scores.nbytes, scores.max),
            "large": (1e9 / 3, lambda: cholesky(gram.copy(), 1.0)),
            "small": (1e6 / 3, lambda: cholesky(gram[:100, :100].copy(), 1.0)),
            "top": (scores.nbytes, lambda: top_n(scores, 20, ones)),
            "gram": (3 * matrix.nnz * vectors[0].nbytes, lambda: gram_times(matrix, vectors)),
            "pairs": (8 * pairs, lambda: strongest_products(raters, matrix, 10, ones[:27_000])),
        }
        rate = {
            name: amount / medians(work, each=3)[0] / 1e9 for name, (amount, work) in works.items()
        }
    rows = [
        ("Cholesky factor, 1,000 ratings", "large", "multiply", "GFLOP/s", "matrix product"),
        ("Cholesky factor, 100 ratings", "small", "multiply", "GFLOP/s", "matrix product"),
        ("Top 20 of a row of scores", "top", "cache", "GB/s", "scan in cache"),
        ("Low-rank factors: AᵀA times a block", "gram", "cache", "GB/s", "scan in cache"),
        ("Neighbours: sparse products", "pairs", "memory", "GB/s", "scan of memory"),
    ]
    yield (
        "hardware",
        [
            ["Loop", "Reaches", "Limit", "Share"],
            *(
                [
                    loop,
                    f"{rate[own]:.1f} {unit}",
                    f"{rate[limit]:.1f} {unit} ({what})",
                    f"{rate[own] / rate[limit]:.0%}",
                ]
                for loop, own, limit, unit, what in rows
            ),
        ],
    )
