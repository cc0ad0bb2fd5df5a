"""The proved inequalities over every possible draw of tiny cases, and on ratings built to fail."""

import math
from itertools import combinations, permutations, product

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import binom, hypergeom

from cfgraph.bounds.formulas import customers
from cfgraph.bounds.formulas.betting import TILTS, asked_limit, log_evidence, log_wealth, stake
from cfgraph.bounds.formulas.losses import METRICS, measure
from cfgraph.bounds.formulas.sequential import Prefixes, sequential_bound
from cfgraph.bounds.formulas.stability import HeldOut, gap_between, held_out_limit, served_error
from cfgraph.data.scale import Scale

UNIT = Scale(0, 1, threshold=0.5)
PRIOR = np.array([0.0, 0.1, 0.0, 0.9, 0.3, 0.0])
TINY_USERS = [[1, 0, 0, 1, 0, 0], [1, 1, 0, 0, 0, 0], [0, 0, 1, 0, 1, 1], [0, 0.1, 1, 0.9, 0.3, 0]]


def fitted(ratings, kept):
    """A learner that shifts the prior by half its mean residual, and memorises what it saw."""
    kept = list(kept)
    predictions = PRIOR + (np.mean(ratings[kept] - PRIOR[kept]) / 2 if kept else 0)
    predictions[kept] = ratings[kept]
    return predictions.clip(0, 1)


def others(items, n=6):
    return [item for item in range(n) if item not in items]


@pytest.mark.parametrize("metric", METRICS)
def test_the_step_to_the_served_error_holds_for_any_ratings(metric):
    random = np.random.default_rng(0)
    slack = []
    for _ in range(300):
        refits = random.random((3, 2))
        served, ratings = random.random((2, 2))
        weights = random.dirichlet(np.ones(3))
        power = 2 if metric == "rmse" else 1
        limit = weights @ [measure(metric, row, ratings, UNIT) ** power for row in refits]
        bound = served_error(metric, limit, gap_between(metric, served, refits, weights, UNIT))
        slack.append(bound - measure(metric, served, ratings, UNIT))
    assert -1e-12 <= min(slack) < 0.01


def every_split(ratings, m, k):
    """For each S and each split of it: the held-out losses, and the refit's true loss on U."""
    for rated in combinations(range(6), m):
        for held in combinations(rated, k):
            errors = np.abs(fitted(ratings, set(rated) - set(held)) - ratings)
            yield HeldOut(errors[list(held)], k / (6 - m)), errors[others(rated)].mean()


@pytest.mark.parametrize("delta", [0.1, 0.4, 0.8])
def test_measured_stability_over_every_draw_and_split(delta):
    for ratings, (m, k) in product(np.array(TINY_USERS), [(2, 1), (3, 2), (4, 3), (5, 4)]):
        cases = list(every_split(ratings, m, k))
        failed = [held_out_limit("mae", [x], k, 1.0, delta) < truth for x, truth in cases]
        assert np.mean(failed) <= delta


@pytest.mark.parametrize("delta", [0.3, 0.8])
def test_measured_stability_over_every_draw_of_two_users(delta):
    first = every_split(np.array(TINY_USERS[0], float), 2, 1)
    second = every_split(np.array(TINY_USERS[2], float), 5, 1)
    failed = [
        held_out_limit("mae", [x, y], 1, 1.0, delta) < (truth + other) / 2
        for (x, truth), (y, other) in product(first, second)
    ]
    assert np.mean(failed) <= delta


def test_measured_stability_is_its_formula():
    users = [HeldOut(np.array([0.5, 1.0, 3.0]), 0.5), HeldOut(np.array([2.0]), 0.1)] * 400
    bet = (1 - math.exp(-math.sqrt(2 * math.log(20) / 1600) / 0.15)) / (4 * 1.5)
    first = sum(math.log(1 - bet * 1.5 * x) for x in (0.5, 1, 3)) / 3
    growth = (first + math.log(1 - bet * 1.1 * 2)) / 2
    expected = (1 - math.exp(growth - math.log(20) / 1600)) / bet - (0.5 * 1.5 + 0.1 * 2) / 2
    assert held_out_limit("mae", users, 2, 4.0, 0.05) == pytest.approx(expected)


