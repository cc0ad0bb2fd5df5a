"""Records sample models and a release's interface, for the tests beside this file.

    python tests/release/record.py models
    python tests/release/record.py interface <the release's commit>

The first writes `models/v<format>-*.cfg` and `answers-v<format>.json`. Both record the installed
cfgraph, or an earlier one with `PYTHONPATH=<checkout of that release>`. Only a format's own code
writes its samples: when a test of a released model or interface fails, the code has to change.
"""

import inspect
import io
import json
import pkgutil
import re
import struct
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import describe
import numpy as np
import pandas as pd
from describe import HERE, MODELS, sample
from scipy.sparse import csr_matrix

import cfgraph
from cfgraph import Recommender
from cfgraph.integrations.implicit import GraphRecommender

CATALOGUE = describe.SAMPLE / "products.csv"
MODULES = ["cfgraph", "cfgraph.plugin", "cfgraph.testing"]
MODULES += [f"cfgraph.integrations.{name}" for name in ("implicit", "surprise", "lenskit")]


def stand_in_for_lenskit():
    """Enough to import the adapter, whose signatures need nothing of the real library."""
    names = ("Component", "Dataset", "ItemList", "QueryInput", "RecQuery", "Trainable")
    members = {"__class_getitem__": lambda cls, _: cls, "__module__": "lenskit"}
    stub = SimpleNamespace(**{n: type(n, (), members) for n in (*names, "TrainingOptions")})
    sys.modules.update({f"lenskit{part}": stub for part in ("", ".data", ".pipeline", ".training")})


def settings():
    """For each built-in learner and graph: the options that choose it, and its defaults."""
    entries = json.loads(describe.printed("learners", "--format", "json"))
    entries = {entry["name"]: entry for entry in entries if entry["origin"] == "built-in"}
    own = {k: {s["name"]: s["default"] for s in e["settings"]} for k, e in entries.items()}
    found = {}
    for name, entry in entries.items():
        for feedback in entry["feedback"]:
            found[f"--learner {name} --feedback {feedback}"] = own[name]
        if entry["kind"] == "graph":
            found[f"--graph {name}"] = own["ratings"] | own[name]
    ranker = Recommender(select="none").fit(sample("ratings", 30)).summary()["relevance"]
    return found | {"--feedback ratings": {f"relevance.{k}": v for k, v in ranker.items()}}


def interface():
    if find_spec("lenskit") is None:
        stand_in_for_lenskit()
    outputs = {}
    for data in ("ratings", "orders"):
        with tempfile.TemporaryDirectory() as folder:
            for kind, cases in describe.outputs(data, Path(folder)).items():
                outputs.setdefault(kind, {})[data] = {name: case() for name, case in cases.items()}
    return {
        "exports": {module: describe.exports(module) for module in MODULES},
        "commands": describe.commands(),
        "settings": settings(),
        **outputs,
    }


def documented(found, checkout):
    """Only what the user docs show: by name, or on the page that is made of the docstrings."""
    pages = [checkout / "README.md", *(checkout / "docs").glob("*.md")]
    text = "\n".join(page.read_text() for page in pages if page.name != "architecture.md")
    words = set(re.findall(r"\w+", text))
    generated = tuple(f"{path}." for path in re.findall(r"^::: (\S+)", text, re.MULTILINE))

    def is_shown(module, name):
        parts = {part for part in name.split(".") if not part.startswith("__")}
        if parts <= words:
            return True
        return f"{module}.{name}.".startswith(generated) and has_docstring(module, name)

    exports = {
        module: {name: what for name, what in names.items() if is_shown(module, name)}
        for module, names in found["exports"].items()
    }
    keys = {
        data: {
            name: [key for key in keys if set(key.split(".")) <= words]
            for name, keys in cases.items()
        }
        for data, cases in found["keys"].items()
    }
    return found | {"exports": exports, "keys": keys}


def has_docstring(module, name):
    owner, _, member = name.partition(".")
    thing = pkgutil.resolve_name(f"{module}:{owner}")
    if member:
        thing = getattr(thing, member, None)
    return (callable(thing) or isinstance(thing, property)) and bool(inspect.getdoc(thing))


def few_ratings():
    """A file grows with its ratings, and calibration needs users: so, few items."""
    rows = sample("ratings", 60)
    return rows[rows["item"].isin(rows["item"].value_counts().index[:16])]


def fit_ratings(version):
    """Dated, calibrated on a file of its own, and with a catalogue since format 2."""
    rows = few_ratings()
    is_held = np.random.default_rng(0).random(len(rows)) < 0.25
    catalogue = {"items": CATALOGUE} if version > 1 else {}
    return Recommender(scale=(1, 5)).fit(rows[~is_held], calibrate_on=rows[is_held], **catalogue)


def fit_likes(version):
    """Of low rank, and with rows that stay out of the graph."""
    settings = {"graph.form": "lowrank", "graph.rank": 4}
    return Recommender(feedback="likes", refit=False, settings=settings).fit(sample("ratings", 40))


