"""Reading format version 3.

Its trees read features that are gone, and its floors were about another event. Both are learned
again. An exported model has no rows for that: it answers with each task's main source alone, and
promises no floor.
"""

from cfgraph.base.notices import notice
from cfgraph.model.model import Model
from cfgraph.model.recent import Bookmark
from cfgraph.model.storage import version4
from cfgraph.model.storage.catalogue import upgrade_table
from cfgraph.model.storage.relearning import relearned
from cfgraph.model.storage.values import Tree
from cfgraph.model.storage.version3_rows import upgrade_rows, with_rows_set_aside

_PRIOR_PART = 0.1  # of best-sellers in a cart's scores: about what its smoothing gave them


def model_of(tree: Tree) -> Model:
    model = carried_over(tree)
    had_trees = any(each["trees"] for each in tree["pipeline"]["rerankers"].values())
    if model.feedback.is_explicit and not had_trees:
        return model
    if not model.is_exported:
        return relearned(model, calibrates=False)
    lost = "" if model.feedback.is_explicit else ", and have no chances and no floors"
    notice(
        f"An earlier cfgraph exported this model. Its lists are plainer than they were{lost}. "
        "Export the original again."
    )
    return model


def carried_over(tree: Tree) -> Model:
    """All that needs no learning."""
    changed = {
        "catalogue": upgrade_table(tree["catalogue"]),
        "pipeline": _plain_pipeline(tree["pipeline"]),
        "hits": None,
        "bookmark": Bookmark(),
        "training": None,
        "track": _track(tree["track"]),
    }
    model = version4.model_of(upgrade_rows(tree | changed))
    return model.with_users(with_rows_set_aside(model.ratings, tree["users"]))


def _track(old: Tree) -> Tree:
    """Its correction of the floors, and its bet against them, were about the former event."""
    misses, failures, _, odds = old["corrections"]
    wealth = {promise: own for promise, own in old["wealth"].items() if promise != "floor"}
    corrections = {"misses": misses, "failures": failures, "odds": odds}
    return old | {"corrections": corrections, "wealth": wealth}


def _plain_pipeline(old: Tree) -> Tree:
    tables = dict(map(tuple, old["groups"]))
    tasks = old["question"], old["visit_question"]
    groups = []
    if "next" in tasks:
        groups.append(["sequence", tables["sequence"]])
    if "cart" in tasks:
        cart = tables["cart"]
        groups.append(
            ["same_order", {"links": cart["cart filter"], "start": _PRIOR_PART * cart["prior"]}]
        )
    return {
        "learner": old["learner"],
        "further": [],
        "groups": groups,
        "rerankers": {},
        "task": tasks[0],
        "visit_task": tasks[1],
        "depth": 1.0,
        "shape": {"is_sequential": "next" in tasks},
        "scorecard": [],
    }
