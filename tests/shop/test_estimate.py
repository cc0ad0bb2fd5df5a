"""The interval, against simulated customers."""

import numpy as np
import pytest
from scipy.stats import ttest_ind

from cfgraph.shop.lift.estimate import Comparison, estimate, smallest_lift


def customers(size, random):
    """Their past spending and their next, where a few wholesalers spend most of the money."""
    scale = random.lognormal(3, 1.6, size)
    comes = random.random(size) < scale / (scale + 60)
    return scale * random.lognormal(0, 0.4, size), comes * scale * random.lognormal(0, 0.6, size)


@pytest.mark.parametrize("control", [60, 500])
def test_without_an_effect_the_interval_holds_zero_whatever_the_tails(control):
    random = np.random.default_rng(0)
    past, revenue = customers(1000, random)
    for outcomes in (revenue, (revenue > 0) * 1.0, (revenue > 100) * 1.0):
        comparison = Comparison(outcomes, [past, np.sqrt(past)], control)
        found = [comparison.between(random.permutation(1000) < control) for _ in range(1500)]
        assert 0.93 <= np.mean([each.lower <= 0 <= each.upper for each in found]) <= 0.98


def test_on_normal_outcomes_it_is_welchs_interval():
    is_control = np.arange(600) < 200
    outcomes = np.random.default_rng(1).normal(size=600) + 0.1 * ~is_control
    welch = ttest_ind(outcomes[~is_control], outcomes[is_control], equal_var=False)
    found = estimate(outcomes, is_control)
    assert (found.lower, found.upper) == pytest.approx(welch.confidence_interval(), abs=0.015)
    assert found.difference == pytest.approx(found.send - found.control)


def test_the_smallest_lift_is_found_four_times_in_five_and_without_bias():
    random = np.random.default_rng(2)
    is_control = np.arange(400) < 200
    effect = smallest_lift(0.5, 200, 200, is_count=True)
    found = []
    for _ in range(100):
        chances = random.gamma(2, 0.25, 400)
        hits = random.poisson(chances + effect * ~is_control).astype(float)
        found.append(estimate(hits, is_control, [chances]))
    assert 0.75 <= np.mean([each.lower > 0 for each in found]) <= 0.95
    assert np.mean([each.lower <= effect <= each.upper for each in found]) >= 0.9
    assert np.mean([each.difference for each in found]) == pytest.approx(effect, abs=0.02)


def test_the_past_narrows_the_interval_and_noise_does_not_widen_it():
    random = np.random.default_rng(3)
    past, revenue = customers(2000, random)
    is_control = np.arange(2000) < 1000
    plain, informed, noisy = (
        estimate(revenue, is_control, clues) for clues in ([], [past], [random.random(2000)])
    )
    assert informed.upper - informed.lower < 0.85 * (plain.upper - plain.lower)
    assert noisy.upper - noisy.lower < 1.02 * (plain.upper - plain.lower)
    assert informed.difference == pytest.approx(plain.difference - informed.head_start)