def worst_rate_of_one_user(limit_of, n=100, k=40):
    """The user rates exactly the prior, but for j items at the far end. Exact, and over all j."""
    found = np.arange(k + 1)
    limits = np.array([limit_of(1.0 * (np.arange(k) < count), k / (n - k)) for count in found])
    return max(hypergeom.pmf(found, n, j, k) @ (limits < (j - found) / (n - k)) for j in range(n))


def sound(losses, ratio):
    return held_out_limit("mae", [HeldOut(losses, ratio)], len(losses), 1.0, 0.05)


def test_rare_extremes_break_only_a_weakened_stability_bound():
    def halved(losses, ratio):
        return (sound(losses, ratio) + losses.mean()) / 2

    def without_the_ratio(losses, ratio):
        return sound(losses, 0.0) - ratio * losses.mean()

    assert 0.01 < worst_rate_of_one_user(sound) <= 0.05
    assert worst_rate_of_one_user(halved) > 0.1
    assert worst_rate_of_one_user(without_the_ratio, n=50) > 0.1


@pytest.mark.parametrize("metric", METRICS)
def test_coin_flips_of_a_population_break_only_a_halved_bound(metric):
    found = np.arange(101)
    each = (
        [HeldOut(np.array([1.0 * (user < ones)]), 0.0) for user in range(100)] for ones in found
    )
    limits = np.array([held_out_limit(metric, users, 1, 1.0, 0.05) for users in each])

    def worst_rate(limits):
        return max(binom.pmf(found, 100, p) @ (limits < p) for p in np.linspace(0.001, 0.99, 400))

    assert worst_rate(limits) <= 0.05 < worst_rate((limits + found / 100) / 2)


@pytest.mark.parametrize("q", [1, 2, 3])
def test_balancing_random_signs_keeps_this_share_of_them(q):
    signs = np.array(list(product([-1, 1], repeat=2 * q)))
    flipped = np.abs(signs.sum(axis=1)) / 2
    assert customers.sign_agreement(q) == pytest.approx(np.mean(1 - 2 * flipped / (2 * q)))


@pytest.mark.parametrize("m", [1, 2, 3, 5])
def test_the_exponential_moment_of_the_rademacher_bound_over_every_draw(m):
    """E exp sup_g [λD - λ²ρ²/(2θ)] ≤ (1 - θ)^-½, for a kernel of rank 2 and a fine grid of g."""
    features = np.array([[1, 0], [1, 0.2], [-1, 0], [-1, 0.5], [0.8, -1], [-0.9, 1]])
    weights = np.array(list(product(np.linspace(-0.6, 0.6, 61), repeat=2)))
    members = (0.5 + weights @ features.T).clip(0, 1)
    rho = customers.complexities(np.square(weights).sum(1), np.square(features).sum(1), m)
    shares = []
    for ratings, theta, tilt in product(TINY_USERS, (0.1, 0.5), (1, 10)):
        excess = np.abs(members - ratings) - np.abs(0.5 - np.array(ratings))
        suprema = []
        for rated in map(list, combinations(range(6), m)):
            gaps = excess[:, others(rated)].mean(1) - excess[:, rated].mean(1)
            suprema.append((tilt * gaps - tilt**2 * rho**2 / (2 * theta)).max())
        shares.append(math.log(np.exp(suprema).mean()) / (-math.log1p(-theta) / 2))
    assert 0.05 < max(shares) <= 1


