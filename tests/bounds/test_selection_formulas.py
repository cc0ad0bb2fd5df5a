"""The selection-stability theorem: exactly on tiny cases, and simulated at the premise's edge."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom

from cfgraph.bounds.formulas.selection import HELD_OUT, covered_limit, mean_limit, weigh


def failure_chances(losses, shares, weights, selection, claimed, delta, sizes=(7, 7, 7)):
    """Of the limit on μ*, and of the bound, over every way to hold out pairs of three kinds."""
    losses, shares, weights, selection = map(np.array, (losses, shares, weights, selection))
    sizes = np.array(sizes)
    odds = selection * shares / weights
    held = odds / (1 + odds)
    mean = np.average(losses, weights=sizes * (1 - held) * shares)
    chances = np.zeros(2)
    for counts in map(np.array, product(*map(range, sizes + 1))):
        limit = mean_limit(losses.repeat(counts), weights.repeat(counts), claimed, delta)
        unrated = (sizes - counts) * shares
        bound = covered_limit(limit, unrated.sum(), sizes * shares @ shares, delta)
        failed = np.array([limit < mean, bound < unrated @ losses - 1e-12])
        chances += binom.pmf(counts, sizes, held).prod() * failed
    return chances


@pytest.mark.slow
@pytest.mark.parametrize(
    ("losses", "shares", "weights", "selection", "claimed"),
    [
        ((0, 0, 1), (1, 1, 1), (1, 1, 1), (1, 1, 1), 1),
        ((0, 0, 1), (1, 1, 1), (1, 1, 1), (1.2, 1.2, 0.3), 4),
        ((0, 0.2, 1), (1, 1, 0.4), (0.5, 1, 1), (1, 1, 0.5), 2),
        ((0, 0.9, 1), (1, 0.6, 1), (1, 1, 0.7), (0.8, 0.2, 0.2), 4),
        ((0, 0.1, 0.7), (1, 1, 1), (1, 1, 1), (0.3, 0.3, 3), 1),  # errors are more likely given
    ],
)
def test_the_chance_of_a_failure_is_at_most_delta(losses, shares, weights, selection, claimed):
    of_mean, of_bound = failure_chances(losses, shares, weights, selection, claimed, 0.3)
    assert of_mean <= 0.3 and of_bound <= 0.6


def test_the_enumeration_finds_a_false_premise_and_some_failures_under_the_true_one():
    case = (0, 0, 1), (1, 1, 1), (1, 1, 1), (1.2, 1.2, 0.3)
    sizes = 40, 0, 10
    assert failure_chances(*case, claimed=1, delta=0.3, sizes=sizes)[0] > 0.5
    assert 0 < failure_chances(*case, claimed=4, delta=0.3, sizes=sizes)[0] <= 0.3


def population(users, items, density, planted, ratio):
    """Odds are activity times popularity, and `ratio` times lower for the 30% of bad pairs."""
    random = np.random.default_rng(0)
    activity, popularity = random.normal(size=(users, 1)), random.normal(size=(1, items))
    trait = {
        "rare items": popularity + 0 * activity,
        "light users": activity + 0 * popularity,
        "both": activity + popularity,
        "dislikes": random.random((users, items)),
    }[planted]
    is_bad = trait <= np.quantile(trait, 0.3)
    logits = activity + popularity - np.log(ratio) * is_bad
    return expit(logits + brentq(lambda c: expit(logits + c).mean() - density, -20, 20)), is_bad


def bound_over_truth(chances, is_bad, claimed, seed):
    random = np.random.default_rng(seed)
    is_rated = random.random(chances.shape) < chances
    is_held = is_rated & (random.random(chances.shape) < HELD_OUT)
    weights = weigh(*np.nonzero(is_rated & ~is_held), chances.shape)
    held, unrated = np.nonzero(is_held), np.nonzero(~is_rated)
    mean = mean_limit(1.0 * is_bad[held], weights.as_evidence(*held), claimed, 0.045)
    shares = weights.covered(*unrated)
    total = covered_limit(mean, shares.sum(), weights.squares, 0.005) + (1 - shares).sum()
    return total / is_bad[unrated].sum()


@pytest.mark.parametrize("planted", ["rare items", "light users", "both", "dislikes"])
@pytest.mark.parametrize("shape", [(600, 200, 0.08), (1000, 100, 0.5)], ids=["sparse", "dense"])
def test_it_holds_at_the_edge_of_the_premise_as_a_reader_takes_it(shape, planted):
    """Weights from the product of two counts fail most of the dense runs."""
    ratios = np.array(
        [
            [bound_over_truth(*design, ratio, seed) for seed in range(8)]
            for ratio in (1, 4)
            for design in [population(*shape, planted, ratio)]
        ]
    )
    assert (ratios < 1).sum() <= 1
    assert ratios[0].mean() < 1.6


def test_it_holds_where_users_reach_further_into_the_tail_as_they_rate_more():
    """The odds are no product of activity and popularity, and the errors lie where they are low."""
    random = np.random.default_rng(99)
    activity = random.normal(size=(1000, 1))
    popularity = random.normal(size=(1, 200))
    is_bad = (activity + popularity < 0) & (random.random((1000, 200)) < 0.5)
    logits = activity + popularity - 0.6 * activity * popularity - 2.5 - np.log(4) * is_bad
    assert min(bound_over_truth(expit(logits), is_bad, 4, seed) for seed in range(10)) > 1


def test_it_fails_beyond_the_premise():
    assert bound_over_truth(*population(1000, 100, 0.2, "dislikes", 16), 4, 0) < 0.8


def test_the_sums_equal_those_over_all_pairs():
    is_kept = np.random.default_rng(0).random((300, 80)) < population(300, 80, 0.05, "both", 1)[0]
    weights = weigh(*np.nonzero(is_kept), is_kept.shape)
    users, items = np.nonzero(~is_kept)
    shares = weights.covered(users, items)
    assert (weights.total, weights.squares) == pytest.approx((shares.sum(), shares @ shares))
    is_cold = ~is_kept.any(axis=1)[users] | ~is_kept.any(axis=0)[items]
    assert is_cold.any() and np.array_equal(shares == 0, is_cold)
    assert weights.evidence.min() > 0 and weights.evidence.max() == weights.shares.max() == 1
