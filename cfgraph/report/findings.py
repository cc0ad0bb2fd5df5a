"""The measurements that the page shows, and the verdict that follows from them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.answers.frames import collected
from cfgraph.answers.lists import Listing, recommendations
from cfgraph.answers.request import Request
from cfgraph.base.errors import CfgraphError
from cfgraph.evaluation.accuracy import evaluate
from cfgraph.evaluation.audit import audit, audit_split, failed
from cfgraph.evaluation.setup import Trial, make_split
from cfgraph.ratings.data import Ratings
from cfgraph.serving.audience import Audience
from cfgraph.training.fit import fit
from cfgraph.training.model import Model
from cfgraph.training.plan import Plan
from cfgraph.training.ranked import HIDDEN_SHARE
from cfgraph.training.supplied import Supplied

LIST_LENGTH = 10
_RISK = 0.2
_FEWEST_USERS = 30


@dataclass(frozen=True, eq=False)
class Findings:
    model: Model  # the first learner, fitted on everything
    split: str
    evaluation: pd.DataFrame  # of the largest group of users
    audited: pd.DataFrame
    later: pd.DataFrame | None  # the audit on later ratings, where there are dates
    examples: pd.DataFrame
    coverage: float

    @property
    def learner(self) -> str:
        return self.model.fitted.learner.name

    @property
    def metric(self) -> str:
        return "rmse" if self.model.ratings.is_rated else "ndcg"

    def row(self, frame: pd.DataFrame | None, **wanted: str) -> Any:
        found = [] if frame is None else frame.itertuples()
        return next(
            (row for row in found if all(getattr(row, k) == v for k, v in wanted.items())), None
        )


def investigate(
    ratings: Ratings, plans: list[Plan], supplied: Supplied | None, calibrate_on: Ratings | None,
    delta: float, coverage: float,
) -> Findings:  # fmt: skip
    seed, levels = plans[0].blueprint.seed, (LIST_LENGTH, delta, coverage, _RISK)
    hidden = audit_split(ratings, None, seed)
    audited = audit([Trial.of(hidden, plans[:1], supplied, calibrate_on)], *levels)
    split = make_split(ratings, hidden.kind, share=HIDDEN_SHARE, seed=seed)
    quick = [replace(plan, calibrate=not plan.refit) for plan in plans]
    evaluation = evaluate(Trial.of(split, quick, supplied), LIST_LENGTH)
    later = None
    if ratings.is_rated and ratings.times is not None:
        with suppress(CfgraphError):  # the dates may leave nothing on one side
            later = audit(
                [Trial.of(audit_split(ratings, "time", seed), plans[:1], supplied, calibrate_on)],
                *levels,
            )
    model = fit(ratings, plans[0], supplied=supplied, calibrate_on=calibrate_on)
    request = Request(
        audience=_examples(model.ratings), delta=delta, coverage=coverage, titles=ratings.titles
    )
    examples = collected(
        recommendations(model, request, Listing(n=5, with_bound=True, because=True))
    )
    first = evaluation[evaluation["group"] == evaluation["group"].iloc[0]]
    return Findings(model, split.description, first, audited, later, examples, coverage)


def _examples(ratings: Ratings) -> Audience:
    """A light, a typical and a heavy user."""
    lengths = np.diff(ratings.matrix.indptr)
    open_ = np.flatnonzero((lengths > 0) & (lengths < len(ratings.items)))
    by_length = open_[np.argsort(lengths[open_], kind="stable")]
    places = np.unique((np.array([0.1, 0.5, 0.9]) * len(by_length)).astype(int))
    return Audience.of(ratings, by_length[places[: len(by_length)]])


def verdict(findings: Findings) -> tuple[str, str, list[str]]:
    """A tone (good, open or bad), a headline, and the reasons."""
    audited, rated = findings.audited, findings.model.ratings.is_rated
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
            "hidden ratings"
            + ("." if later is None else f", and {1 - later.violation_rate:.1%} of later ones.")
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
            "On later ratings a guarantee failed. Calibrate on the latest period with "
            "--calibrate-on."
        )
        return "open", "Calibrate on recent ratings before you ship", reasons
    return (
        ("good", "Ready to ship", reasons)
        if better
        else ("open", "No clear gain over a simple baseline", reasons)
    )


def _comparison(findings: Findings) -> tuple[bool, str]:
    rated = findings.model.ratings.is_rated
    rows = findings.evaluation[findings.evaluation["metric"] == findings.metric]
    ours = findings.row(rows, learner=findings.learner)
    simple = rows[rows["learner"].isin(["bias", "mean", "popularity", "recent popularity"])]
    best = findings.row(simple.sort_values("value", ascending=rated))
    gain = (best.value - ours.value) * (1 if rated else -1)
    clear = bool(
        gain > 2 * max(ours.standard_error, best.standard_error) and ours.users >= _FEWEST_USERS
    )
    what = "typical error (RMSE)" if rated else f"ranking quality (NDCG@{LIST_LENGTH})"
    how = "clearly better than" if clear else "not clearly better than"
    return clear, (
        f"The {what} of {findings.learner} is {ours.value:.3f}, {how} the {best.value:.3f} of the "
        f"best simple baseline ({best.learner})."
    )
