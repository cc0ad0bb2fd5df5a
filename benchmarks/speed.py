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

from benchmarks import peers, speed_orders
from benchmarks.common import PRESETS, Tables, frames, medians
from benchmarks.synthetic import long_tailed
from cfgraph import Recommender, read_ratings

Race = Iterator[tuple[str, str, float, float]]


def run() -> Tables:
    rows = [["Work", "Peer", "cfgraph", "Peer's time", "Ratio"]]
    for race in (
        _ratings,
        _gowalla,
        speed_orders.real_shops,
        speed_orders.huge_order,
        _one_user,
        _reading,
        _help,
    ):
        rows += [
            [work, peer, _shown(ours), _shown(theirs), f"{ours / theirs:.2f}"]
            for work, peer, ours, theirs in race()
        ]
    yield "speed", rows


def _shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds > 0.05 else f"{1000 * seconds:.2f} ms"


def _ratings() -> Race:
    train, test = frames("movielens-small", dated=True)
    contestants = peers.ours(**PRESETS["`preset=fast`"]), peers.ours(), peers.myfm
    *ours, myfm = medians(*(lambda each=each: each(train, test) for each in contestants))
    for name, seconds in zip(PRESETS, ours, strict=True):
        yield f"Fit and predict movielens-small with its dates, {name}", "myFM", seconds, myfm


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
    models = [Recommender(**options).fit(matrix) for options in PRESETS.values()]
    donor = matrix[np.argmax(np.diff(matrix.indptr) > 150)]
    chosen = np.sort(np.random.default_rng(0).permutation(donor.nnz)[:50])
    row = csr_matrix((np.ones(50, np.float32), donor.indices[chosen], [0, 50]), donor.shape)
    history = dict(zip(row.indices.tolist(), donor.data[chosen].tolist(), strict=True))
    als = peers.als(matrix.sign(), 64, 30, 3)
    with threadpool_limits(1, "blas"):
        *ours, peer = medians(
            *(lambda model=model: model.top_n(history=history) for model in models),
            lambda: als.recommend(0, row, recalculate_user=True),
            rounds=9,
            each=200,
        )
    for name, seconds in zip(PRESETS, ours, strict=True):
        yield (
            f"`top_n` with intervals for a new user with 50 ratings, {name}",
            "ALS, 64 factors",
            seconds,
            peer,
        )
    with tempfile.TemporaryDirectory() as folder:
        models[1].save(path := Path(folder) / "model.cfg")
        times = _processes(
            ["-m", "cfgraph", "recommend", str(path), "--user", "7"],
            ["-c", "import pandas, scipy.sparse"],
        )
    yield "`cfgraph recommend MODEL --user U`", "`import pandas, scipy.sparse`", *times


def _processes(ours: list[str], theirs: list[str]) -> tuple[float, float]:
    first, second = medians(
        *(
            lambda s=s: subprocess.run([sys.executable, *s], check=True, capture_output=True)
            for s in (ours, theirs)
        ),
        rounds=7,
    )
    return first, second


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
    yield (
        "`cfgraph --help`",
        "`import pandas`",
        *_processes(["-m", "cfgraph", "--help"], ["-c", "import pandas"]),
    )
