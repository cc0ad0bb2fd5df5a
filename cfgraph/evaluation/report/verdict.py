"""The verdict that follows from the findings."""

from typing import NamedTuple

import pandas as pd

from cfgraph.evaluation.audit import count_violated
from cfgraph.evaluation.report.findings import LIST_LENGTH, Findings, find_row
from cfgraph.learners.registry import registry
from cfgraph.plugin import Learner

_FEWEST_USERS = 30  # below which a standard error is itself too unsure
_REPETITIVE = 0.15  # of the lists


class Advice(NamedTuple):
    tone: str  # good, open or bad
    headline: str
    reasons: list[str]


def advise(findings: Findings) -> Advice:
    audited = findings.audited
    track = findings.model.track
    promised = audited[audited["gates"]]
    calibrated = audited[audited["bound"] == "calibrated"]
    is_useful = (
        len(calibrated)
        and calibrated["users"].max() >= _FEWEST_USERS
        and calibrated["vacuous"].mean() < 0.5
    )
    comparisons = _compare(findings)
    broken = count_violated(audited)
    reasons = [text for _, text in comparisons]
    reasons.append(
        "The promises are about later orders, and the hidden rows are not later, so those were "
        "not checked. Hide rows by their date."
        if findings.is_unchecked
        else f"{broken or 'None'} of the {len(promised)} promises that were checked on hidden data "
        f"{'were' if broken > 1 else 'was'} significantly violated."
    )
    if not is_useful:
        reasons.append("There are too few users to calibrate the bounds and to check them.")
    if findings.later is not None and count_violated(findings.later):
        broken += 1
        reasons.append(
            "In the latest period a promise failed, so the ratings are changing faster than "
            "calibration can follow. Update the model often."
        )
    if any(
        each.verdict == "violated" and each.date == track.entries[-1].date
        for each in track.entries[-3:]
    ):
        reasons.append(
            "At its last update the model had violated a promise. It has been corrected since."
        )
    reasons += list_warnings(findings)
    reasons.append(
        "The bounds are about ratings that users choose to give. Items shown at random are "
        "usually liked less."
        if findings.is_rated
        else "This measures what users took anyway. Only a live test shows the effect of the lists."
    )
    if broken:
        return Advice("bad", "Do not rely on the bounds yet", reasons)
    if not is_useful:
        return Advice("open", "Too little data to decide", reasons)
    if comparisons[0][0] <= 0 or min(outcome for outcome, _ in comparisons) < 0:
        return Advice("open", "No clear gain over the alternatives", reasons)
    if findings.is_unchecked:
        return Advice("open", "More accurate, but the promises are still to be checked", reasons)
    return Advice("good", "Ready to ship", reasons)


def list_warnings(findings: Findings) -> list[str]:
    flaws = findings.flaws
    found = []
    if flaws.repetitive >= _REPETITIVE:
        found.append(
            f"{flaws.repetitive:.0%} of the lists are repetitive: half their titles or more share "
            f"a word, such as '{flaws.word}'. Vary them with --diversity or --max-per."
        )
    return found


def _compare(findings: Findings) -> list[tuple[int, str]]:
    """Against the best alternative in each: 1 for a clear win, -1 for a clear loss, else 0."""
    quality = f"ranking quality (NDCG@{LIST_LENGTH})"
    measures = [
        (findings.evaluation, "rmse", "The typical error of a predicted rating (RMSE)"),
        (findings.evaluation, "ndcg", f"On items that are new to a user, the {quality}"),
        (findings.next_orders, "ndcg", f"On the next order, with repurchases, the {quality}"),
    ]
    return [
        _compare_with_best(rows, findings.learner, what)
        for frame, metric, what in measures
        if frame is not None and len(rows := frame[frame["metric"] == metric])
    ]


def _compare_with_best(rows: pd.DataFrame, learner: str, what: str) -> tuple[int, str]:
    is_error = rows["metric"].iloc[0] == "rmse"
    ours = find_row(rows, learner=learner)
    others = rows[~rows["learner"].isin([learner, *registry.all(Learner)])]
    best = find_row(others.sort_values("difference", ascending=is_error))
    gain = best.difference * (1 if is_error else -1)
    is_clear = abs(gain) > 2 * best.difference_se and ours.users >= _FEWEST_USERS
    outcome = (1 if gain > 0 else -1) * bool(is_clear)
    how = ("not clearly different from", "clearly better than", "clearly worse than")[outcome]
    return (
        outcome,
        f"{what} is {ours.value:.3f}, {how} the {best.value:.3f} of the best alternative "
        f"({best.learner}).",
    )
