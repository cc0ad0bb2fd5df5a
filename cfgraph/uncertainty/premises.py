"""The premises of the proved bounds in words, and the reasons why one is known to fail."""

from collections.abc import Sequence

import numpy as np

from cfgraph.base.spelling import option
from cfgraph.data.scale import Scale
from cfgraph.graph.view import GraphView
from cfgraph.prediction.user import UserPredictor

PICKED = "another recommender picked the candidates for this user"
_OMITS = "the candidates omit items that this user rated, so these are no random draw from them"


def _declare() -> str:
    return f"declare it with {option('scale')}"


def omits_rated(user: UserPredictor) -> bool:
    """Candidates that do not contain the rated items may have been chosen from them."""
    return user.candidates is not None and not np.isin(user.task.rated, user.candidates).all()


def outside_the_scale(who: str) -> str:
    return f"{who} has ratings outside the inferred scale ({_declare()})"


def off_scale(user: UserPredictor) -> list[str]:
    if user.task.graph.scale.outside(user.history.values).any():
        return [outside_the_scale("this user")]
    return []


def faults_of(user: UserPredictor, others: GraphView) -> list[str]:
    """`others` is a graph without the user, whose ratings must give the same inferred scale."""
    faults = off_scale(user)
    if not (faults or others.scale.declared or others._moments.spans_scale):
        faults = [f"the inferred scale may rest on this user's ratings ({_declare()})"]
    if omits_rated(user):
        faults.insert(0, _OMITS)
    return faults


def no_random_draw(whose: str, how: str) -> str:
    return (
        f"the items that {whose} rated are no random draw: {how} (for a proof, draw questions "
        "with `ask`)"
    )


def pool_of(has_candidates: bool) -> str:
    return (
        "the candidates, which must not depend on this user" if has_candidates else "the catalogue"
    )


def on_the_scale(scale: Scale) -> str:
    origin = "" if scale.declared else f" (inferred; {_declare()})"
    return f"unseen ratings lie in {scale}{origin}"


def judged(status: str, premises: str, faults: Sequence[str]) -> tuple[str, str]:
    """The columns `status` and `assumes` of a bound that has this status if no premise fails."""
    if faults:
        return "heuristic", f"not a guarantee: {'; '.join(faults)}. It needs: {premises}"
    return status, premises
