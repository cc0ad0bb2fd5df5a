"""Coverage and tightness, also where the premises are strained."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import proved
from benchmarks.common import DATA, ROOT, Tables, command
from cfgraph import Recommender, read_ratings
from cfgraph.evaluation.report import charts

_GROUPS = {
    "all ratings": "All",
    "new, m = 1": "m = 1",
    "new, m = 3": "m = 3",
    "new, m = 10": "m = 10",
    "item popularity, quartile 1": "Rarest quarter",
    "top 10": "Top 10",
}


def run() -> Tables:
    yield "proved", list(proved.table())
    draw_coverage()
    audits = _audits()
    rows = [["90% intervals", *_GROUPS.values()]]
    for name, audit in audits.items():
        covered = 1 - audit.query("bound == 'interval'").set_index("group")["violation_rate"]
        rows.append(
            [name, *(f"{covered[group]:.1%}" if group in covered else "" for group in _GROUPS)]
        )
    yield "strained", rows
    rows = [
        [
            "90% bound on a user's RMSE",
            "All",
            "m = 1",
            "m = 3",
            "m = 10",
            "Median bound / true RMSE",
            "Dislikes at `--max-risk 0.2`",
        ]
    ]
    for name, audit in audits.items():
        own = audit.query(
            "bound == 'calibrated' and scope == 'user' and metric == 'rmse'"
        ).set_index("group")
        held = (
            f"{1 - own['violation_rate'][g]:.1%}" if g in own.index else ""
            for g in ("all users", *list(_GROUPS)[1:4])
        )
        risk = audit.query("scope == 'list' and group.str.endswith('0.2')")["realised"]
        rows.append(
            [
                name,
                *held,
                f"{own['tightness']['all users']:.2f}",
                f"{risk.iloc[0]:.1%}" if len(risk) else "abstains",
            ]
        )
    rows.append(["movielens-small, every user in turn as a new one", "", *_newcomers(), "", ""])
    yield "per user", rows


def _newcomers() -> list[str]:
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
    return [f"{np.mean(found):.1%}" for found in held.values()]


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
            "movielens-small without dates, 3 random splits": audit(movielens, *undated),
            "The same with `--no-refit`": audit(movielens, *undated, "--no-refit"),
            "movielens-small, each user's last ratings": audit(movielens, "--split", "last"),
            "movielens-small, the latest fifth": audit(movielens, "--split", "time"),
            "movietweetings, each user's last ratings": audit(tweets, "--split", "last"),
            "movietweetings, the latest fifth": audit(tweets, "--split", "time"),
            "Coat, calibrated on chosen items, tested on random ones": audit(
                coat, "--test", DATA / "coat/random.csv"
            ),
            "Coat, `--calibrate-on` other users' random items": audit(
                coat, "--test", second, "--calibrate-on", first
            ),
        }
