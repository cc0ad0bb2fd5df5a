"""The audit finds each way in which a calibrated promise has failed, once its cause is put back."""

import numpy as np
import pytest

import cfgraph
from cfgraph.bounds.calibrated import holdout
from cfgraph.bounds.calibrated.calibration import Calibration
from cfgraph.bounds.calibrated.list_record import ListRecord
from cfgraph.model.fit import calibrating
from tests.bounds import populations as p

pytestmark = pytest.mark.slow


def violated(rows, **options):
    found = cfgraph.audit(rows, learner="ltr", scale=(1, 5), select="none", **options)
    return set(
        found.query("verdict == 'violated'")[["split", "scope", "group"]].itertuples(False, None)
    )


def replacing(monkeypatch, owner, name, change):
    """The method, with its arguments changed."""
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda self, *given: sound(self, *change(*given)))


def test_ratings_hidden_at_random(monkeypatch, request):
    rows = p.dated(p.sittings().rows(np.arange(1500)))
    assert not violated(rows)
    request.getfixturevalue("few_draws")
    monkeypatch.setattr(holdout, "in_order", holdout.shuffled)
    monkeypatch.setattr(calibrating, "latest_period", lambda *_: None)
    assert {("time", "user", "all users"), ("last", "user", "all users")} <= violated(rows)


def test_short_bands_that_hold_only_long_histories(monkeypatch, few_draws):
    rows = p.noisy_newcomers().rows(np.arange(4000))
    sound = calibrating.choose.filling_bands
    monkeypatch.setattr(
        calibrating.choose,
        "filling_bands",
        lambda at, lengths, *more: sound(at[lengths[at] > 10], lengths, *more),
    )
    assert ("random", "user", "m 0 to 7") in violated(rows)


def test_a_top_band_without_an_end(monkeypatch, few_draws):
    world = p.two_tastes()
    rows, new = world.rows(np.arange(1000), stop=30), world.rows(np.arange(1000, 1400), stop=140)
    monkeypatch.setattr(Calibration, "longest", 10**6)
    name = "cfgraph.bounds.calibrated.hidden_errors.unrated_typical"
    monkeypatch.setattr(name, lambda graph, own, count: np.arange(count))
    replacing(
        monkeypatch, Calibration, "user_factor", lambda metric, m, delta: (metric, m, 5 * delta)
    )
    assert ("file", "user", "m 50 to 149") in violated(rows, test=new)


def test_one_threshold_for_all_lengths(monkeypatch, few_draws):
    rows = p.two_tastes().rows(np.arange(1400))
    replacing(monkeypatch, ListRecord, "threshold", lambda m, *more: (60, *more))
    assert ("random", "list", "--max-risk 0.2, new, m = 1") in violated(rows)


def test_the_risk_of_all_items_instead_of_the_list(monkeypatch, few_draws):
    rows, asked = p.disliked_bestsellers().rows(np.arange(2000)), {"candidates": range(300), "n": 8}
    replacing(
        monkeypatch,
        ListRecord,
        "threshold",
        lambda m, wanted, _: (m, wanted._replace(n=400, risk=0.25), None),
    )
    assert ("random", "list", "--max-risk 0.2") in violated(rows, **asked)


def test_items_shown_at_random_after_a_calibration_on_chosen_ones(few_draws):
    world, users = p.two_tastes(), np.arange(1400)
    favourites = world._replace(order=np.argsort(np.random.default_rng(0).normal(-world.truth, 1)))
    chosen = favourites.rows(users, stop=30)
    shown = world.rows(users, stop=20).merge(chosen[["user", "item"]], "left", indicator="side")
    found = violated(chosen, test=shown.query("side == 'left_only'").drop(columns="side"))
    assert ("file", "rating", "all users") in found
