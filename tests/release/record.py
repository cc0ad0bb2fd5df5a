"""Records a release's interface, models and answers, for the tests beside this file.

    PYTHONPATH=<checkout of the release> python tests/release/record.py <format> [<its commit>]

It writes `answers-v<format>.json`, `models/v<format>-*.cfg` and `interface-<commit>.json`, and
leaves any that exist as they are: when a test here fails, the code is what has to change.
"""

import json
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import describe
import numpy as np
import pandas as pd
from describe import FIRST_MODELS, HERE, MODELS, sample
from scipy.sparse import csr_matrix

import cfgraph
from cfgraph import Recommender
from cfgraph.integrations.implicit import GraphRecommender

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


def fitted_models():
    # A file grows with its ratings, and calibration needs users: so, many users and few items.
    many, orders, random = sample("ratings", 170), sample("orders", 150), np.random.default_rng(0)
    items = pd.Series(sorted(many["item"].value_counts().index[:24]), name="item")
    many = many[many["item"].isin(items)]
    few = many[many["user"] <= "u060"]
    features = pd.DataFrame(random.normal(0, 0.6, (len(items), 3)), columns=["a", "b", "c"])
    ends = [(a, b) for a in items for b in items if a < b and random.random() < 0.25]
    edges = pd.DataFrame(ends, columns=["source", "target"]).assign(weight=random.random(len(ends)))
    later = random.random(len(many)) < 0.25

    def rated(rows, inputs=None, **options):
        return Recommender(scale=(1, 5), **options).fit(rows, **inputs or {})

    sparse = {"graph.form": "sparse"}
    yield "dated", rated(many, settings=sparse)
    yield "no-refit", rated(many, refit=False, delta=0.1, coverage=0.8)
    yield "calibrate-on", rated(many[~later], {"calibrate_on": many[later]})
    yield "laplacian", rated(few, learner="laplacian")
    yield "bm25", rated(few, graph="bm25")
    yield "edges", rated(few, {"edges": edges}, learner="gmf")
    yield "features", rated(few, {"features": pd.concat([items, features], axis=1)})
    yield "dense", rated(few.drop(columns="date"), settings={"graph.form": "dense"})
    yield "orders-step", Recommender(settings={"filter": "step"}).fit(orders)
    yield "orders-no-refit", Recommender(refit=False).fit(orders)
    pairs = cfgraph.read_ratings(orders).to_frame()
    where = tuple(pd.factorize(pairs[column], sort=True)[0] for column in ("user", "item"))
    (adapter := GraphRecommender()).fit(csr_matrix((pairs["count"], where)), show_progress=False)
    yield "implicit", adapter
    yield from with_a_catalogue(few, orders, random)


def with_a_catalogue(ratings, orders, random):
    """What format 2 added: catalogues, guests, returns, events, trees, track records, exports."""
    catalogue = describe.SAMPLE / "products.csv"
    yield "catalogue", (rated := Recommender(scale=(1, 5)).fit(ratings, items=catalogue))
    yield "exported", rated.export()
    kinds = random.choice(["view", "cart", "purchase"], len(orders))
    yield "events", Recommender().fit(orders.drop(columns="quantity").assign(event=kinds))
    shop = Recommender().fit(
        describe.SAMPLE / "orders.csv", items=catalogue, ignore_items=["postage"]
    )
    yield "shop", shop.update(describe.SAMPLE / "new_orders.csv")
    yield "shop-exported", shop.export()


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


def answers(version):
    MODELS.mkdir(exist_ok=True)
    for name, model in fitted_models():
        if not (path := MODELS / f"v{version}-{name}.cfg").exists():
            model.save(path)
    found = {"models": {}, "implicit": {}}
    for path in sorted(p for at in (FIRST_MODELS, MODELS) for p in at.glob(f"v{version}-*.cfg")):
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
    version, *commit = sys.argv[1:]
    print(f"Recording {Path(cfgraph.__file__).parent}")
    if commit and not (target := HERE / f"interface-{commit[0]}.json").exists():
        target.write_text(as_text(interface()) + "\n")
    if not (target := HERE / f"answers-v{version}.json").exists():
        target.write_text(as_text(answers(version)) + "\n")
