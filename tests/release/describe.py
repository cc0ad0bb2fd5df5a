"""What cfgraph offers and answers, as plain data, through its public interface alone.

`record.py` stores these descriptions of a release, and the tests compare today's with them.
"""

import dataclasses
import importlib
import inspect
import json
from functools import partial
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from typer.main import get_command
from typer.testing import CliRunner

import cfgraph
from cfgraph.cli import app

HERE = Path(__file__).parent
SAMPLE = HERE.parents[1] / "sample_data"
MODELS = HERE / "models"

_ONLY = {"Ratings": {"__len__", "feedback", "summary", "to_frame"}}
_MADE_BY_CFGRAPH = {"Completion", "GraphView", "Ratings"}  # their constructors are internal


def exports(module_name):
    """Each export, and each public member of a class, by its dotted name."""
    module, found = importlib.import_module(module_name), {}
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.isclass(thing) and _is_ours(thing):
            found[name] = _ancestry(thing)
            found |= {f"{name}.{key}": value for key, value in _members(name, thing).items()}
        else:
            found[name] = _signature(thing) if inspect.isfunction(thing) else "attribute"
    return found


def _is_ours(kind):
    return kind.__module__.partition(".")[0] == "cfgraph"


def _ancestry(kind):
    bases = {base for each in kind.__mro__ if _is_ours(each) for base in each.__bases__}
    return {
        "bases": sorted(
            {base.__name__ for base in bases if not _is_ours(base)} - {"object", "ABC"}
        ),
        "abstract": sorted(getattr(kind, "__abstractmethods__", ())),
    }


