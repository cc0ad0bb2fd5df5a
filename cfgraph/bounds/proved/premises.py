"""The premises of the proved bounds in words, and the reasons why one is known to fail.

The first premise is that the rated items are a uniform draw. A test can refute it, and never
establish it. A false alarm only costs a status.
"""

import math
from collections.abc import Iterable

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.spelling import option
from cfgraph.bounds.formulas.betting import TILTS, log_evidence, log_mean
from cfgraph.bounds.proved.references import References, Refitter
from cfgraph.data.scale import Scale
from cfgraph.graph.view import GraphView
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor

PICKED = "another recommender picked the candidates for this user"
_OMITS = "the candidates omit items that this user rated, so these are no random draw from them"
_COPY = "this user's history is that of a training user, whom the graph has seen (give their id)"
_EXPORTED = "an exported model cannot tell whether it learned from this user (use `ask`)"
_TELLING_LENGTH = 8  # ratings: shorter histories are often the same by chance
# How the rated items differ from the rest, where a trait is high on them and where it is low.
_TRAITS = (
    ("more popular than", "less popular than"),
    ("better liked by others than", "less liked by others than"),
    ("nearer to the rater's own taste than", "farther from the rater's own taste than"),
    ("more often shared among them than", "less often shared among them than"),
    ("rated higher at first than", "rated lower at first than"),
)
# A random draw reaches such odds about once in that many tests, however often it is read (Ville).
_ODDS_OF_A_GROUP = 1e3
_ODDS_OF_A_MEMBER = 1e6  # each user of a large call is tested alone too
_CHOOSING = np.array([0.1, 0.6])  # shares of the users, in the bets on leans that differ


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


def trust_in(trained: TrainedLearner) -> tuple[str, str]:
    """The best status of a bound that rests on this learner's code, and what that adds."""
    if trained.is_trusted:
        return "proved", ""
    return "claimed", "; what the plugin declares and computes is true"


def refute_draw(users: Iterable[UserPredictor], references: References) -> str | None:
    """How these users' rated items differ from independent uniform draws, if they plainly do.

    It bets both on a lean that they all share, and on some users with leans of their own.
    """
    shared = np.zeros((len(_TRAITS), len(TILTS)))
    strongest = np.full(shared.shape, -np.inf)
    own = np.zeros((len(_TRAITS), len(_CHOOSING)))
    raters = None
    for user in users:
        if raters is None:
            raters = np.zeros(user.task.graph.size)
        evidence = _weigh_evidence(user, references, raters)
        raters[user.task.rated] += 1
        shared += evidence
        strongest = np.maximum(strongest, evidence)
        by_trait = np.array([[log_mean(row)] for row in evidence])
        own += np.logaddexp(np.log1p(-_CHOOSING), np.log(_CHOOSING) + by_trait)
        if log_mean(shared) >= math.log(2 * _ODDS_OF_A_GROUP):
            return _describe_lean(shared)
        if log_mean(own) >= math.log(2 * _ODDS_OF_A_GROUP):
            is_best = own.max(axis=1, keepdims=True) == own.max()
            return _describe_lean(np.where(is_best, strongest, -np.inf))
    return None


def own_draw_faults(user: UserPredictor, references: References) -> list[str]:
    """The same test for one user among many, whom the others must not hide."""
    evidence = _weigh_evidence(user, references, np.zeros(user.task.graph.size))
    if log_mean(evidence) >= math.log(_ODDS_OF_A_MEMBER):
        return [no_random_draw("this user", _describe_lean(evidence))]
    return []


def _weigh_evidence(user: UserPredictor, references: References, raters: Floats) -> Floats:
    """traits × tilts. `raters` counts each item's ratings by the users who were tested before."""
    task = user.task
    unrated = task.unrated
    evidence = np.zeros((len(_TRAITS), len(TILTS)))
    if not (user.length and len(unrated)):
        return evidence
    items = np.concatenate([task.rated, unrated])
    is_rated = np.arange(len(items)) < user.length
    moments = task.graph._moments
    evidence[0] = log_evidence(np.log1p(moments.support[items]), is_rated)
    evidence[1] = log_evidence(moments.prior(items), is_rated)
    evidence[3] = log_evidence(np.log1p(raters[items]), is_rated)
    if user.length > 1:
        # Given a random half of the ratings, the other half is a uniform draw from the rest.
        refitter = Refitter(references.free_of(task.graph._user, user.trained), task, unrated)
        half = refitter.splits(user.length // 2, 1)
        is_open = np.append(~half.kept[0], np.ones(len(unrated), bool))
        taste = half.predictions[0] - refitter.prior
        evidence[2] = log_evidence(taste[is_open], is_rated[is_open])
    if task.times is not None:
        # Where ratings drift with time, those given so far say little about the ones to come.
        evidence[4] = log_evidence(task.residuals, task.times < np.median(task.times))
    return evidence


def _describe_lean(evidence: Floats) -> str:
    trait, tilt = np.unravel_index(evidence.argmax(), evidence.shape)
    high, low = _TRAITS[trait]
    return f"they are {high if TILTS[tilt] > 0 else low} chance allows"
