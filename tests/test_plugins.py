from importlib.metadata import EntryPoint
from types import SimpleNamespace

import numpy as np
import pytest

import cfgraph
from cfgraph import CfgraphError, Recommender
from cfgraph.learners import registry
from cfgraph.plugin import Batch, BoundMethod, Features, GraphBuilder, Learner, hookimpl
from cfgraph.testing import check_learner
from tests.support import QUICK, ROOT, SAMPLE, frame_of, stars

EXAMPLES = {
    "neighbour-mean": ROOT / "plugins/minimal/neighbour_mean.py",
    "als-ltr": ROOT / "plugins/als-ltr/als_ltr.py",
}


class Mean(Learner):
    name = "mean"
    needs = frozenset()

    def complete(self, task, state):
        return np.full(len(task.targets), task.residuals.sum() / (len(task.rated) + 2))


def variant(**members):
    return type("Variant", (Mean,), members)


def fit(learner, **options):
    return Recommender(learner=learner, scale=(1, 5), **QUICK, **options).fit(frame_of(stars()))


def statuses(bounds):
    return dict(zip(bounds["bound"], bounds["status"], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_plugin_conforms_and_gets_every_command(cli, name, tmp_path, few_draws):
    installed = name in registry.registry.all(Learner)
    plugin = [] if installed else ["--plugin", EXAMPLES[name]]
    cli(
        "fit", SAMPLE / "ratings.csv", "--learner", name, "-o", model := tmp_path / "m.cfg", *plugin
    )
    check_learner(registry.registry.find(Learner, name))
    lists = cli.frame("recommend", model, "--user", "u001", *plugin)
    assert (lists["upper"] - lists["lower"]).mean() < 3
    known, new = (
        statuses(cli.frame("certify", model, *whom, *plugin))
        for whom in (["--user", "u001"], ["--history", "wok=5"])
    )
    assert (known["sequential"], new["sequential"]) == ("heuristic", "proved")  # u001 chose
    assert (known["stability"], new["stability"]) == ("heuristic", "claimed")
    assert new.get("uniform-stability") == ("claimed" if name == "als-ltr" else None)
    assert "Passed" in cli("audit", SAMPLE / "ratings.csv", "--learner", name, *plugin).stdout
    assert cli.frame("explain", model, "--user", "u001", "--item", lists["item"][0], *plugin)[
        "contribution"
    ].sum() == pytest.approx(lists["prediction"][0])
    assert (
        next(each for each in cli.json("learners", *plugin) if each["name"] == name)["settings"][0][
            "type"
        ]
        == "a number above 0"
    )


def test_the_example_feature_counts_a_users_items_of_the_candidates_family():
    cfgraph.register(ROOT / "plugins/features/same_family.py")
    feature = registry.registry.find(Features, "family")()
    state = feature.prepare(None, ["tea-caddy", "wok", "tea-cosy", "tea"], 0)
    batch = Batch(graph=None, indptr=np.array([0, 2, 2, 3]), items=[0, 2, 1], counts=1, ages=None)
    found = feature.compute(batch, np.array([0, 0, 1, 2, 2]), np.array([3, 1, 3, 1, 0]), state)
    assert found["items_had"].tolist() == [2, 0, 0, 1, 0]


def test_a_fit_says_when_it_leaves_a_plugins_learner_unused(cli, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text("from tests.test_plugins import Mean\nclass Mine(Mean):\n    name = 'mine'")
    asked = SAMPLE / "ratings.csv", "--plugin", plugin, "--item", "whisk"
    explain = "explain", *asked, "--user", "u001", "--select", "none"
    remedy = "add --learner mine"
    assert remedy in cli(*explain).stderr
    assert remedy not in cli(*explain, "--learner", "auto").stderr
    assert remedy not in cli("similar", *asked).stderr  # which takes no learner


def test_a_model_names_the_plugin_that_it_needs(tmp_path):
    fit(Mean).save(path := tmp_path / "m.cfg")
    with pytest.raises(CfgraphError, match=r"needs a plugin.*'mean'"):
        cfgraph.load(path)
    cfgraph.register(Mean)
    assert len(cfgraph.load(path).recommend([1], n=2)) == 2


def test_registering_again_replaces_but_never_a_built_in():
    cfgraph.register(Mean)
    assert registry.registry.find(Learner, "mean") is Mean
    assert registry.registry.find(Learner, cfgraph.register(newer := variant()).name) is newer
    with pytest.raises(CfgraphError, match="already taken by built-in"):
        cfgraph.register(variant(name="ltr"))


def test_what_a_learner_reads_decides_its_status():
    declaring = {"stability": lambda self, task, state: 1.0}
    found = statuses(fit(variant(**declaring)).certify([1]))
    assert found["stability"] == found["uniform-stability"] == "claimed"
    for leak in (
        {"needs": {"neighbours"}},
        {"needs": {"ratings"}, "prepare": lambda self, graph, seed: {}},
    ):
        found = statuses(fit(variant(**declaring, **leak)).certify([1]))
        assert found["stability"] == found["uniform-stability"] == "heuristic"
        assert found["sequential"] == "proved"
    with pytest.raises(CfgraphError, match="add 'kernel' to its `needs`"):
        fit(
            variant(complete=lambda self, task, state: task.graph.kernel.diagonal(task.targets))
        ).recommend([1])


def test_a_subclass_of_a_built_in_learner_only_claims():
    child = type("Child", (registry.registry.find(Learner, "ltr"),), {})
    assert statuses(fit(child).certify([1]))["stability"] == "claimed"


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (lambda task: task.targets * np.nan, "NaN"),
        (lambda task: np.zeros((2, 2)), "shape"),
        (lambda task: None, "shape"),
        (lambda task: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_bad_result_is_laid_at_the_plugins_door(result, words):
    with pytest.raises(CfgraphError, match=f"'mean'.*{words}"):
        fit(variant(complete=lambda self, task, state: result(task))).recommend([1])


def test_a_state_that_cannot_be_saved_is_named(tmp_path):
    with pytest.raises(CfgraphError, match="'mean' cannot be saved"):
        fit(variant(prepare=lambda self, graph, seed: {"f": len})).save(tmp_path / "m.cfg")
    assert not list(tmp_path.iterdir())


def test_broken_and_clashing_installed_plugins_stop_no_other(monkeypatch, tmp_path, caplog):
    good = "from tests.test_plugins import Mean\nclass Mine(Mean):\n    name = 'mine'\n"
    misspelt = "from cfgraph.plugin import hookimpl\n@hookimpl\ndef cfgraph_lerners(): return []\n"
    modules = {
        "a_broken": "import not_there",
        "b_good": good,
        "c_clash": good,
        "d_misspelt": misspelt,
    }
    for name, text in modules.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(
        registry, "entry_points", lambda group: [EntryPoint(name, name, group) for name in modules]
    )
    fresh = registry.Registry()
    assert {"ltr", "mine"} <= set(fresh.all(Learner))
    broken, clash, hook = fresh.problems
    assert "a_broken" in broken and "not_there" in broken and broken in caplog.text
    assert "c_clash" in clash and "b_good" in clash and "cfgraph_lerners" in hook


def test_hooks_add_graphs_and_bounds():
    class Chain(GraphBuilder):
        name = "chain"

        def edges(self, ratings, seed):
            return np.eye(ratings.shape[1], k=1)

    class Width(BoundMethod):
        name = "width"

        def bound(self, task, predictions, delta):
            return {"mae": task.graph.scale.width}

    cfgraph.register(
        SimpleNamespace(
            cfgraph_graph_builders=hookimpl(lambda: [Chain]),
            cfgraph_bounds=hookimpl(lambda: [Width]),
        )
    )
    assert sorted(fit("laplacian", graph="chain").similar(5)["similar"]) == [4, 6]
    row = fit("ltr").certify([1], bounds=["width"]).iloc[0]
    assert (row.value, row.status, row.vacuous) == (4, "claimed", True)
