"""What `top_n` left out, and which plugins a fit used."""

import numpy as np

import cfgraph
from cfgraph import Recommender
from cfgraph.plugin import Features, Learner
from tests.support import QUICK, SAMPLE, frame_of, stars


def test_top_n_says_once_what_recommend_leaves_out(stocked_file, caplog):
    model = cfgraph.load(stocked_file)
    model.recommend(history=["wok"])
    (said,) = [line for line in caplog.messages if line.startswith("Left out")]
    caplog.clear()
    model.top_n(history=["wok"], include_unavailable=True)
    assert said not in caplog.messages
    model.top_n(history=["wok"])
    model.top_n(history=["whisk"])
    assert caplog.messages.count(said) == 1


class Prior(Learner):
    name = "prior"

    def complete(self, task, state):
        return np.zeros(len(task.targets))


class Parity(Features):
    name = "parity"

    def compute(self, batch, users, items, state):
        return {"odd": items % 2}


def test_a_fit_names_only_the_plugins_that_it_used(caplog):
    fast = {"settings": {"preset": "fast"}, **QUICK}
    Recommender(graph="bm25", **fast).fit(frame_of(stars()))
    Recommender(**QUICK).fit(frame_of(stars(150, 160, density=0.25)))  # ranked by popularity
    assert "This model uses" not in caplog.text
    cfgraph.register(Parity)
    Recommender(learner=Prior, **fast).fit(frame_of(stars()))
    assert f"This model uses the learner 'prior' of {__name__}. " in caplog.text
    Recommender(**QUICK).fit(SAMPLE / "orders.csv")
    assert "This model uses the group of features 'parity' of Parity. " in caplog.text