def _members(name, kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    keys = {key for each in kind.__mro__ if _is_ours(each) for key in vars(each)}
    special = {"__call__", "__len__"} | (set() if name in _MADE_BY_CFGRAPH else {"__init__"})
    made = {f.name: f.default_factory() for f in fields if callable(f.default_factory)}
    found = {}
    for key in sorted(keys | {field.name for field in fields}):
        if (key.startswith("_") and key not in special) or key not in _ONLY.get(name, {key}):
            continue
        member = None if key in {field.name for field in fields} else getattr(kind, key)
        if inspect.isfunction(member) or inspect.ismethod(member):
            found[key] = _signature(member, made if key == "__init__" else {})
        elif isinstance(member, str | set | frozenset):
            found[key] = f"= {member if isinstance(member, str) else sorted(member)!r}"
        else:
            found[key] = "attribute"
    return found


def _signature(function, defaults=()):
    parameters = [
        each.replace(annotation=each.empty, default=dict(defaults).get(key, each.default))
        for key, each in inspect.signature(function).parameters.items()
        if key != "self"
    ]
    return str(inspect.Signature(parameters))


def commands():
    """Each command's arguments in order, and its flags' spellings by what they take."""
    root, found = get_command(app), {}
    for name, command in {"cfgraph": root, **root.commands}.items():
        arguments, flags = [], {}
        for each in command.params:
            if each.param_type_name == "argument":
                count = "many" if each.nargs == -1 else "one"
                arguments.append(count if each.required else f"optional {count}")
            else:
                takes = "nothing" if each.is_flag else {1: "a value", 2: "two values"}[each.nargs]
                takes += ", repeatable" * each.multiple + ", required" * each.required
                flags.setdefault(takes, []).extend([*each.opts, *each.secondary_opts])
        found[name] = {"arguments": arguments, "flags": flags}
    return found


def printed(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code == 2:
        raise cfgraph.CfgraphError(result.stderr)
    return result.stdout


def sample(name, users):
    """The rows of the first so many users of the sample's ratings or orders, without titles."""
    names = {"CustomerID": "user", "SKU": "item", "Quantity": "quantity", "OrderDate": "date"}
    frame = pd.read_csv(SAMPLE / f"{name}.csv", dtype={"CustomerID": str}).rename(columns=names)
    frame = frame[frame["user"].isin(np.sort(frame["user"].dropna().unique())[:users])]
    return frame.filter(["user", "item", "rating", "quantity", "date"])


def shop_orders():
    """The lines of a few customers and guests, as the shop exported them."""
    orders = pd.read_csv(SAMPLE / "orders.csv", dtype={"CustomerID": str})
    customers = orders["CustomerID"].dropna().drop_duplicates().sort_values()[:50]
    is_guest = orders["CustomerID"].isna() & (orders.index < len(orders) // 20)
    is_common = orders["SKU"].isin(orders["SKU"].value_counts().index[:30])
    return orders[(orders["CustomerID"].isin(customers) | is_guest) & is_common]


def outputs(data, folder):
    """For "ratings" or "orders": functions that give each output's columns, keys or metrics."""
    rows, titles = sample(data, 60), SAMPLE / "products.csv"
    rows.to_csv(file := folder / "rows.csv", index=False)
    rows[["user", "item"]].head(3).to_csv(pairs := folder / "pairs.csv", index=False)
    model, user, item = cfgraph.Recommender().fit(file), *rows.iloc[0][["user", "item"]]
    model.save(saved := folder / "model.cfg")
    others = sorted(set(rows["item"]))[:20]
    columns = {}

    def of_command(*arguments):
        return printed(*arguments, "--format", "csv").splitlines()[0].split(",")

    def of_call(call, **options):
        return list(call(**options).columns)

    flags = {"--titles": [titles], "--because": [], "--with-bound": []}
    for name, arguments, extras in [
        ("recommend", [saved, "--user", user], flags),
        ("complete", [saved, "--user", user], ["--titles"]),
        ("predict", [saved, pairs], ["--titles"]),
        ("certify", [saved, "--user", user], []),
        ("explain", [saved, "--user", user, "--item", item], ["--titles"]),
        ("similar", [saved, "--item", item], ["--titles"]),
        ("audience", [saved, "--item", item], []),
        ("inspect", [saved], []),
        ("learners", [], []),
        ("evaluate", [file, "--select", "none"], []),
        ("audit", [file, "--select", "none"], []),
    ]:
        for chosen in _subsets(extras):
            more = [word for flag in chosen for word in (flag, *flags[flag])]
            columns[" ".join([name, *chosen])] = partial(of_command, name, *arguments, *more)

    keywords = {"titles": titles, "because": True, "with_bound": True}
    for name, call, extras in [
        ("recommend({})", partial(model.recommend, user), keywords),
        ("complete().predictions", lambda: model.complete(user).predictions, []),
        ("complete().bounds", lambda: model.complete(user).bounds, []),
        ("rerank().predictions", lambda: model.rerank(user, candidates=others).predictions, []),
        ("rerank().bounds", lambda: model.rerank(user, candidates=others).bounds, []),
        ("predict()", partial(model.predict, pairs), []),
        ("certify()", partial(model.certify, user), []),
        ("explain({})", partial(model.explain, user, item), ["titles"]),
        ("similar({})", partial(model.similar, item), ["titles"]),
        ("audience()", partial(model.audience, item), []),
        ("Ratings.to_frame()", cfgraph.read_ratings(file).to_frame, []),
    ]:
        for chosen in _subsets(extras):
            options = {key: keywords[key] for key in chosen}
            columns[name.format(", ".join(chosen))] = partial(of_call, call, **options)

    def of_json(*arguments):
        return _keys(json.loads(printed(*arguments, "--format", "json")))

    keys = {
        "inspect FILE": partial(of_json, "inspect", file),
        "inspect MODEL": partial(of_json, "inspect", saved),
        "learners": partial(of_json, "learners"),
        "Ratings.summary()": lambda: _keys(cfgraph.read_ratings(file).summary()),
        "Recommender.summary()": lambda: _keys(model.summary()),
    }
    metrics = {"certify()": lambda: sorted(set(model.certify(user)["metric"]))}
    return {"columns": columns, "keys": keys, "metrics": metrics}


def _subsets(names):
    return [chosen for size in range(len(names) + 1) for chosen in combinations(names, size)]


def _keys(value):
    """Dotted paths. The keys under `skipped` are sentences about the data, and no promise."""
    if isinstance(value, list):
        return sorted({key for each in value for key in _keys(each)})
    if not isinstance(value, dict):
        return []
    inner = [f"{k}.{key}" for k, v in value.items() if k != "skipped" for key in _keys(v)]
    return sorted([*value, *inner])


def few_answers(model, asked, **of_similar):
    """What every release could be asked."""
    item, history, users = asked["item"], asked["history"], [*asked["users"], "nobody"]
    found = {
        "users: recommend": _rows(model.recommend(users, n=3), "user", "item", "score"),
        "history: recommend": _rows(model.recommend(history=history, n=3), "item", "score"),
    }
    if not isinstance(history, dict):
        return found
    pairs = pd.DataFrame(product(users, [item, "nothing"]), columns=["user", "item"])
    predicted = model.predict(pairs)
    parts = model.explain(item=item, history=history)
    parts = parts[parts["contribution"].abs() > 1e-6]
    return found | {
        "predictions": _rows(predicted, "user", "item", "prediction"),
        "intervals": _rows(predicted, "lower", "upper"),
        "explain": _named(parts, ["part", "source"], "value", "contribution"),
        "similar": _rows(model.similar(item, n=3, **of_similar), "similar", "similarity"),
    }


def answers(model, asked):
    """A list is rows in order. Where order is no promise, rows are found by name."""
    item, history, stock = asked["item"], asked["history"], asked["stock"]
    rated, found = isinstance(history, dict), {}
    estimates = ["prediction", "lower", "upper"] * rated
    lists = {"": {}, " allow": {"candidates": stock}, " deny": {"exclude": stock}}
    if rated:
        lists[" by rating"] = {"rank_by": "rating"}
        if model.calibrate:
            lists[" by lower"] = {"rank_by": "lower"}
        if model.calibrate and model.summary()["users"]:
            lists[" max_risk"] = {"max_risk": 0.3}
    elif "catalogue" in model.summary():
        estimates = ["chance"]
        lists[" rules"] = {"where": "stock > 0", "max_per": {"category": 1}, "with_bound": True}
    for whom, who in {
        "users": {"users": [*asked["users"], "nobody"]},
        "history": {"history": history},
    }.items():
        named = ["user"] * (whom == "users")
        for label, options in lists.items():
            listed = model.recommend(**who, n=3, **options)
            found[f"{whom}: recommend{label}"] = _rows(listed, *named, "item", "score", *estimates)
        proved = model.certify(**who).query("status == 'proved'")
        found[f"{whom}: proved"] = _named(proved, [*named, "bound", "scope", "metric"], "value")
    for whom, who in {"user": {"user": asked["users"][0]}, "history": {"history": history}}.items():
        parts = model.explain(item=item, **who)
        parts = parts[parts["contribution"].abs() > 1e-6]
        found[f"{whom}: explain"] = _named(parts, ["part", "source"], "value", "contribution")
    if rated:
        pairs = [(user, each) for user in [*asked["users"], "nobody"] for each in (item, "nothing")]
        predicted = model.predict(pd.DataFrame(pairs, columns=["user", "item"]))
        found["predict"] = _rows(predicted, "user", "item", *estimates)
    if " rules" in lists:
        floors = model.certify(asked["users"][0], where="stock > 0")
        found["floors"] = _named(floors, ["metric", "status"], "value")
    similar = model.similar(item, n=3, include_unavailable=True)
    found["similar"] = _rows(similar, "similar", "similarity")
    return found


def implicit_answers(model):
    basket = csr_matrix(([1.0, 2.0, 1.0], ([0, 0, 0], [3, 10, 20])))
    found = {
        "known user": model.recommend(0, None, N=5, filter_already_liked_items=False),
        "new user": model.recommend(0, basket, N=5, recalculate_user=True),
        "items": model.recommend(0, basket, N=3, items=range(30, 40)),
        "filter_items": model.recommend(0, basket, N=3, filter_items=range(30)),
        "similar_items": model.similar_items(3, N=3),
        "similar_users": model.similar_users(0, N=3),
    }
    return {
        name: _rows(pd.DataFrame({"id": ids.astype(str), "score": scores}), "id", "score")
        for name, (ids, scores) in found.items()
    }


def _rows(frame, *columns):
    return [
        [float(f"{cell:.7g}") if isinstance(cell, float) else cell for cell in row]
        for row in frame[list(columns)].to_numpy(object).tolist()
    ]


def _named(frame, keys, *columns):
    names = [" ".join(row) for row in _rows(frame, *keys)]
    return dict(zip(names, _rows(frame, *columns), strict=True))