def test_the_rademacher_bound_is_its_formula():
    prior_losses = [np.array([1.0, 0.5, 2.0]), np.array([0.2, 0.4])] * 50
    rho = customers.complexities(np.array([0.0, 0.002]), np.arange(1.0, 8), 3)
    assert rho[1] == pytest.approx(math.sqrt(27 * 0.002) / (3 * (1 - 20 / 64)))
    users = [
        customers.Customer(own, 3.0, 4, np.array([own.mean(), 0.1]), rho, np.array([0.6, 0.2]))
        for own in prior_losses
    ]
    least = minimize_scalar(
        lambda theta: (2 * math.log(40) / 100 - math.log(1 - theta)) / theta, bounds=(0, 1)
    )
    cost = math.sqrt(least.fun) * (rho[1] ** 2 / 0.08 + 0.08) / 2
    prior = held_out_limit("mae", [HeldOut(own, 2 / 4) for own in prior_losses], 2, 3.0, 0.025)
    expected = prior + 0.1 - (3.5 / 3 + 0.3) / 2 + cost + 0.2
    found = customers.customers_bound(users, 4.0, 0.05)
    assert found[1:] == pytest.approx((expected, rho[1]), rel=1e-4)


def test_a_class_that_memorises_coin_flips_pays_for_it():
    """With K = I, g fits S and learns nothing. Without its complexity the bound would fail."""
    shifts = np.array([0.0, 0.1, 0.5])
    rho = customers.complexities(10 * shifts**2, np.ones(20), 10)
    user = customers.Customer(np.full(10, 0.5), 0.5, 10, 0.5 - shifts, rho, np.zeros(3))
    assert 0.5 <= customers.customers_bound([user] * 500, 1.0, 0.05).value < 0.53
    free = user._replace(complexities=np.zeros(3))
    assert customers.customers_bound([free] * 500, 1.0, 0.05).value < 0.5


def prefixes_of(ratings, orders, lengths):
    columns = [[*order, *others(order)] for order in orders]
    stages = [[fitted(ratings, own[:length])[own] for length in lengths] for own in columns]
    return Prefixes(np.array(lengths), ratings[np.array(orders)], np.array(stages))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("m", "count", "lengths"), [(3, 1, [0, 1, 2]), (2, 2, [0])])
def test_the_sequential_bound_over_every_draw_and_order(metric, m, count, lengths):
    for ratings, delta in product(np.array(TINY_USERS), (0.3, 0.8)):
        failed = []
        for rated in combinations(range(6), m):
            served = fitted(ratings, rated)[others(rated)]
            truth = measure(metric, served, ratings[others(rated)], UNIT)
            for orders in product(permutations(rated), repeat=count):
                prefixes = prefixes_of(ratings, orders, lengths)
                failed.append(sequential_bound(metric, prefixes, served, UNIT, delta) < truth)
        assert np.mean(failed) <= delta


def test_rare_extremes_break_only_a_weakened_sequential_bound():
    random = np.random.default_rng(0)
    rates = []
    for j in (4, 5, 6, 8):
        ratings = np.array([random.permutation(100)[:50] < j for _ in range(250)], float)
        each = (Prefixes(np.array([0]), own[None], np.zeros((1, 1, 100))) for own in ratings)
        bounds = np.array([sequential_bound("mae", own, np.zeros(50), UNIT, 0.05) for own in each])
        truth = (j - ratings.sum(axis=1)) / 50
        rates.append([np.mean(bounds < truth), np.mean((bounds + ratings.mean(1)) / 2 < truth)])
    sound_rate, halved_rate = np.max(rates, axis=0)
    assert sound_rate <= 0.05 < halved_rate


def test_the_sequential_bound_is_its_formula_step_by_step():
    random = np.random.default_rng(0)
    m = 5
    n = 12
    stages = random.uniform(1.5, 4, (2, 3, n))
    ratings = random.integers(1, 6, (2, m)) * 1.0
    served = random.uniform(2, 4, n - m)
    steps = []
    for order, t in product(range(2), range(m)):
        stage = [0, 1, 1, 2, 2][t]
        h = stages[order, stage]
        worst = np.maximum(h - 1, 5 - h) ** 2
        unseen = worst[[0, 1, 3][stage] :]
        ceiling = (unseen.mean() + unseen.max()) / 2
        excess = np.maximum(worst - ceiling, 0)
        loss = (h[:m] - ratings[order]) ** 2
        steps.append(
            (n - t, ceiling, loss[t] - excess[t], loss[t:].sum() - excess[t:].sum(), h[m:])
        )
    left, ceiling, x, known, refits = map(np.array, zip(*steps, strict=True))
    b = 0.99 / ceiling
    limit = x.mean()
    for _ in range(3):
        c = np.minimum((known + (n - m) * max(limit, 0)) / left, 0.9 * ceiling)
        a = b / (1 - b * c)
        w = a * (n - m) / left
        total = np.log((1 - b * c) / (1 - b * x)) + a * c - a * known / left
        limit = (2 * math.log(20) + total.sum()) / w.sum()
    average = np.average(refits, 0, w)
    scatter = np.average(((refits - average) ** 2).mean(1), weights=w)
    expected = math.sqrt(limit - scatter) + np.sqrt(np.mean((served - average) ** 2))
    prefixes = Prefixes(np.array([0, 1, 3]), ratings, stages)
    assert sequential_bound("rmse", prefixes, served, Scale(1, 5), 0.05) == pytest.approx(expected)


