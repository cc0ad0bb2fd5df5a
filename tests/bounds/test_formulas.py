import math
from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import hypergeom

from cfgraph.bounds.formulas import rademacher
from cfgraph.bounds.formulas.betting import mean_upper_bound
from cfgraph.bounds.formulas.conformal import conformal_quantile
from cfgraph.bounds.formulas.rademacher import counting_bound
from cfgraph.bounds.formulas.stability import stability_slack
from cfgraph.learners.cuts.mst import component_supremum


def mean_lower_bound(values, delta):
    return 1 - mean_upper_bound(1 - values, delta)


def test_the_stability_check_value():
    assert stability_slack(0.01, 16, 100, 900, 0.05) == pytest.approx(2.30755, abs=1e-5)


@pytest.mark.parametrize(
    ("errors", "m", "u", "log_prior"), [(0, 10, 30, -1), (4, 25, 200, -3.5), (9, 9, 5, 0)]
)
def test_the_counting_bound_inverts_the_hypergeometric_tail(errors, m, u, log_prior):
    plausible = [
        k
        for k in range(errors, errors + u + 1)
        if hypergeom.cdf(errors, m + u, k, m) > 0.05 * math.exp(log_prior)
    ]
    assert counting_bound(errors, m, u, log_prior, 0.05) == (max(plausible) - errors) / u


def test_the_counting_bound_does_not_underflow():
    unseen = round(8000 * counting_bound(0, 1000, 8000, -1500 * math.log(2), 0.05))
    level = math.log(0.05) - 1500 * math.log(2)
    assert (
        hypergeom.logpmf(0, 9000, unseen, 1000)
        > level
        >= hypergeom.logpmf(0, 9000, unseen + 1, 1000)
    )


@pytest.mark.parametrize("chance", [0.1, 0.5])
def test_the_complexity_of_components_is_that_of_enumerating_the_signs(chance):
    signs = np.array(list(product([-1, 0, 1], repeat=6)))
    weights = np.where(signs == 0, 1 - 2 * chance, chance).prod(axis=1)
    suprema = sum(np.abs(part.sum(axis=1)) for part in np.split(signs, [1, 3], axis=1))
    assert component_supremum(np.array([1, 2, 3]), chance) == pytest.approx(weights @ suprema)


def test_a_sampled_supremum_is_an_upper_limit():
    random, truth = np.random.default_rng(0), component_supremum(np.full(20, 5), 0.1)
    draws = (rademacher.draw_signs(random, 8, 100, 0.1).reshape(8, 20, 5) for _ in range(300))
    limits = [rademacher.sampled_supremum(np.abs(d.sum(2)).sum(1), 100, 0.1, 0.1) for d in draws]
    assert np.mean(np.array(limits) < truth) <= 0.1
    assert np.median(limits) < 1.4 * truth


def test_the_rademacher_slack_covers_the_largest_gap_of_every_partition():
    losses = np.random.default_rng(1).random((5, 10))
    signs = np.array(list(product([-1, 0, 1], repeat=10)))
    chance = rademacher.sign_probability(4, 6)
    supremum = np.where(signs == 0, 1 - 2 * chance, chance).prod(axis=1) @ (signs @ losses.T).max(
        axis=1
    )
    samples = [np.isin(range(10), chosen) for chosen in combinations(range(10), 4)]
    gaps = np.array([(losses[:, ~s].mean(1) - losses[:, s].mean(1)).max() for s in samples])
    assert gaps.mean() <= rademacher.rademacher_slack(supremum, 1, 4, 6, 1 - 1e-12)


def test_the_conformal_rank():
    assert conformal_quantile(np.arange(1.0, 20), 0.9) == 18
    assert conformal_quantile(np.arange(1.0, 10), 0.9) == 9
    assert conformal_quantile(np.arange(1.0, 9), 0.9) == math.inf
    assert conformal_quantile(np.arange(80.0), 0.9, np.arange(80) // 10) == math.inf  # eight users


@pytest.mark.parametrize("mean", [0.02, 0.3, 0.9])
def test_betting_bounds_hold_and_are_not_idle(mean):
    samples = (np.random.default_rng(0).random((300, 100)) < mean).astype(float)
    upper, lower = (
        np.array([bound(each, 0.1) for each in samples])
        for bound in (mean_upper_bound, mean_lower_bound)
    )
    assert max(np.mean(upper < mean), np.mean(lower > mean)) <= 0.1
    assert np.median(upper - lower) < 0.3