def fit_reranked(version):
    """Ratings of enough users for trees to rank their lists."""
    rows = sample("ratings", 300).drop(columns="date")
    rows = rows[rows["item"].isin(rows["item"].value_counts().index[:30])]
    model = Recommender(calibrate=False, settings={"preset": "thorough"}).fit(rows)
    assert model.summary()["second_stage"], "the sample must hold trees"
    return model


def fit_given_graph(version):
    rows = few_ratings().drop(columns="date")
    items = sorted(set(rows["item"]))
    edges = pd.DataFrame({"source": items, "target": np.roll(items, 1), "weight": 0.5})
    return Recommender(scale=(1, 5), learner="gmf").fit(rows, edges=edges)


def fit_orders(version):
    return Recommender(settings={"filter": "step"}).fit(sample("orders", 50))


def fit_shop(version):
    """Dated orders with returns, guests and a catalogue, after an update that forgets somebody."""
    orders = describe.shop_orders()
    is_late = orders["OrderDate"] >= orders["OrderDate"].sort_values().iloc[-40]
    shop = Recommender().fit(orders[~is_late], items=CATALOGUE)
    return shop.update(orders[is_late], forget=orders["CustomerID"].dropna().min())


def fit_boosted(version):
    """Orders of enough customers for trees to improve on the blend."""
    return Recommender(calibrate=False).fit(sample("orders", 300))


def fit_sequences(version):
    clicks = sample("orders", 60)[["user", "item"]]
    clicks = clicks[clicks["item"].isin(clicks["item"].value_counts().index[:30])]
    return Recommender().fit(clicks, ordered=True)


def fit_implicit(version):
    clicks = sample("orders", 30)
    where = tuple(pd.factorize(clicks[column], sort=True)[0] for column in ("user", "item"))
    adapter = GraphRecommender()
    adapter.fit(csr_matrix((np.ones(len(clicks)), where)), show_progress=False)
    return adapter


FITS = {
    "ratings": fit_ratings,
    "likes": fit_likes,
    "reranked": fit_reranked,
    "given-graph": fit_given_graph,
    "orders": fit_orders,
    "shop": fit_shop,
    "boosted": fit_boosted,
    "sequences": fit_sequences,
    "implicit": fit_implicit,
}
# By format. A migration hands its tree to the next one, so an old sample tries the later ones too.
SAMPLES = {
    1: ["ratings", "likes", "orders", "implicit"],
    2: ["ratings", "given-graph", "shop", "shop-exported"],
    3: ["ratings-exported", "reranked", "shop", "shop-exported", "sequences"],
    4: ["ratings", "shop", "shop-exported", "boosted", "sequences", "implicit"],
}


def find_format():
    """From a file's header, since the modules that know it have moved between releases."""
    file = io.BytesIO()
    Recommender(select="none", calibrate=False).fit(few_ratings()).save(file)
    return struct.unpack_from("<I", file.getvalue(), 8)[0]


def questions(model):
    """Ids that the model knows. They are stored, so the answers do not depend on the sample."""
    rated = model.summary()["feedback"] != "interactions"
    is_exported = not model.summary()["users"]
    users = ["a stranger", "another"] if is_exported else model.recommend(n=1)["user"].tolist()[:2]
    popular = model.recommend("nobody", n=12)["item"].tolist()
    history = dict(zip(popular[4:], [5, 2, 4, 5, 1, 4, 3, 5], strict=True))
    return {
        "users": users,
        "history": history if rated else list(history)[:3],
        "item": model.recommend(users[0], n=1, exclude=list(history))["item"][0],
        "stock": sorted({*popular[:4], *model.recommend(users, n=2)["item"]}),
    }


def record_models(version):
    for stale in MODELS.glob(f"v{version}-*.cfg"):
        stale.unlink()
    fit = cache(lambda kind: FITS[kind](version))
    found = {"models": {}, "implicit": {}}
    for name in SAMPLES[version]:
        path = MODELS / f"v{version}-{name}.cfg"
        model = fit(name.removesuffix("-exported"))
        if name.endswith("-exported"):
            model = model.export()
        with path.open("wb") as file:  # the adapter would add .npz to a name
            model.save(file)
        if name == "implicit":
            found["implicit"][path.name] = describe.implicit_answers(GraphRecommender.load(path))
            continue
        model = cfgraph.load(path)
        asked = questions(model)
        found["models"][path.name] = {"asked": asked, "answers": describe.few_answers(model, asked)}
    (HERE / f"answers-v{version}.json").write_text(as_text(found) + "\n")


def as_text(value, indent=""):
    """JSON with one entry per line, down to whatever is short or a row."""
    line = json.dumps(value)
    if not isinstance(value, dict | list) or len(line) <= 100 or line.startswith('["'):
        return line
    inner = indent + " "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + as_text(each, inner) for each in value) + f"\n{indent}]"
    lines = (f"{inner}{json.dumps(key)}: {as_text(each, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    checkout = Path(cfgraph.__file__).parents[1]
    print(f"Recording {checkout}")
    match sys.argv[1:]:
        case ["models"]:
            record_models(find_format())
        case ["interface", commit]:
            shown = documented(interface(), checkout)
            (HERE / f"interface-{commit}.json").write_text(as_text(shown) + "\n")
        case _:
            sys.exit(__doc__)
