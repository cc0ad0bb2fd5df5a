"""Reading format version 2.

Its re-ranker read features by position, and its floors were one number for everybody. Neither can
be carried over, so both are learned again. An exported model has no rows for that: it answers
with its first stage, and promises no floor.

It kept a hash of each order's number that is too short to tell a shop's orders apart. So its
orders stay orders, but have no number: their lines are known by user, item, time and quantity.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.notices import notice
from cfgraph.data.orders.returns import pair_keys
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import ID_BITS, NamedRows, Rows
from cfgraph.model.model import Model
from cfgraph.model.storage import version3
from cfgraph.model.storage.relearning import relearned
from cfgraph.model.storage.values import Tree
from cfgraph.model.update.fingerprints import fingerprint_of_all

_ASIDE = ("returns", "returned", "declined", "withdrawn", "misdated")  # as version 3 has them
_HASH_BITS = 20  # the lowest of an order's code


def model_of(tree: Tree) -> Model:
    # A model of version 1 kept its calibration when it was saved again.
    is_too_hopeful = bool((tree.get("calibration") or {}).get("legacy_thresholds"))
    model = carried_over(tree | {"calibration": None} if is_too_hopeful else tree)
    is_whole = model.feedback.is_explicit and tree["second_stage"] is None and not is_too_hopeful
    if model.is_exported:
        notice(
            "An earlier cfgraph exported this model. It can show what single users had, and its "
            "lists are plainer than they were. Export the original again."
        )
        return model
    return model if is_whole else relearned(model, is_too_hopeful)


def carried_over(tree: Tree) -> Model:
    """All that needs no learning."""
    fit = tree["fit"]
    is_explicit = tree["feedback"]["kind"] != "interactions"
    first_stage = tree["affinity"] if is_explicit else tree["trained"]
    learner = first_stage["learner"]
    pipeline = {"preset": "fast", "signals": ""}  # only the default learner had any more
    if learner["name"] == "diffusion":
        pipeline = {name: learner["settings"][name] for name in pipeline}
        learner = learner | {"settings": _without_signals(learner["settings"])}
        fit = fit | {"fixed_for_affinity": _without_signals(fit["fixed_for_affinity"])}
        fit = fit if is_explicit else fit | {"fixed": _without_signals(fit["fixed"])}
    else:
        pipeline["preset"] = "auto"
    nothing = np.zeros(0, np.int32)
    changed: Tree = {
        "fit": fit | {"pipeline": pipeline},
        "pipeline": {
            "learner": first_stage | {"learner": learner},
            "groups": [],
            "question": "later",
            "visit_question": None,
        },
        "users": _users(tree["users"]),
        "calibration": tree.get("calibration") and tree["calibration"] | {"table": None},
        "ancestor": "",
        "fees": nothing,
        "stopped": nothing,
        "lifts": None,
    }
    model = version3.carried_over(tree | changed)
    model = model.with_users(_with_spent_returns(model.ratings))
    if _had_only_order_numbers(tree["users"]):
        # With this, an export that starts with all the held rows is still recognised.
        applied = (fingerprint_of_all(model.ratings), *(model.applied or ("",)))
        return replace(model, applied=applied)
    return model


def _users(tree: Tree) -> Tree:
    users = {"ordered": False, "forgotten": None, **dict.fromkeys(_ASIDE), **tree}
    for name in ("events", "guests"):
        users[name] = users[name] and _without_order_numbers(users[name])
    if users["returns"]:
        *ids, rows = users["returns"]
        users["returns"] = [*ids, _without_order_numbers(rows)]
    return users


def _without_order_numbers(columns: list) -> list:
    rows = Rows(*columns)
    if rows.order is None:
        return columns
    sequence = np.unique(rows.order >> _HASH_BITS, return_inverse=True)[1].astype(np.int64)
    return list(rows._replace(order=sequence << ID_BITS))


def _with_spent_returns(ratings: Ratings) -> Ratings:
    """A return that had cancelled its purchase was left with the quantity 0.

    It gets 1 again, so that the purchase stays cancelled when an overlapping export brings it back.
    """
    returns = ratings.returns
    if returns is None or returns.rows.time is None:
        return ratings
    bought = NamedRows(ratings.users, ratings.items, ratings.rows())
    held = bought.over(returns.users, returns.items)
    first = pd.Series(held.time, pair_keys(held)).groupby(level=0).min()
    follows_one = first.reindex(pair_keys(returns.rows)).to_numpy() <= returns.rows.time
    value = np.where((returns.rows.value == 0) & ~follows_one, 1.0, returns.rows.value)
    return replace(ratings, returns=returns._replace(rows=returns.rows._replace(value=value)))


def _had_only_order_numbers(users: Tree) -> bool:
    return users["events"] is not None and users["times"] is None


def _without_signals(settings: Tree) -> Tree:
    return {name: value for name, value in settings.items() if name != "signals"}
