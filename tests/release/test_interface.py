"""What the user docs of a release show can grow, and nothing is taken away unawares."""

import ast
import json
from functools import cache

import pytest

import cfgraph
from cfgraph.plugin import BoundMethod, GraphBuilder, Learner, hookimpl
from tests.release import describe

RELEASES = [json.loads(path.read_text()) for path in sorted(describe.HERE.glob("interface-*.json"))]
READING = {
    "user_column": "user",
    "item_column": 2,
    "rating_column": "rating",
    "quantity_column": "none",
    "time_column": "date",
    "title_column": "none",
    "order_column": "none",
    "status_column": "none",
    "event_column": "none",
    "event_weight": None,
    "ignore_items": None,
    "sep": ",",
    "encoding": "utf-8",
    "header": True,
    "skip_rows": 0,
    "decimal": ".",
    "date_format": "%Y-%m-%d",
    "layout": "long",
    "sheet": None,
    "member": None,
    "missing": 99,
    "skip_bad_rows": True,
    "feedback": "ratings",
    "scale": (1, 5),
    "like_threshold": 4,
}
MEANING = {"feedback", "scale", "like_threshold"}  # where a model has these, its methods do not

# The deliberate losses, all of them. The changelog gives each one's upgrade step.
LOST_KEYS = {
    "corrections.floor",
    "scorecard.served",  # there is one ranker, and no choice between trees and rules
    "main_features.cart.buyers",  # the name of a feature
}
# Metrics of `certify`, and what stands in their place.
REPLACED_METRICS = dict.fromkeys(
    ["hit_rate", "recall", "returning_hit_rate"], "next_visit_hit_rate"
)
# Parts of released signatures, and what stands in their place.
REPLACED = {
    "Recommender.similar": {"by='users'": "by='auto'"},
    "audit": {  # its ** takes them
        "n=10, max_risk=0.2, rank_by='relevance', candidates=None, exclude=None, ": "",
        "where=None, max_per=None, diversity=None, ": "",
    },
}


def names_of(part):
    return sorted({name for release in RELEASES for name in release[part]})


def released(part, name):
    """What each release had under this name."""
    return [release[part][name] for release in RELEASES if name in release.get(part, ())]


@pytest.fixture(scope="module")
def ratings_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("release") / "ratings.csv"
    describe.sample("ratings", 30).to_csv(path, index=False)
    return path


def parameters(signature):
    """The names by position, the names by keyword, the defaults, and which of * and ** it has."""
    found = ast.parse(f"def f{signature}: ...").body[0].args
    placed = [each.arg for each in found.posonlyargs + found.args]
    keywords = [each.arg for each in found.args + found.kwonlyargs]
    defaults = [
        *zip(reversed(placed), reversed(found.defaults), strict=False),
        *zip((each.arg for each in found.kwonlyargs), found.kw_defaults, strict=True),
    ]
    stars = {star for star, taken in (("*", found.vararg), ("**", found.kwarg)) if taken}
    return placed, keywords, {key: ast.unparse(value) for key, value in defaults if value}, stars


def takes_every_call(now, then):
    placed, keywords, defaults, stars = parameters(now)
    old_placed, old_keywords, old_defaults, old_stars = parameters(then)
    if READING.keys() - MEANING <= {*keywords}:  # they are all that ** stood for
        stars.add("**")
    return (
        placed[: len(old_placed)] == old_placed
        and {*old_keywords} <= {*keywords}
        and old_defaults.items() <= defaults.items()
        and {*placed, *keywords} - {*old_placed, *old_keywords} <= defaults.keys()
        and old_stars <= stars
    )


