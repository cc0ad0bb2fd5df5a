"""Times as ratios to a peer in the same run."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks import orders, peers, speed_orders
from benchmarks.common import Tables, frames, medians, seconds
from benchmarks.synthetic import long_tailed
from cfgraph import Recommender, audit, read_ratings, report

_AFTER_FIT = ("`report`", "`audit`", "`export`", "A night's `update`")
Race = Iterator[tuple[str, str, float, float]]


def run() -> Tables:
    rows = [["Work", "Peer", "cfgraph", "Peer's time", "Ratio"]]
    for race in (_ratings, _gowalla, speed_orders.real_shops, _all_lists, _one_user, _reading):
        rows += [
            [work, peer, _shown(ours), _shown(theirs), f"{ours / theirs:.2f}"]
            for work, peer, ours, theirs in race()
        ]
    yield "speed", rows
    yield "commands", [["Over a fit's time", *_AFTER_FIT], *_against_the_fit()]


def _shown(time: float) -> str:
    return f"{time:.2f} s" if time > 0.05 else f"{1000 * time:.2f} ms"


def _ratings() -> Race:
    train, test = frames("movielens-small", dated=True)
    times = medians(lambda: peers.ours()(train, test), lambda: peers.myfm(train, test))
    yield "Fit and predict movielens-small, with dates", "myFM", *times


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
    for name, time in zip(made, fits, strict=True):
        yield f"Fit gowalla, {name}", "ALS", time, peer
    ours = (lambda model=model: model.recommend(n=20) for model in made.values())
    *lists, peer = medians(*ours, lambda: peers.implicit_lists(als, clicks))
    for name, time in zip(made, lists, strict=True):
        yield f"Everyone's top 20, gowalla, {name}", "ALS", time, peer


def _all_lists() -> Race:
    matrix = csr_matrix(long_tailed(1_000_000, 7_000, 10_000))
    model = Recommender().fit(matrix)
    als = peers.als(matrix.sign(), 64)
    times = medians(model.recommend, lambda: peers.implicit_lists(als, matrix, 10))
    yield "Everyone's top 10, a million ratings", "ALS", *times


def _one_user() -> Race:
    matrix = peers.matrices(*frames("movielens-small"))[0]
    model = Recommender().fit(matrix)
    donor = matrix[np.argmax(np.diff(matrix.indptr) > 150)]
    chosen = np.sort(np.random.default_rng(0).permutation(donor.nnz)[:50])
    row = csr_matrix((np.ones(50, np.float32), donor.indices[chosen], [0, 50]), donor.shape)
    history = dict(zip(row.indices.tolist(), donor.data[chosen].tolist(), strict=True))
    als = peers.als(matrix.sign(), 64, 30, 3)
    with threadpool_limits(1, "blas"):
        times = medians(
            lambda: model.top_n(history=history),
            lambda: als.recommend(0, row, recalculate_user=True),
            rounds=9,
            each=200,
        )
    yield "`top_n` for a new user with 50 ratings", "ALS", *times
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.cfg")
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
    yield "Read 10 million CSV rows", "`read_csv`, `factorize`", ours, theirs


def _against_the_fit() -> Iterator[list[str]]:
    tweets = pd.concat(frames("movietweetings", dated=True))
    tweets["date"] = pd.to_datetime(tweets.pop("timestamp"), unit="s")
    yield ["movietweetings", *_time_commands(tweets, "2013-08-25")]
    yield ["online-retail", *_time_commands(orders.retail(), "2011-10-03")]


def _time_commands(rows: pd.DataFrame, day: str) -> list[str]:
    """On the rows before the day, whose own rows are the update."""
    elapsed = (rows["date"] - pd.Timestamp(day)).dt.days
    past = rows[elapsed < 0]
    night = rows[elapsed == 0]
    model = Recommender()
    with tempfile.TemporaryDirectory() as folder:
        (fit,) = medians(lambda: model.fit(past))
        once = [  # they take too long to repeat
            seconds(lambda: report(past, output=Path(folder, "report.html"))),
            seconds(lambda: audit(past)),
            seconds(model.export),
        ]
    (update,) = medians(lambda: copy(model).update(night))
    return [f"{each / fit:.2f}" for each in (*once, update)]
