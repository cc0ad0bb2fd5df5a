"""Records sample models and a release's interface, for the tests beside this file.

    python tests/release/record.py models
    PYTHONPATH=<checkout of a release> python tests/release/record.py interface <its commit>

The first writes `models/v<format>-*.cfg` and `answers-v<format>.json` for the current format.
Run it until that format is released, and never afterwards: when a test of a released model or
interface fails, the code is what has to change.
"""

import inspect
import json
import pkgutil
import re
import sys
import tempfile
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
from cfgraph.base.notices import muted
from cfgraph.integrations.implicit import GraphRecommender
from cfgraph.model.storage.container import VERSION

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


def fitted_models():
    """Few and small, and between them every part of the format."""
    catalogue = describe.SAMPLE / "products.csv"
    ratings = sample("ratings", 60)
    ratings = ratings[ratings["item"].isin(ratings["item"].value_counts().index[:24])]
    rated = Recommender(scale=(1, 5)).fit(ratings, items=catalogue)
    yield "catalogue", rated
    yield "exported", rated.export()

    orders = pd.read_csv(describe.SAMPLE / "orders.csv", dtype={"CustomerID": str})
    customers = orders["CustomerID"].dropna().drop_duplicates().sort_values()[:70]
    is_guest = orders["CustomerID"].isna() & (orders.index < len(orders) // 20)
    orders = orders[orders["CustomerID"].isin(customers) | is_guest]
    is_late = orders["OrderDate"] >= orders["OrderDate"].sort_values().iloc[-80]
    shop = Recommender().fit(orders[~is_late], items=catalogue)
    assert shop.summary()["second_stage"], "the sample must hold trees"
    yield "shop", shop.update(orders[is_late], forget=customers.iloc[0])
    yield "shop-exported", shop.export()

    clicks = sample("orders", 100)[["user", "item"]]
    yield "sequences", Recommender().fit(clicks, ordered=True)

    where = tuple(pd.factorize(clicks[column], sort=True)[0] for column in ("user", "item"))
    adapter = GraphRecommender()
    adapter.fit(csr_matrix((np.ones(len(clicks)), where)), show_progress=False)
    yield "implicit", adapter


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


def answers():
    found = {"models": {}, "implicit": {}}
    for name, model in fitted_models():
        path = MODELS / f"v{VERSION}-{name}.cfg"
        model.save(path)
        if path.stem.endswith("implicit"):
            found["implicit"][path.name] = describe.implicit_answers(GraphRecommender.load(path))
        else:
            asked = questions(model := cfgraph.load(path))
            found["models"][path.name] = {"asked": asked, "answers": describe.answers(model, asked)}
    return found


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
            with muted():
                (HERE / f"answers-v{VERSION}.json").write_text(as_text(answers()) + "\n")
        case ["interface", commit]:
            shown = documented(interface(), checkout)
            (HERE / f"interface-{commit}.json").write_text(as_text(shown) + "\n")
        case _:
            sys.exit(__doc__)
