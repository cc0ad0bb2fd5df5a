"""Time and memory on synthetic ratings, and what each approximation costs on the real sets."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix, load_npz, save_npz

from benchmarks import peers
from benchmarks.common import Tables, command, files, frames, in_own_process, medians, seconds
from benchmarks.synthetic import long_tailed

_STEP = 20  # serving is timed on every twentieth user
Size = tuple[int, int, int]


def _fit(matrix: csr_matrix) -> object:
    from cfgraph import Recommender

    model = Recommender().fit(matrix)
    model.recommend([0])  # the ranker is built for the first list
    return model


def _ours_alone(path: Path) -> tuple[float, float]:
    matrix, models = load_npz(path), []
    fit = seconds(lambda: models.append(_fit(matrix)))
    models[0].save(path.with_suffix(".cfg"))
    return fit, seconds(lambda: models[0].recommend(range(0, matrix.shape[0], _STEP)))


def _cosine_alone(path: Path) -> None:
    peers.cosine(load_npz(path))


def _stored(size: Size, folder: str) -> Path:
    save_npz(path := Path(folder) / "ratings.npz", csr_matrix(long_tailed(*size)), compressed=False)
    return path


def run() -> Tables:
    yield from _approximations()
    with tempfile.TemporaryDirectory() as folder:
        yield from _beside_implicit(folder)
        rows = [["Ratings, users, items", "Fit", "Lists for every twentieth user", "Peak GiB"]]
        for size in (
            (2_000_000, 14_000, 30_000),
            (20_000_000, 140_000, 30_000),
            (2_000_000, 14_000, 300_000),
        ):
            (fit, serve), peak = in_own_process(_ours_alone, _stored(size, folder))
            rows.append(
                [
                    " / ".join(f"{count:,}" for count in size),
                    f"{fit:.1f} s",
                    f"{serve:.1f} s",
                    f"{peak:.1f}",
                ]
            )
        yield "growth", rows


def _beside_implicit(folder: str) -> Tables:
    import cfgraph

    rows = [
        [
            "Ratings, users",
            "Fit",
            "Cosine's fit",
            "Ratio",
            "Peak GiB",
            "Cosine's",
            "Top 10, users/s",
            "ALS's",
            "Ratio",
        ]
    ]
    for size in (
        (1_000_000, 7000, 27_000),
        (10_000_000, 70_000, 27_000),
        (20_000_000, 140_000, 27_000),
    ):
        path = _stored(size, folder)
        peaks = [in_own_process(work, path)[1] for work in (_ours_alone, _cosine_alone)]
        matrix, model = load_npz(path), cfgraph.load(path.with_suffix(".cfg"))
        fit, cosine = medians(lambda m=matrix: _fit(m), lambda m=matrix: peers.cosine(m))
        als, users = peers.als(matrix, 128, iterations=1), range(0, size[1], _STEP)
        ours, theirs = medians(
            lambda m=model, u=users: m.recommend(u),
            lambda a=als, m=matrix: peers.implicit_lists(a, m, 10, _STEP),
        )
        fitting = (
            f"{fit:.1f} s",
            f"{cosine:.1f} s",
            f"{fit / cosine:.1f}",
            *(f"{peak:.1f}" for peak in peaks),
        )
        serving = f"{len(users) / ours:,.0f}", f"{len(users) / theirs:,.0f}", f"{ours / theirs:.1f}"
        rows.append([f"{size[0] // 10**6} million, {size[1]:,}", *fitting, *serving])
    yield "scale", rows
    scripts = (
        ["-m", "cfgraph", "recommend", path.with_suffix(".cfg"), "--user", "7"],
        ["-c", "import cfgraph.recommender"],
    )
    answer, imports = medians(
        *(
            lambda s=s: subprocess.run([sys.executable, *s], check=True, capture_output=True)
            for s in scripts
        )
    )
    megabytes = path.with_suffix(".cfg").stat().st_size / 1e6
    yield (
        "one answer",
        [
            ["Model file", "`cfgraph recommend MODEL --user 7`", "The imports alone"],
            [f"{megabytes:.0f} MB", f"{answer:.1f} s", f"{imports:.1f} s"],
        ],
    )


def _approximations() -> Tables:
    names = ("movielens-small", "filmtrust", "jester")
    rows = [["RMSE", *names]]
    for label, settings in (
        ("Exact", {}),
        *(
            (f"`lowrank`, rank {r}", {"graph.form": "lowrank", "graph.rank": r})
            for r in (512, 128, 32)
        ),
    ):
        predict = peers.ours(settings=settings, calibrate=False)
        errors = (predict(train, test) - test["rating"] for train, test in map(frames, names))
        rows.append([label, *(f"{np.sqrt(np.mean(each**2)):.4f}" for each in errors)])
    yield "lowrank", rows
    rows = [["Data", "Setting", "Recall@20", "NDCG@20"]]
    for name, values in (
        ("gowalla", ("neighbours=100", "neighbours=400", "neighbours=3000")),
        ("movielens-small", ("rank=64", "rank=222", "rank=none")),
    ):
        for value in values:
            found = command(
                "evaluate",
                *files(name),
                "--feedback",
                "interactions",
                "--select",
                "none",
                "--set",
                value,
            )
            rows.append([name, f"`{value}`", *(f"{figure:.4f}" for figure in found["value"][:2])])
    yield "filters", rows
