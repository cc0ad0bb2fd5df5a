"""The measurements that the page shows, and the verdict that follows from them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.engine import Engine
from cfgraph.evaluation.accuracy import measure_accuracy
from cfgraph.evaluation.audit import audit_split, check_promises, default_splits, failed
from cfgraph.evaluation.setup import Experiment, Hiding, make_split
from cfgraph.model import Model
from cfgraph.ranking.filters import ItemFilter
from cfgraph.ranking.ranker import RecommendOptions
from cfgraph.results.columns import collected
from cfgraph.results.frames import recommendations
from cfgraph.results.request import Asked, make_request
from cfgraph.training.fit import fit
from cfgraph.training.job import FitJob
from cfgraph.uncertainty.bound import Levels
from cfgraph.uncertainty.guarantees import Promise

LIST_LENGTH = 10
_RISK = 0.2
_FEWEST_USERS = 30


@dataclass(frozen=True, eq=False)
class Findings:
    model: Model  # the first learner, fitted on everything
    split: str
    evaluation: pd.DataFrame  # of the largest group of users
    audited: pd.DataFrame
    later: pd.DataFrame | None  # for dated ratings, the audit on the latest period
    examples: pd.DataFrame
    coverage: float

    @property
    def learner(self) -> str:
        return self.model.learner.name

    @property
    def metric(self) -> str:
        return "rmse" if self.model.ratings.is_explicit else "ndcg"

    def row(self, frame: pd.DataFrame | None, **wanted: str) -> Any:
        found = [] if frame is None else frame.itertuples()
        return next(
            (row for row in found if all(getattr(row, k) == v for k, v in wanted.items())), None
        )


def investigate(experiment: Experiment, levels: Levels) -> Findings:
    ratings, seed = experiment.ratings, experiment.seed
    promise = Promise(RecommendOptions(n=LIST_LENGTH, max_risk=_RISK), ItemFilter(), levels)
    first = replace(experiment, configs=experiment.configs[:1])
    *earlier, kind = default_splits(ratings)
    later = None

    def audited_on(kind: str) -> pd.DataFrame:
        return check_promises([first.trial(audit_split(ratings, Hiding(kind), seed))], promise)

    audited, split = audited_on(kind), make_split(ratings, Hiding(kind), seed)
    evaluation = measure_accuracy(replace(experiment, calibrate_on=None).trial(split), LIST_LENGTH)
    for kind in earlier:
        with suppress(CfgraphError):  # the latest period may hold nobody to check a bound on
            later = audited_on(kind)
    model = fit(ratings, FitJob(first.configs[0], first.calibrate_on), first.supplied)
    request = make_request(Engine(model), Asked([]), levels).for_rows(model, _example_users(model))
    options = RecommendOptions(n=5, with_bound=True, because=True, in_words=True)
    examples = collected(recommendations(Engine(model), request, options))
    largest = evaluation[evaluation["group"] == evaluation["group"].iloc[0]]
    return Findings(model, split.description, largest, audited, later, examples, levels.coverage)


def _example_users(model: Model) -> Indices:
    """A light, a typical and a heavy user."""
    lengths = model.users.histories.lengths
    open_ = np.flatnonzero((lengths > 0) & (lengths < len(model.catalogue)))
    by_length = open_[np.argsort(lengths[open_], kind="stable")]
    places = np.unique((np.array([0.1, 0.5, 0.9]) * len(by_length)).astype(int))
    return by_length[places[: len(by_length)]]


def verdict(findings: Findings) -> tuple[str, str, list[str]]:
    """A tone (good, open or bad), a headline, and the reasons."""
    audited, rated = findings.audited, findings.model.ratings.is_explicit
    better, comparison = _comparison(findings)
    promised = audited[audited["gates"]]
    calibrated = promised[promised["bound"] == "calibrated"]
    useful = (
        len(calibrated)
        and calibrated["users"].max() >= _FEWEST_USERS
        and calibrated["vacuous"].mean() < 0.5
    )
    broken = len(failed(audited))
    reasons = [
        comparison,
        f"{broken} of the {len(promised)} guarantees checked were significantly violated on "
        "hidden data."
        if broken
        else (
            f"None of the {len(promised)} guarantees checked was significantly violated on hidden "
            "data."
        ),
    ]
    if not useful:
        reasons.append("There are too few users to calibrate the bounds and to check them.")
    now, later = (
        findings.row(frame, bound="interval", group="all users")
        for frame in (audited, findings.later)
    )
    if now is not None:
        reasons.append(
            f"The {findings.coverage:.0%} intervals covered {1 - now.violation_rate:.1%} of "
            + (
                "hidden ratings."
                if later is None
                else f"each user's last ratings, and {1 - later.violation_rate:.1%} of those of "
                "the latest period."
            )
        )
    reasons.append(
        "The bounds are about ratings that users choose to give. Items shown at random are "
        "usually liked less."
        if rated
        else (
            "This measures what users took anyway. Only a live test shows what recommending "
            "changes."
        )
    )
    if broken:
        return "bad", "Do not rely on the bounds yet", reasons
    if not useful:
        return "open", "Too little data to decide", reasons
    if findings.later is not None and len(failed(findings.later)):
        reasons.append(
            "In the latest period a guarantee failed, so the ratings are changing faster than "
            "calibration can follow. Update the model often."
        )
        return "bad", "Do not rely on the bounds yet", reasons
    return (
        ("good", "Ready to ship", reasons)
        if better
        else ("open", "No clear gain over a baseline", reasons)
    )


def _comparison(findings: Findings) -> tuple[bool, str]:
    rated = findings.model.ratings.is_explicit
    rows = findings.evaluation[findings.evaluation["metric"] == findings.metric]
    ours = findings.row(rows, learner=findings.learner)
    simple = rows[
        rows["learner"].isin(
            ["bias", "mean", "popularity", "recent popularity", "ALS", "seasonal ALS"]
        )
    ]
    best = findings.row(simple.sort_values("value", ascending=rated))
    gain = (best.value - ours.value) * (1 if rated else -1)
    clear = bool(
        gain > 2 * max(ours.standard_error, best.standard_error) and ours.users >= _FEWEST_USERS
    )
    what = "typical error (RMSE)" if rated else f"ranking quality (NDCG@{LIST_LENGTH})"
    how = "clearly better than" if clear else "not clearly better than"
    return clear, (
        f"The {what} of {findings.learner} is {ours.value:.3f}, {how} the {best.value:.3f} of the "
        f"best baseline ({best.learner})."
    )
