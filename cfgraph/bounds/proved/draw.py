"""Testing the first premise of the proved bounds: that the rated items are a uniform draw.

A test can refute that premise, and never establish it. A false alarm only costs a status.
"""

import math
from collections.abc import Iterable

import numpy as np

from cfgraph.base.arrays import Floats, Indices, stream
from cfgraph.bounds.formulas.draw import TILTS, log_evidence, log_mean
from cfgraph.bounds.proved.references import References
from cfgraph.bounds.proved.refitting import Refitter
from cfgraph.learners.predict.user import UserPredictor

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
_MOST_USERS = 500  # a lean that so many do not show is too slight to matter to a bound


def choose_tested(lengths: Indices, seed: int) -> Indices:
    """Which of the users with histories of these lengths to test, and in what order."""
    return stream(seed, "tested draws").permutation(np.flatnonzero(lengths))[:_MOST_USERS]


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


def refute_own_draw(user: UserPredictor, references: References) -> str | None:
    """The same for one user among many, whom the others must not hide."""
    evidence = _weigh_evidence(user, references, np.zeros(user.task.graph.size))
    return _describe_lean(evidence) if log_mean(evidence) >= math.log(_ODDS_OF_A_MEMBER) else None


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
