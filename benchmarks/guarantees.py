"""Coverage and tightness, also where the premises are strained."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import proved
from benchmarks.common import DATA, ROOT, Tables, command
from cfgraph import Recommender, read_ratings
from cfgraph.evaluation.report import charts

_NEW = ["new, m = 1", "new, m = 3", "new, m = 10"]


def run() -> Tables:
    yield "proved", list(proved.table())
    header = ["90% promised", "Intervals", "New users", "Top 10", "A user's RMSE", "New users"]
    header += ["Bound / truth", "Dislikes"]
    rows = [[name, *_describe(audit)] for name, audit in _audits().items()]
    rows.append(["movielens-small, everyone as new", "", "", "", "", _newcomers(), "", ""])
    yield "calibrated", [header, *rows]
    draw_coverage()


def _describe(audit: pd.DataFrame) -> list[str]:
    intervals = audit.query("bound == 'interval'").set_index("group")
    own = audit.query("bound == 'calibrated' and scope == 'user' and metric == 'rmse'")
    own = own.set_index("group")
    risk = audit.query("scope == 'list' and group.str.endswith('0.2')")["realised"]
    return [
        _least_held(intervals, ["all ratings"]),
        _least_held(intervals, _NEW),
        _least_held(intervals, ["top 10"]),
        _least_held(own, ["all users"]),
        _least_held(own, _NEW),
        f"{own['tightness']['all users']:.2f}",
        f"{risk.iloc[0]:.1%}" if len(risk) else "abstains",
    ]


def _least_held(checks: pd.DataFrame, groups: list[str]) -> str:
    failed = checks["violation_rate"].reindex(groups).max()
    return "" if np.isnan(failed) else f"{1 - failed:.1%}"


def _newcomers() -> str:
    """From each user's first m ratings, with a model of the other two thirds of the users."""
    rows = read_ratings(DATA / "movielens-small/ratings.csv").to_frame()
    rows = rows.sample(frac=1, random_state=0).sort_values("time", kind="stable")
    users, place = rows["user"].unique(), rows.groupby("user").cumcount()
    folds = rows["user"].map(pd.Series(np.random.default_rng(1).permutation(len(users)) % 3, users))
    held: dict[int, list[bool]] = {1: [], 3: [], 10: []}
    for fold in range(3):
        model = Recommender(delta=0.1).fit(rows[folds != fold])
        for m, found in held.items():
            history = rows[(folds == fold) & (place < m)]
            bounds = model.certify(history=history, bounds=["calibrated"])
            bounds = bounds.query("scope == 'user' and metric == 'rmse'").set_index("user")
            later = rows[place.between(m, m + rows["user"].map(bounds["horizon"]), "left")]
            predicted = model.predict(later[["user", "item"]], history=history)["prediction"]
            squares = np.square(later["rating"] - predicted.to_numpy()).groupby(later["user"])
            found += (squares.mean() ** 0.5 - bounds["value"] <= 0).tolist()
    return f"{min(map(np.mean, held.values())):.1%}"


def draw_coverage() -> None:
    audit = command(
        "audit", DATA / "movielens-small/ratings.csv", "--learner", "ltr", "--split", "last"
    )
    (ROOT / "docs/figures/coverage.svg").write_text(charts.draw_coverage(audit), "utf-8")


def _audits() -> dict[str, pd.DataFrame]:
    def audit(*arguments: object) -> pd.DataFrame:
        found = command("audit", *arguments, "--learner", "ltr", "--delta", 0.1)
        return found.query("status != 'heuristic'")

    movielens, coat = DATA / "movielens-small/ratings.csv", DATA / "coat/self_selected.csv"
    tweets, undated = (
        DATA / "movietweetings/ratings.dat.gz",
        ("--time-column", "none", "--repeats", 3),
    )
    shown = pd.read_csv(DATA / "coat/random.csv")
    odd = shown.iloc[:, 0] % 2 == 1
    with tempfile.TemporaryDirectory() as folder:
        first, second = Path(folder, "first.csv"), Path(folder, "second.csv")
        shown[~odd].to_csv(first, index=False)
        shown[odd].to_csv(second, index=False)
        return {
            "movielens-small, undated": audit(movielens, *undated),
            "The same, `--no-refit`": audit(movielens, *undated, "--no-refit"),
            "movielens-small, last ratings": audit(movielens, "--split", "last"),
            "movielens-small, latest fifth": audit(movielens, "--split", "time"),
            "movietweetings, last ratings": audit(tweets, "--split", "last"),
            "movietweetings, latest fifth": audit(tweets, "--split", "time"),
            "Coat, random items": audit(coat, "--test", DATA / "coat/random.csv"),
            "The same, `--calibrate-on`": audit(coat, "--test", second, "--calibrate-on", first),
        }
