"""A bound as one plain sentence."""

import math
from typing import Any

_CLAIMS = {
    "rmse": "predictions are typically off by at most {:.2f} (RMSE)",
    "mae": "predictions are off by at most {:.2f} on average",
    "error_rate": "at most {:.0%} of the likes and dislikes are predicted wrongly",
    "hit_rate": "at least {:.0%} of such lists hold an item that the user takes",
}


def rounded_outward(value: float, lower: bool, digits: int) -> float:
    """So that the printed bound is never stronger than the true one."""
    scaled = round(value * 10**digits, 6)
    return (math.floor(scaled) if lower else math.ceil(scaled)) / 10**digits


def sentence(row: Any) -> str:
    """`row` has the fields of a `Bound`."""
    claim = _CLAIMS[row.metric].format(rounded_outward(row.value, row.metric == "hit_rate", 2))
    kind = f"{row.bound} bound, {row.status}"
    if row.vacuous:
        claim += ", which is vacuous: too little data to say more than the scale does"
    if row.status == "heuristic":
        return f"As a rough guide only ({kind}), {claim}; this is {row.assumes}."
    link = (
        "this is"
        if row.assumes.startswith("about")
        else "it assumes that"
        if row.bound != "calibrated"
        else "there is"
    )
    return f"With {100 - 100 * row.delta:g}% confidence ({kind}), {claim}; {link} {row.assumes}."
