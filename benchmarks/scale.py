"""Time and memory on millions of synthetic ratings, each in a single run."""

import tempfile
from pathlib import Path

from scipy.sparse import csr_matrix, load_npz, save_npz

from benchmarks import peers
from benchmarks.common import Tables, in_own_process, seconds
from benchmarks.synthetic import long_tailed

_STEP = 20  # serving is timed on every twentieth user
_SIZES = (2_000_000, 14_000, 27_000), (20_000_000, 140_000, 27_000), (2_000_000, 14_000, 270_000)


def _ours(path: Path) -> tuple[float, float]:
    from cfgraph import Recommender

    matrix = load_npz(path)
    model = Recommender()
    fit = seconds(lambda: model.fit(matrix))
    model.recommend(range(100))
    return fit, seconds(lambda: model.recommend(range(0, matrix.shape[0], _STEP)))


def _measure(size: tuple[int, int, int]) -> list[str]:
    matrix = csr_matrix(long_tailed(*size))
    cosine = seconds(lambda: peers.cosine(matrix))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npz")
        save_npz(path, matrix, compressed=False)
        (fit, lists), peak = in_own_process(_ours, path)
    return [
        " / ".join(f"{count:,}" for count in size),
        f"{fit:.0f} s",
        f"{fit / cosine:.1f}",
        f"{peak:.1f}",
        f"{size[1] / _STEP / lists:,.0f}",
    ]


def run() -> Tables:
    header = ["Ratings / users / items", "Fit", "Over cosine's", "Peak GiB", "Top 10s a second"]
    yield "scale", [header, *map(_measure, _SIZES)]
