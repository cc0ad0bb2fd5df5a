"""The bound and the correction on public data whose unrated items are known."""

import pandas as pd
import pytest

from benchmarks import unrated
from benchmarks.proved import LEARNERS, Jester
from benchmarks.unrated import Selected, after_answers, bounds_of, errors_of
from tests.support import needs_data

pytestmark = needs_data


@pytest.fixture(scope="module")
def jokes():
    return Jester.read().complete


def bound_and_truth(data, **options):
    model = data.fit(calibrate=False, **options)
    bound = bounds_of(model, data.rated["user"].iloc[0]).loc["mae"]
    return bound, errors_of(model, data.unrated)["error"].abs().mean()


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_bound_on_coat(learner, without_lists):
    bound, truth = bound_and_truth(Selected.coat(), learner=learner)
    assert bound["status"] == "conditional" and truth < bound["value"] <= 1.95 * truth


def test_selection_on_jester_within_the_premise_and_far_beyond_it(jokes, without_lists):
    bound, truth = bound_and_truth(Selected.jester(jokes, unrated.FOUR_TIMES))
    assert bound["status"] == "conditional" and truth < bound["value"] and not bound["vacuous"]
    assert bound_and_truth(Selected.jester(jokes, unrated.FAVOURITES))[0]["status"] == "heuristic"


def mean_after_answers(data, draws):
    model = data.fit(calibrate=False)
    return pd.DataFrame([after_answers(model, data, seed) for seed in range(draws)]).mean()


def test_answers_improve_coat(without_lists):
    found = mean_after_answers(Selected.coat(), draws=5)
    assert found["after"] <= 0.9 * found["before"]
    assert 0.88 <= found["covered_after"] <= 0.92


def test_answers_do_little_harm_without_selection(jokes, without_lists):
    found = mean_after_answers(Selected.jester(jokes, unrated.NO_SELECTION), draws=4)
    assert found["after"] <= 1.02 * found["before"]
    assert 0.88 <= found["covered_after"] <= 0.92
