"""A model's rows, ids and catalogue in the current format version."""

from dataclasses import replace

import numpy as np

from cfgraph.data.orders.forgotten import Forgotten
from cfgraph.data.plan import Plan
from cfgraph.data.ratings import ASIDE, Ratings
from cfgraph.data.rows import NamedRows, Rows
from cfgraph.model.storage.catalogue import read_table, table_tree
from cfgraph.model.storage.checks import check_ratings
from cfgraph.model.storage.ledger import ledger_tree, read_ledger
from cfgraph.model.storage.values import (
    Tree,
    ids_tree,
    read_scale,
    read_texts,
    read_vocabulary,
    scale_tree,
    texts_tree,
)


def ratings_tree(ratings: Ratings) -> Tree:
    return {
        "catalogue": {
            "ids": ids_tree(ratings.items),
            "titles": _titles_tree(ratings.usual_titles),
            "given_titles": _titles_tree(ratings.given_titles),
            "prices": _prices_tree(ratings.prices),
            "table": ratings.table and table_tree(ratings.table),
        },
        "feedback": {
            "graded": ratings.is_graded,
            "goal": ratings.goal,
            "lends": ratings.lends,
            "kind": ratings.feedback,
            "scale": scale_tree(ratings.scale),
            "stars": ratings.stars and scale_tree(ratings.stars),
        },
        "users": {
            "ids": ids_tree(ratings.users),
            "matrix": ratings.matrix,
            "times": ratings.times,
            "events": ratings.events and list(ratings.events),
            "reading": ratings.reading,
            "guests": ratings.guests and list(ratings.guests),
            "ledger": ratings.ledger and ledger_tree(ratings.ledger),
            "plan": _plan_tree(ratings.plan),
            "ordered": ratings.is_ordered,
            "forgotten": ratings.forgotten and list(ratings.forgotten),
            **{name: named_tree(getattr(ratings, name)) for name in ASIDE},
        },
    }


def read_rows(tree: Tree) -> Ratings:
    catalogue = tree["catalogue"]
    feedback = tree["feedback"]
    users = tree["users"]
    aside: Tree = {name: read_named(users[name]) for name in ASIDE}
    ratings = Ratings(
        users=read_vocabulary(users["ids"]),
        items=read_vocabulary(catalogue["ids"]),
        matrix=users["matrix"],
        feedback=feedback["kind"],
        scale=read_scale(feedback["scale"]),
        stars=feedback["stars"] and read_scale(feedback["stars"]),
        times=users["times"],
        events=users["events"] and Rows(*users["events"]),
        usual_titles=_read_titles(catalogue["titles"]),
        given_titles=_read_titles(catalogue["given_titles"]),
        ledger=users["ledger"] and read_ledger(users["ledger"]),
        plan=_read_plan(users["plan"]),
        prices=_read_prices(catalogue.get("prices")),
        reading=users["reading"],
        is_graded=feedback["graded"],
        goal=feedback["goal"],
        lends=bool(feedback["lends"]),
        guests=users["guests"] and Rows(*users["guests"]),
        is_ordered=bool(users["ordered"]),
        forgotten=users["forgotten"] and _read_forgotten(*users["forgotten"]),
        table=catalogue["table"] and read_table(catalogue["table"]),
        **aside,
    )
    check_ratings(ratings)
    for named in filter(None, aside.values()):  # all have the form of returns
        check_ratings(replace(ratings.without_users_and_rows(), returns=named))
    return ratings


def _titles_tree(titles: dict[str, str]) -> list[Tree]:
    return [texts_tree(list(titles)), texts_tree(list(titles.values()))]


def _read_titles(tree: list[Tree]) -> dict[str, str]:
    return dict(zip(*map(read_texts, tree), strict=True))


def _plan_tree(plan: Plan) -> Tree:
    # Columns are parsed side by side, so the guesses come in any order.
    guesses = {
        name: plan.guesses[name] for name in sorted(plan.guesses) if plan.guesses[name] != {}
    }
    if "decimals" in guesses:
        guesses["decimals"] = dict(sorted(guesses["decimals"].items()))
    return {"options": plan.options, "columns": plan.columns, "guesses": guesses}


def _read_plan(tree: Tree) -> Plan:
    return Plan(dict(tree["options"]), dict(tree["columns"]), dict(tree["guesses"]))


def _prices_tree(prices: dict[str, float]) -> list | None:
    return [texts_tree(list(prices)), np.array(list(prices.values()))] if prices else None


def _read_prices(tree: list | None) -> dict[str, float]:
    if tree is None:
        return {}
    items, prices = tree
    return dict(zip(read_texts(items), map(float, prices), strict=True))


def named_tree(named: NamedRows | None) -> list | None:
    if named is None:
        return None
    return [ids_tree(named.users), ids_tree(named.items), list(named.rows)]


def read_named(tree: list | None) -> NamedRows | None:
    if tree is None:
        return None
    users, items, rows = tree
    return NamedRows(read_vocabulary(users), read_vocabulary(items), Rows(*rows))


def _read_forgotten(salt: str, digests: np.ndarray, until: np.ndarray) -> Forgotten:
    is_sound = digests.ndim == 1 and digests.shape == until.shape and len(bytes.fromhex(salt)) == 16
    if not (is_sound and len(digests) and digests.dtype == until.dtype == np.int64):
        raise ValueError("its record of forgotten users is damaged")
    return Forgotten(salt, digests, until)
