"""Times as ratios to a peer in the same run."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.common import FIXED, Tables, frames, medians
from benchmarks.synthetic import long_tailed
from cfgraph import Recommender, read_ratings

Race = Iterator[tuple[str, str, float, float]]


def run() -> Tables:
    rows = [["Work", "Peer", "cfgraph", "Peer's time", "Ratio"]]
    for race in (_ratings, _gowalla, _one_user, _reading, _help):
        rows += [
            [work, peer, _shown(ours), _shown(theirs), f"{ours / theirs:.2f}"]
            for work, peer, ours, theirs in race()
        ]
    yield "speed", rows


def _shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds > 0.05 else f"{1000 * seconds:.2f} ms"


def _ratings() -> Race:
    train, test = frames("movielens-small")
    contestants = peers.ours(**FIXED), peers.ours(), peers.myfm
    fixed, default, myfm = medians(*(lambda each=each: each(train, test) for each in contestants))
    yield "Fit and predict movielens-small, fixed settings", "myFM", fixed, myfm
    yield "The same with tuning, calibration and intervals", "myFM", default, myfm


def _gowalla() -> Race:
    clicks, made = peers.matrices(*frames("gowalla"))[0], {}
    makers = {
        "`preset=fast`": lambda: Recommender(settings={"preset": "fast"}).fit(clicks),
        "default": lambda: Recommender().fit(clicks),
        "ALS": lambda: peers.als(clicks, 128, 30, 20),
    }
    *fits, peer = medians(
        *(lambda name=name: made.update({name: makers[name]()}) for name in makers)
    )
    als = made.pop("ALS")
    for name, seconds in zip(made, fits, strict=True):
        yield f"Fit gowalla, {name}", "ALS, 128 factors", seconds, peer
    ours = (lambda model=model: model.recommend(n=20) for model in made.values())
    *lists, peer = medians(*ours, lambda: peers.implicit_lists(als, clicks))
    for name, seconds in zip(made, lists, strict=True):
        yield f"Top 20 for every gowalla user, {name}", "ALS, 128 factors", seconds, peer


def _one_user() -> Race:
    matrix = peers.matrices(*frames("movielens-small"))[0]
    model, donor = Recommender().fit(matrix), matrix[np.argmax(np.diff(matrix.indptr) > 150)]
    chosen = np.sort(np.random.default_rng(0).permutation(donor.nnz)[:50])
    row = csr_matrix((np.ones(50, np.float32), donor.indices[chosen], [0, 50]), donor.shape)
    history = dict(zip(row.indices.tolist(), donor.data[chosen].tolist(), strict=True))
    small, large = (peers.als(matrix.sign(), factors, 30, 3) for factors in (64, 128))
    with threadpool_limits(1, "blas"):
        times = medians(
            lambda: model.recommend(history=history, with_bound=True),
            lambda: small.recommend(0, row, recalculate_user=True),
            lambda: large.recommend(0, row, recalculate_user=True),
            rounds=9,
            each=200,
        )
    yield (
        "Top 10 for a new user with 50 ratings, with intervals and a bound",
        "ALS, 64 factors, no bounds",
        times[0],
        times[1],
    )
    yield "The same", "ALS, 128 factors, no bounds", times[0], times[2]


def _reading() -> Race:
    entries = long_tailed(10_000_000, 70_000, 27_000).tocoo()
    rows = pd.DataFrame({"user": entries.row, "item": entries.col, "rating": entries.data})

    def with_pandas(path: Path) -> csr_matrix:
        frame = pd.read_csv(path)
        return csr_matrix(
            (frame["rating"], (pd.factorize(frame["user"])[0], pd.factorize(frame["item"])[0]))
        )

    with tempfile.TemporaryDirectory() as folder:
        rows.sample(frac=1, random_state=0).to_csv(
            path := Path(folder) / "ratings.csv", index=False
        )
        ours, theirs = medians(lambda: read_ratings(path), lambda: with_pandas(path))
    yield (
        "Read 10 million shuffled CSV rows into a sparse matrix",
        "`read_csv` and `factorize`",
        ours,
        theirs,
    )


def _help() -> Race:
    scripts = ["-m", "cfgraph", "--help"], ["-c", "import pandas"]
    ours, theirs = medians(
        *(
            lambda s=s: subprocess.run([sys.executable, *s], check=True, capture_output=True)
            for s in scripts
        )
    )
    yield "`cfgraph --help`", "`import pandas`", ours, theirs
