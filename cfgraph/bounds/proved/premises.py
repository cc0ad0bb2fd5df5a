"""The premises of the proved bounds in words, and the reasons why one is known to fail."""

from collections.abc import Sequence

import numpy as np

from cfgraph.base.spelling import option
from cfgraph.data.scale import Scale
from cfgraph.graph.view import GraphView
from cfgraph.learners.predict.user import UserPredictor

PICKED = "another recommender picked the candidates for this user"
_OMITS = "the candidates omit items that this user rated, so these are no random draw from them"
_COPY = "this user's history is that of a training user, whom the graph has seen (give their id)"
_EXPORTED = "an exported model cannot tell whether it learned from this user (use `ask`)"
_TELLING_LENGTH = 8  # ratings: shorter histories are often the same by chance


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


def find_faults(user: UserPredictor, others: GraphView) -> list[str]:
    """`others` is a graph without the user, whose ratings must give the same inferred scale."""
    faults = off_scale(user)
    if not (faults or others.scale.declared or others._moments.spans_scale):
        faults = [f"the inferred scale may rest on this user's ratings ({_declare()})"]
    if omits_rated(user):
        faults.insert(0, _OMITS)
    if not user.trained.graph.config.may_hold_users:
        faults.append(_EXPORTED)
    elif _is_a_copy(user):
        faults.append(_COPY)
    return faults


def _is_a_copy(user: UserPredictor) -> bool:
    """Whether a history that passes for a new user's is the very row of a user in the graph."""
    history = user.history
    if user.task.graph._user is not None or len(history.items) < _TELLING_LENGTH:
        return False
    matrix = user.trained.graph.rows.ratings.matrix
    starts = matrix.indptr[:-1][np.diff(matrix.indptr) == len(history.items)]
    for offset, at in enumerate(history.items.argsort()):
        is_same = matrix.indices[starts + offset] == history.items[at]
        starts = starts[is_same & (matrix.data[starts + offset] == history.values[at])]
        if not len(starts):
            return False
    return True


def no_random_draw(whose: str, how: str) -> str:
    return (
        f"the items that {whose} rated are no random draw: {how} (for a proof, draw questions "
        "with `ask`)"
    )


def describe_pool(has_candidates: bool) -> str:
    if has_candidates:
        return "the candidates, which must not depend on this user"
    return "the catalogue"


def on_the_scale(scale: Scale) -> str:
    origin = "" if scale.declared else f" (inferred; {_declare()})"
    return f"unseen ratings lie in {scale}{origin}"


def judge_premises(status: str, premises: str, faults: Sequence[str]) -> tuple[str, str]:
    """The columns `status` and `assumes` of a bound that has this status if no premise fails."""
    if faults:
        return "heuristic", f"not a guarantee: {'; '.join(faults)}. It needs: {premises}"
    return status, premises