POOLS = [[1, 0, 0, 0, 0], [1, 1, 0.2, 0, np.nan], [0.9, np.nan, np.nan, 0, 0.4]]


@pytest.mark.parametrize("pool", POOLS)
def test_the_wealth_at_the_true_mean_is_a_martingale_despite_skips(pool):
    orders = np.array(list(permutations(pool)))
    wealth = np.exp([log_wealth(order, np.nanmean(pool), 5, 1.0, 0.9) for order in orders])
    assert wealth.mean(axis=0) == pytest.approx(np.ones(5))
    higher = np.exp([log_wealth(order, np.nanmean(pool) + 0.1, 5, 1.0, 0.9) for order in orders])
    assert (higher >= wealth).all()


@pytest.mark.parametrize("pool", POOLS)
def test_the_asked_bound_over_every_order(pool):
    for delta, asked in [(0.25, 5), (0.6, 2)]:
        limits = [asked_limit("mae", np.array(o), 5, 1.0, delta) for o in permutations(pool, asked)]
        assert np.mean(np.array(limits) < np.nanmean(pool)) <= delta


def test_the_asked_bound_is_nearly_exact_for_rare_extremes():
    """The chance that 20 questions miss j extremes crosses δ just where the bound lies."""
    limit = asked_limit("mae", np.zeros(20), 100, 1.0, 0.05)
    j = math.ceil(100 * limit)
    assert hypergeom.pmf(0, 100, j, 20) <= 0.05 < hypergeom.pmf(0, 100, j - 2, 20)


def test_a_user_who_stops_early_gains_nothing_from_the_questions_that_they_never_saw():
    stopped = np.append(np.zeros(2), np.full(97, np.nan))
    limit = asked_limit("mae", stopped, 100, 1.0, 0.05)
    assert hypergeom.pmf(0, 100, math.ceil(100 * limit), 2) <= 0.05
    as_skips = log_wealth(stopped, 0.5, 100, 1.0, stake("mae", 99, 0.05))
    assert limit > 0.5 and as_skips.max() > math.log(20)


@pytest.mark.parametrize("m", [1, 3, 6])
def test_the_evidence_against_a_uniform_draw_has_a_mean_of_at_most_one(m):
    trait = np.array([0, 0, 0.1, 0.5, 1, 1, 2, 9])
    draws = [np.isin(range(8), drawn) for drawn in combinations(range(8), m)]
    evidence = np.exp([log_evidence(trait, drawn) for drawn in draws])
    assert (evidence.mean(axis=0) <= 1 + 1e-12).all()
    assert evidence[-1, TILTS > 0].max() > 1.5 > evidence[-1, TILTS < 0].max()


def test_asking_more_later_goes_on_with_the_same_bet():
    """So the best limit of several survey lengths is that of the longest, and costs no δ."""
    answers = np.random.default_rng(0).random(160)
    limits = [asked_limit("mae", answers[:n], 1000, 1.0, 0.05) for n in (10, 40, 160)]
    planned = np.append(answers[:10], np.full(150, np.nan))
    assert limits == sorted(limits, reverse=True)
    assert asked_limit("mae", planned, 1000, 1.0, 0.05) == limits[0]
