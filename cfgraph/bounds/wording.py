"""Bounds in plain words: who, what event, and over what horizon."""

import math
from collections.abc import Sequence

from cfgraph.base.errors import counted
from cfgraph.bounds.bound import Bound

_STATUSES = {
    "calibrated": "measured on rows that this model never saw",
    "approximate": "approximate: measured before the model's last fit",
}
NOT_THE_BEST = "that is an average over all of them, and no promise about a list of the best"
NOT_EACH_USER = "that is an average in which each user counts alike, and no promise about any one"
NOT_THE_LIST = (
    "That is about the items that users choose to rate. It is no promise about the items listed "
    "above."
)


def rounded_outward(value: float, lower: bool, digits: int) -> float:
    """So that the printed bound is never stronger than the true one."""
    scaled = round(value * 10**digits, 6)
    return (math.floor(scaled) if lower else math.ceil(scaled)) / 10**digits


def share(value: float, lower: bool = False) -> str:
    digits = 1 if 0 < value < 0.1 else 0
    return f"{rounded_outward(value, lower, 2 + digits):.{digits}%}"


def confidence(delta: float) -> str:
    return f"{100 - 100 * delta:.10g}%"


def next_ratings(count: int, is_dated: bool) -> str:
    """Without dates nothing is known about what comes next."""
    if is_dated:
        return "their next rating" if count == 1 else f"their next {count} ratings"
    return f"{counted(count, 'further rating')} like their earlier ones"


def predicted(metric: str, value: float, ratings: str, is_plural: bool = True) -> str:
    """The claim that a bound makes about some ratings."""
    if metric == "error_rate":
        return f"at most {share(value)} of {ratings} are predicted on the wrong side of a like"
    within = f"predicted within {rounded_outward(value, False, 2):.2f}"
    if not is_plural:
        return f"{ratings} is {within}"
    return f"{ratings} are {within} " + ("(RMSE)" if metric == "rmse" else "on average (MAE)")


def judge_premises(bound: Bound, needs: str, faults: Sequence[str]) -> Bound:
    """A bound keeps its status only if none of the premises that it `needs` is known to fail."""
    if not faults:
        return bound._replace(assumes=needs)
    lead = "It is" if bound.bound == "calibrated" else "It needs:"
    assumes = f"not a guarantee: {'; '.join(faults)}. {lead} {needs}"
    return bound._replace(status="heuristic", assumes=assumes)


def in_words(
    bound: Bound,
    claim: str,
    faults: Sequence[str] = (),
    notes: Sequence[str] = (),
    remedy: str = "",
) -> Bound:
    """`claim` is a sentence without its full stop, and `faults` say why it is no guarantee.

    `remedy` follows where the bound is vacuous or no guarantee.
    """
    if bound.vacuous and faults:
        sentences = [f"There is no guarantee of this kind, because {', and '.join(faults)}"]
    elif bound.vacuous:
        sentences = ["There is too little data for a useful bound of this kind"]
    elif faults:
        sentences = [
            f"This is no guarantee, because {', and '.join(faults)}",
            f"As a rough guide only: {claim}",
        ]
    else:
        sentences = [claim, *notes]
    if remedy and (bound.vacuous or faults):
        sentences.append(remedy)
    text = " ".join(f"{each[0].upper()}{each[1:].rstrip('.')}." for each in sentences)
    status = _STATUSES.get(bound.status, bound.status)
    return bound._replace(sentence=f"{text} ({bound.bound.capitalize()} bound, {status}.)")
