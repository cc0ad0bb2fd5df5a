"""The verdict that follows from the findings."""

import math
from typing import NamedTuple

from cfgraph.base.errors import counted
from cfgraph.evaluation.api import count_violated
from cfgraph.evaluation.baselines import BASELINES
from cfgraph.evaluation.report.findings import (
    LIST_LENGTH,
    MAILING,
    NEXT_CLICK,
    REPURCHASES,
    WIDGET,
    Findings,
    Measure,
    Use,
    find_row,
)
from cfgraph.learners.registry import registry
from cfgraph.plugin import Learner
from cfgraph.ranking.features.same_order import CONFIDENCE

_FEWEST_USERS = 30  # below which a standard error is itself too unsure
_REPETITIVE = 0.15  # of the lists
_VISITS = 1000  # that the estimate for carts or clicks is about
_OF_VISITS = {
    WIDGET: ("carts", "can be expected to end up with a listed item"),
    NEXT_CLICK: ("clicks", "can be expected to go to a listed item"),
}
IN_WORDS = {
    "popularity": "the best sellers",
    "recent popularity": "last month's best sellers",
    "last week's popularity": "last week's best sellers",
    "neighbours": "people who took this also took",
    CONFIDENCE: "often bought together",
    "same-order cosine": "typically bought together",
    "own favourites": "what each took most often",
    "recent favourites": "what each took most often lately",
    "bias": "the item's average, adjusted for how strictly the user rates",
    "mean": "the average rating",
    "ALS": "a common recommender, ALS",
    "seasonal ALS": "ALS, weighted by recent sales",
}


class Advice(NamedTuple):
    tone: str  # good, open or bad
    headline: str
    reasons: list[str]


class _Comparison(NamedTuple):
    outcome: int  # as `_judge` gives it
    best: str
    text: str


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
    comparisons = [_compare_with_best(each, findings.learner) for each in findings.measures]
    broken = count_violated(audited)
    if findings.uses:  # they replace these scores, except for a loss or the shop's own system
        comparisons = [c for c in comparisons if c.outcome < 0 or c.best not in BASELINES]
    reasons = [each.text for each in comparisons]
    reasons.append(
        "The promises are about later orders, and the hidden rows are not later, so those were "
        "not checked. Hide rows by their date."
        if findings.is_unchecked
        else f"cfgraph's promises were put to {counted(len(promised), 'check')} on hidden data, "
        f"and {broken or 'none'} clearly failed."
    )
    if not is_useful:
        reasons.append("There are too few users to make promises and to check them.")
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
    flaws = findings.flaws
    if flaws.repetitive >= _REPETITIVE:
        reasons.append(
            f"{flaws.repetitive:.0%} of the lists are repetitive: half their titles or more share "
            f"a word, such as '{flaws.word}'. Vary them with --diversity or --max-per."
        )
    if findings.is_rated:
        reasons.append(
            "The figures are about ratings that users choose to give. Items shown at random are "
            "usually liked less. Only a control group shows what the lists add."
        )
    if broken:
        return Advice("bad", "Do not rely on the promises yet", reasons)
    if not is_useful:
        return Advice("open", "Too little data to decide", reasons)
    outcomes = [each.outcome for each in comparisons]
    won = [use.name for use in findings.uses if _judge_use(use) > 0]
    has_gain = bool(won) if findings.uses else outcomes[0] > 0
    if not has_gain or -1 in outcomes:
        return Advice("open", "No clear gain over the alternatives", reasons)
    ahead = "Ahead of the simple rules"
    if MAILING in won and REPURCHASES in won:
        won.remove(REPURCHASES)
    if won:
        ahead += f" for the {' and the '.join(won)}"
    # Repurchases are an option, so a tie there holds nothing back.
    for use in findings.uses:
        needed = 0 if use.name == REPURCHASES else 1
        if _judge_use(use) < needed:
            return Advice("open", f"{ahead}, but not for the {use.name}", reasons)
    if findings.uses and 0 in outcomes:
        return Advice("open", f"{ahead}, but not clearly of your other system", reasons)
    if findings.is_unchecked:
        return Advice("open", f"{ahead}, but the promises are still to be checked", reasons)
    return Advice("good", f"{ahead}: ready for a live test", reasons)


def estimate(use: Use, findings: Findings) -> tuple[str, str, str]:
    """A use's title, what it comes to, and the evidence.

    Those are the test's rates, for the users that there are now or for a round number of visits.
    """
    is_shop = findings.model.learned.pipeline.shape.is_shop
    size = int(findings.model.ratings.has_entries.sum())
    title = {
        MAILING: f"Mailing: {LIST_LENGTH} items that are new to the recipient",
        REPURCHASES: f"Mailing with repurchases: {LIST_LENGTH} items, new or not (--include-seen)",
        WIDGET: f"Cart widget: {LIST_LENGTH} items beside an open cart",
        NEXT_CLICK: f"Next click: {LIST_LENGTH} items during a visit",
    }[use.name]
    cases = "customers" if is_shop else "users"
    event = "had a listed item among their hidden ones, which is no forecast"
    if use.name in _OF_VISITS:
        size = _VISITS
        cases, event = _OF_VISITS[use.name]
    elif not math.isnan(findings.days):
        days = counted(int(findings.days), "day")
        event = f"can be expected to {'buy' if is_shop else 'take'} a listed item within {days}"

    def scale(amount: float) -> str:
        return f"{round(float(f'{amount * size / use.lists:.2g}')):,}"

    expected = (
        f"Estimate: of {size:,} {cases}, about {scale(use.ours.hits)} {event}. With the best "
        f"simple rule ({IN_WORDS.get(use.rule, use.rule)}) it is about {scale(use.of_rule.hits)}."
    )
    if use.ours.worth > 0 or use.of_rule.worth > 0:
        expected += (
            f" The listed items that they take are worth about {scale(use.ours.worth)}, against "
            f"{scale(use.of_rule.worth)} (one unit of each, at your prices)."
        )
    how = ("too few or too close to tell apart", "a clear lead", "a clear loss")[_judge_use(use)]
    evidence = (
        f"In the test on {use.lists:,} {cases} it was {use.ours.hits:,} against "
        f"{use.of_rule.hits:,}: {how}."
    )
    if use.name == WIDGET:
        evidence += " Those carts were random parts of real orders."
    return title, expected, evidence


def _judge(gain: float, error: float, users: int) -> int:
    """1 for a clear win, -1 for a clear loss, else 0."""
    if abs(gain) <= 2 * error or users < _FEWEST_USERS:
        return 0
    return 1 if gain > 0 else -1


def _judge_use(use: Use) -> int:
    return _judge(use.ours.hits - use.of_rule.hits, use.lead_error, use.users)


def _compare_with_best(measure: Measure, learner: str) -> _Comparison:
    rows, what, _ = measure
    is_error = rows["metric"].iloc[0] == "rmse"
    ours = find_row(rows, learner=learner)
    others = rows[~rows["learner"].isin([learner, *registry.all(Learner)])]
    best = find_row(others.sort_values("difference", ascending=is_error))
    outcome = _judge(best.difference * (1 if is_error else -1), best.difference_se, ours.users)
    how = ("not clearly different from", "clearly better than", "clearly worse than")[outcome]
    text = (
        f"In a test on {counted(ours.users, 'user')}, {what.format(f'{ours.value:.3f}')}. That is "
        f"{how} the {best.value:.3f} of the best alternative "
        f"({IN_WORDS.get(best.learner, best.learner)})."
    )
    return _Comparison(outcome, best.learner, text)
