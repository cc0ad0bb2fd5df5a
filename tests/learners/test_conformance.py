from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfgraph.bounds.formulas.losses import measure
from cfgraph.learners.ltr.ltr import LTR
from cfgraph.learners.registry import registry
from cfgraph.plugin import Learner
from cfgraph.testing import check_learner
from tests.support import (
    RATED_LEARNERS,
    fitted_on,
    graph_of,
    new_user,
    proved_bounds,
    stars,
)

VARIANTS = [
    *((name, {}) for name in RATED_LEARNERS),
    *((name, {"stable": True, "centre": False}) for name in ("cm", "llreg", "gmf")),
    ("ltr", {"pseudo_weight": 2.0, "radius": 0.6}),
    ("ltr", {"ridge": 50.0}),
    ("laplacian", {"centre": False, "ridge": 20.0}),
    ("mst", {"clusters": 1}),
]


@pytest.mark.parametrize(
    ("name", "chosen"),
    [*VARIANTS, *(("diffusion", {"filter": kind}) for kind in ("ridge", "step", "polynomial"))],
    ids=str,
)
def test_the_built_in_learners_conform(name, chosen):
    check_learner(registry.find(Learner, name), **chosen)


@pytest.mark.parametrize(
    ("method", "fault", "complaint"),
    [
        ("stability", lambda self, task, state: 0.05, "one swap moves"),
        ("norm_ball", lambda self, task, state: (0.01, 1.0), "norm_ball"),
        ("maximise", lambda self, task, state, signs: np.zeros(len(signs)), "maximise"),
        ("log_prior", lambda self, task, state: 0.0, "log_prior"),
        (
            "contributions",
            lambda self, task, state: np.ones((len(task.targets), len(task.rated))),
            "sum",
        ),
        (
            "prefixes",
            lambda self, task, state, at: np.tile(self.complete(task, state), (len(at), 1)),
            "looks ahead",
        ),
        ("complete", lambda self, task, state: np.arange(len(task.targets)) / 9, "other targets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_suite_catches_a_false_declaration(method, fault, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_learner(type("Faulty", (LTR,), {"name": "faulty", method: fault}))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "chosen"), VARIANTS, ids=str)
@settings(max_examples=5)
@given(
    seed=st.integers(0, 10**6),
    m=st.integers(1, 5),
    truth=st.lists(st.sampled_from([1, 1, 3, 5, 5]), min_size=7, max_size=7),
    likes=st.booleans(),
)
def test_over_every_partition_beta_and_delta_hold(name, chosen, seed, m, truth, likes):
    graph = graph_of(stars(12, 7, seed=seed), "likes" if likes else "ratings", neighbours=2)
    truth = np.where(np.array(truth) > 3, 1.0, -1.0) if likes else np.array(truth, float)
    fitted = fitted_on(graph, name, **chosen)
    predicted, failures, betas = {}, {}, []
    for sample in combinations(range(7), m):
        user, hidden = new_user(fitted, sample, truth[list(sample)]), ~np.isin(range(7), sample)
        predicted[frozenset(sample)] = served = user.predict(np.arange(7))
        for bound in proved_bounds(user, 0.3):
            if bound.status == "proved":
                error = measure(bound.metric, served[hidden], truth[hidden], graph.scale)
                failures.setdefault((bound.bound, bound.metric), []).append(
                    error > bound.value + 1e-9
                )
                betas += [bound] * (bound.bound == "uniform-stability")
    assert len(failures) >= 4
    assert all(np.mean(failed) <= 0.3 for failed in failures.values())
    for bound in betas[:2]:
        power = 2 if bound.metric == "rmse" else 1
        costs = {sample: np.abs(served - truth) ** power for sample, served in predicted.items()}
        swaps = (
            np.abs(costs[a] - costs[b]).max() for a, b in combinations(costs, 2) if len(a - b) == 1
        )
        assert max(swaps) <= bound.complexity
