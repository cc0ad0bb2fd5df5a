"""Time and memory on millions of synthetic ratings, each in a single run."""

import tempfile
from pathlib import Path

from scipy.sparse import csr_matrix, load_npz, save_npz

from benchmarks import peers
from benchmarks.common import PRESETS, Tables, in_own_process, seconds
from benchmarks.synthetic import long_tailed

_STEP = 20  # serving is timed on every twentieth user
_SIZES = (2_000_000, 14_000, 27_000), (20_000_000, 140_000, 27_000), (2_000_000, 14_000, 270_000)


def _ours(path: Path, preset: str) -> tuple[float, float]:
    from cfgraph import Recommender

    matrix, model = load_npz(path), Recommender(**PRESETS[preset])
    fit = seconds(lambda: model.fit(matrix))
    model.recommend(range(100))
    return fit, seconds(lambda: model.recommend(range(0, matrix.shape[0], _STEP)))


def _theirs(path: Path) -> tuple[float, float]:
    matrix = load_npz(path)
    fit, als = seconds(lambda: peers.cosine(matrix)), peers.als(matrix, 128, iterations=1)
    peers.implicit_lists(als, matrix, 10, 50 * _STEP)
    return fit, seconds(lambda: peers.implicit_lists(als, matrix, 10, _STEP))


def run() -> Tables:
    rows = [
        [
            "Ratings / users / items",
            "Preset",
            "Fit",
            "Against cosine",
            "Peak GiB",
            "Top 10, users a second",
            "Time against ALS",
        ]
    ]
    with tempfile.TemporaryDirectory() as folder:
        for size in _SIZES:
            save_npz(
                path := Path(folder) / "rows.npz", csr_matrix(long_tailed(*size)), compressed=False
            )
            (cosine, als), _ = in_own_process(_theirs, path)
            for preset in PRESETS:
                (fit, serve), peak = in_own_process(_ours, path, preset)
                fitting = f"{fit:.0f} s", f"{fit / cosine:.1f}", f"{peak:.1f}"
                serving = f"{size[1] / _STEP / serve:,.0f}", f"{serve / als:.1f}"
                rows.append(
                    [" / ".join(f"{count:,}" for count in size), preset, *fitting, *serving]
                )
    yield "scale", rows
