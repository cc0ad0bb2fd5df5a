"""Counting the violations of `proved` bounds over repeated uniform draws."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from cfgraph import Recommender, read_ratings
from cfgraph.bounds.formulas.losses import measure
from cfgraph.bounds.proved import transductive
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import GraphRecipe
from cfgraph.learners.ltr.ltr import LTR
from cfgraph.plugin import GraphBuilder
from tests.support import (
    DATA,
    QUICK,
    RATED_LEARNERS,
    fitted_on,
    frame_of,
    graph_of,
    needs_data,
    new_user,
    proved_bounds,
    row_of,
    stars,
)

DELTA = 0.1


def trials(fitted, users, m, draws, delta=DELTA, kinds=None):
    """(bound, true error) by kind of bound. A user is their items and all their ratings."""
    found, random = defaultdict(list), np.random.default_rng(0)
    for draw in range(draws):
        items, ratings = users[draw % len(users)]
        shown = np.isin(np.arange(len(items)), random.permutation(len(items))[:m])
        user = new_user(fitted, items[shown], ratings[shown], items)
        served = user.predict(items[~shown])
        for bound in proved_bounds(user, delta, kinds):
            if bound.status == "proved":
                error = measure(bound.metric, served, ratings[~shown], fitted.graph.scale)
                found[bound.bound, bound.metric].append((bound.value, error))
    assert ("sequential", "rmse") in found
    return {kind: np.array(pairs) for kind, pairs in found.items()}


def worst_rate(found):
    return max(np.mean(pairs[:, 1] > pairs[:, 0] + 1e-9) for pairs in found.values())


def tightness(found):
    return np.median(np.divide(*found["sequential", "rmse"].T))


@pytest.fixture(scope="module")
def graph():
    return graph_of(stars(80, 120))


def hostile(graph, kind):
    prior = graph.moments.prior()
    if kind == "rare extremes":
        return np.where(np.arange(120) % 25 == 0, 1.0, 5.0)
    if kind == "the prior, but for a few":
        return np.where(np.arange(120) % 20 == 0, 1.0, prior)
    ratings = np.where(prior > np.median(prior), 1.0, 5.0)
    for item, nearest in enumerate(graph.neighbours.argmax(axis=1)):
        ratings[item] = 6 - ratings[nearest]
    return ratings


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rare extremes", "the prior, but for a few", "against the graph"])
@pytest.mark.parametrize("name", RATED_LEARNERS)
def test_ratings_built_to_break_the_bounds(graph, name, kind):
    user, draws = [(np.arange(120), hostile(graph, kind))], 15 if name == "mincut" else 60
    for m in (8, 60):
        assert worst_rate(trials(fitted_on(graph, name), user, m, draws)) <= DELTA


def test_a_halved_bound_is_caught(graph, monkeypatch):
    user, sound = (
        [(np.arange(120), hostile(graph, "against the graph"))],
        transductive.sequential_bound,
    )
    monkeypatch.setattr(transductive, "sequential_bound", lambda *parts: sound(*parts) / 2)
    assert worst_rate(trials(fitted_on(graph, "ltr"), user, 60, 60)) > 0.5


def test_items_that_only_this_user_rated_are_outside_x():
    random, failures = np.random.default_rng(0), []
    for _ in range(25):
        matrix = np.zeros((41, 130))
        matrix[:40, :30] = stars(40, 30)
        truth, shown = np.append(np.full(30, 1.0), np.full(100, 5.0)), random.permutation(130)[:65]
        matrix[40, shown] = truth[shown]
        model = Recommender(scale=(1, 5), select="none", calibrate=False).fit(frame_of(matrix))
        result = model.complete([40])
        bound = result.bounds.query("bound == 'sequential' and metric == 'rmse'").iloc[0]
        assert (bound.m, bound.m + bound.u) == ((shown < 30).sum(), 30)
        failures.append(np.sqrt(np.mean((result.predictions["prediction"] - 1) ** 2)) > bound.value)
    assert np.mean(failures) <= 0.05


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in RATED_LEARNERS),
        ("ltr", {"graph": "bm25"}),
        ("ltr", {"settings": {"graph.form": "lowrank", "graph.rank": 4}}),
    ],
    ids=str,
)
def test_a_training_users_ratings_reach_nothing_that_their_proved_bounds_rest_on(name, options):
    foundations = []
    for own in ({1: 5, 4: 1, 7: 3}, dict.fromkeys(range(2, 16), 1)):
        matrix = np.column_stack([stars(), np.zeros(40)])
        matrix[5], matrix[5, list(own)] = 0, list(own.values())
        recommender = Recommender(learner=name, scale=(1, 5), calibrate=False, **options).fit(
            csr_array(matrix)
        )
        model = recommender._model
        learned = model.learned
        free, view = learned.references.free_of(row_of(model.ratings, 5), learned.trained)
        probe = new_user(free, [0, 3], [5, 1], view=view).predict(np.arange(15))
        foundations.append(
            (repr(free.learner), view.catalogue.tolist(), np.append(view.prior, probe))
        )
        statuses = (
            recommender.certify([5], candidates=range(15)).groupby("bound")["status"].agg(set)
        )
        assert statuses["sequential"] == statuses["stability"] == {"proved"}
        assert statuses["rademacher" if name in ("mst", "mincut") else "uniform-stability"] == {
            "proved" if name == "ltr" and not options else "heuristic"
        }
    assert foundations[0][:2] == foundations[1][:2]
    assert foundations[0][2] == pytest.approx(foundations[1][2], abs=1e-9)


def test_tuned_settings_cost_a_training_user_a_share_of_delta(shop):
    own = shop._model.ratings.to_frame().query("user == 'u001'")
    as_training_user, as_new = (
        shop.certify("u001", bounds=["uniform-stability"]),
        shop.certify(
            history=dict(zip(own["item"], own["rating"], strict=True)), bounds=["uniform-stability"]
        ),
    )
    assert f"shared over {shop._model.learned.choices:,} settings" in as_training_user["assumes"][0]
    assert shop._model.learned.choices > 1000
    assert "shared over" not in as_new["assumes"][0]


def users_of(ratings, rows, known):
    every = (row_of(ratings, row) for row in rows)
    return [(each.items[known[each.items]], each.values[known[each.items]]) for each in every]


def as_new_users(ratings, chosen, name):
    """The learner on everyone else, and the chosen users over the items that it knows."""
    graph = build_graph(ratings.without_users(chosen), GraphRecipe())
    return fitted_on(graph, name), users_of(
        ratings, np.flatnonzero(chosen), graph.moments.support > 0
    )


@pytest.fixture(scope="module")
def jester():
    ratings = read_ratings(
        [DATA / "jester/train.csv.gz", DATA / "jester/test.csv.gz"], scale=(-10, 10)
    )
    return ratings, np.diff(ratings.matrix.indptr) == 100


@needs_data
@pytest.mark.parametrize("name", RATED_LEARNERS)
def test_jesters_complete_raters(jester, name):
    fitted, users = as_new_users(*jester, name)
    found = trials(fitted, users, 50, 60 if name == "mincut" else 200, delta=0.05)
    assert worst_rate(found) <= 0.05


@needs_data
@pytest.mark.parametrize(("m", "target"), [(50, 1.75), (100, 1.6)])
def test_the_sequential_bound_is_tight_on_movielens(m, target):
    ratings = read_ratings(DATA / "movielens-small/ratings.csv")
    heavy, parts = np.diff(ratings.matrix.indptr) >= 250, []
    for fold in range(3):
        fitted, users = as_new_users(ratings, heavy & (np.arange(671) % 3 == fold), "ltr")
        parts.append(trials(fitted, users, m, 3 * len(users), 0.05, ["sequential"]))
    found = {kind: np.vstack([part[kind] for part in parts]) for kind in parts[0]}
    assert worst_rate(found) <= 0.05
    assert tightness(found) <= target


def test_a_premise_that_is_known_to_fail_makes_a_bound_heuristic():
    frame = frame_of(np.minimum(stars(), 4))
    model = Recommender(select="none").fit(
        pd.concat([frame, pd.DataFrame([[99, 1, 5.0], [99, 2, 3.0]], columns=frame.columns)])
    )

    def sequential(*users, **options):
        return model.certify(*users, bounds=["sequential"], **options).iloc[0]

    assert (
        sequential([3]).status == "proved" and "declare it with `scale`" in sequential([3]).assumes
    )
    assert sequential(history={1: 2, 2: 4}, candidates=range(8)).status == "proved"
    assert sequential(history={1: 2, 2: 4}, candidates=[5, 6]).status == "heuristic"
    assert sequential(history={1: 6}).status == "heuristic"  # off the inferred scale
    assert sequential([99]).status == "heuristic"  # the scale rests on their one 5


def test_too_little_data_gives_a_trivial_bound_that_says_so():
    model = Recommender(scale=(1, 5)).fit(frame_of(stars(6, 8)))
    calibrated = model.certify([1]).query("bound == 'calibrated' and scope == 'user'")
    assert (
        calibrated["vacuous"].all() and calibrated["assumes"].str.contains("too little data").all()
    )
    assert model.certify(["nobody"], bounds=["sequential"])["vacuous"].all()
    assert model.certify([0]).empty  # they rated everything
    assert model.predict([(1, 0)])[["lower", "upper"]].to_numpy().tolist() == [[1, 5]]


class Peeking(LTR):
    """Each prefix has seen the rating that it is asked about."""

    name = "peeking"

    def complete(self, task, state):
        known = dict(zip(task.rated.tolist(), task.residuals, strict=True))
        task.ratings[:] = 3  # and it spoils its task
        return np.array([known.get(item, 0.0) for item in task.targets.tolist()])

    def prefixes(self, task, state, lengths):
        return np.array([self.complete(task.keeping(slice(t + 1)), state) for t in lengths])


def test_nothing_that_a_plugin_computes_carries_a_proof():
    random, truth = np.random.default_rng(0), np.tile([1.0, 5.0], 200)
    model = Recommender(learner=Peeking, scale=(1, 5), **QUICK).fit(frame_of(stars(30, 400)))
    for _ in range(5):
        shown = random.permutation(400)[:120]
        result = model.complete(history=dict(zip(shown.tolist(), truth[shown], strict=True)))
        errors = result.predictions["prediction"] - truth[result.predictions["item"]]
        proved = result.bounds.query("status == 'proved'").set_index("metric")
        assert set(proved["bound"]) == {"sequential"}
        assert proved["value"]["rmse"] >= np.sqrt(np.mean(errors**2)) > 1.9


def test_a_plugins_graph_carries_no_proof_either():
    class Columns(GraphBuilder):
        name = "columns"

        def features(self, ratings, seed):
            return ratings.T

    model = Recommender(graph=Columns, scale=(1, 5), **QUICK).fit(frame_of(stars()))
    statuses = model.certify(history={1: 2, 2: 4}).groupby("bound")["status"].agg(set)
    assert (statuses["stability"], statuses["sequential"]) == ({"claimed"}, {"proved"})


def test_candidates_that_were_chosen_for_a_user_are_never_proved(shop):
    history = {"wok": 5, "kettle": 2}
    asked = {"history": history, "candidates": [*history, "whisk", "toaster", "loaf-tin"]}
    assert set(shop.rerank(**asked).bounds.query("scope == 'user'")["status"]) == {"heuristic"}
    proved = shop.certify(**asked).query("status == 'proved'")
    assert len(proved) and proved["assumes"].str.contains("must not depend on this user").all()