def keeps(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {*then["bases"]} <= {*now["bases"]} and {*now["abstract"]} <= {*then["abstract"]}
    if str(now).startswith("(") and str(then).startswith("("):
        return takes_every_call(now, then)
    return now == then


@pytest.mark.parametrize(
    ("now", "kept"),
    [
        ("(a, b=1, *, c=2, **more)", True),
        ("(a=0, b=1, z=0, *, y=0, c=2, **rest)", True),
        ("(a, z=0, b=1, *, c=2, **more)", False),
        ("(x, b=1, *, c=2, **more)", False),
        ("(a, /, b=1, *, c=2, **more)", False),
        ("(a, *, b=1, c=2, **more)", False),
        ("(a, b=1, *, c=3, **more)", False),
        ("(a, b, *, c=2, **more)", False),
        ("(a, b=1, *, c=2, z, **more)", False),
        ("(a, b=1, **more)", False),
        ("(a, b=1, *, c=2)", False),
        ("attribute", False),
    ],
)
def test_growth_is_told_from_a_break(now, kept):
    assert keeps(now, "(a, b=1, *, c=2, **more)") == kept


@pytest.mark.parametrize("module", names_of("exports"))
def test_exports_keep_their_members_and_signatures(module):
    if module.endswith("lenskit"):
        pytest.importorskip("lenskit", reason="the extra 'lenskit' is not installed")
    now = describe.exports(module)
    broken = [
        f"{name} was {then}, and is {now.get(name, 'gone')}"
        for exports in released("exports", module)
        for name, then in exports.items()
        if not keeps(now.get(name), as_replaced(name, then))
    ]
    assert not broken, "\n".join(broken)


def as_replaced(name, signature):
    for old, new in REPLACED.get(name, {}).items():
        signature = signature.replace(old, new)
    return signature


def test_audit_takes_the_released_rules(ratings_file):
    items = describe.sample("ratings", 30)["item"].unique().tolist()
    found = cfgraph.audit(
        ratings_file,
        learner="ltr",
        split="random",
        select="none",
        items=describe.SAMPLE / "products.csv",
        n=5,
        max_risk=0.3,
        rank_by="rating",
        candidates=items[:50],
        exclude=items[:2],
        where="price > 0",
        max_per={"category": 3},
        diversity=0.1,
    )
    assert len(found)


def test_reading_keywords_are_accepted(ratings_file):
    assert cfgraph.read_ratings(ratings_file, **READING).summary()["users"] == 30
    model = cfgraph.Recommender(select="none").fit(describe.sample("ratings", 20))
    assert model.update(ratings_file, **READING).summary()["users"] == 30


@pytest.mark.parametrize(
    ("hook", "base", "method"),
    [
        ("cfgraph_learners", Learner, "complete"),
        ("cfgraph_graph_builders", GraphBuilder, "features"),
        ("cfgraph_bounds", BoundMethod, "bound"),
    ],
)
def test_hooks_are_called_by_their_names(cli, hook, base, method):
    offered = type("Offered", (base,), {"name": "offered", method: lambda *_: None})
    cfgraph.register(type("Hooks", (), {hook: staticmethod(hookimpl(lambda: [offered]))})())
    assert "offered" in [entry["name"] for entry in cli.json("learners")]


@pytest.mark.parametrize("command", names_of("commands"))
def test_commands_keep_their_arguments_and_flags(cli, command):
    for then in released("commands", command):
        assert_takes_every_command_line(describe.commands()[command], then)
    for flag in ("-h", "--help"):
        assert "Usage" in cli(*[command] * (command != "cfgraph"), flag).stdout


def assert_takes_every_command_line(now, then):
    count = len(then["arguments"])
    assert now["arguments"][:count] == then["arguments"]
    assert all(each.startswith("optional") for each in now["arguments"][count:])
    takes, took = (
        {flag: what for what, flags in each["flags"].items() for flag in flags}
        for each in (now, then)
    )
    for flag, what in took.items():
        optional = what.removesuffix(", required")
        assert takes.get(flag) in (what, optional, f"{optional}, repeatable"), flag
    assert not [flag for flag in takes.keys() - took if "required" in takes[flag]]


@pytest.mark.slow
@pytest.mark.parametrize("choice", names_of("settings"))
def test_settings_are_accepted_with_their_released_defaults(cli, choice, ratings_file, tmp_path):
    given = {key: value for each in released("settings", choice) for key, value in each.items()}
    model = tmp_path / "model.cfg"
    flags = [word for key, value in given.items() for word in ("--set", f"{key}={value}")]
    cli("fit", ratings_file, *choice.split(), *flags, "--no-calibrate", "-o", model)
    facts = cli.json("inspect", model)
    for key, value in given.items():
        owner, _, name = key.rpartition(".")
        if key != "graph.form":  # shown as the form that "auto" chose
            assert facts[owner or "settings"][name] == value, key


@pytest.fixture(scope="module", params=["ratings", "orders"])
def outputs(request, tmp_path_factory):
    """For columns, keys and metrics: each output's name, and what it has now and had then."""
    cases = describe.outputs(request.param, tmp_path_factory.mktemp("outputs"))
    now = cache(lambda kind, name: cases[kind][name]())
    return lambda kind: (
        (name, now(kind, name), then)
        for each in released(kind, request.param)
        for name, then in each.items()
    )


@pytest.mark.slow
def test_released_columns_come_first(outputs):
    changed = [
        f"{name} had {then}, and has {now}"
        for name, now, then in outputs("columns")
        if now[: len(then)] != then
    ]
    assert not changed, "\n".join(changed)


@pytest.mark.slow
def test_released_keys_remain(outputs):
    lost = [(name, key) for name, now, then in outputs("keys") for key in then if key not in now]
    assert not [(name, key) for name, key in lost if key not in LOST_KEYS]


@pytest.mark.slow
def test_released_metrics_remain(outputs):
    for name, now, then in outputs("metrics"):
        assert {REPLACED_METRICS.get(metric, metric) for metric in then} <= {*now}, name
        assert not REPLACED_METRICS.keys() & {*now}, name
