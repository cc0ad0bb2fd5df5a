"""Reading the earlier format versions. Each tree is upgraded to the next version's.

What a model cannot carry over is learned again from its stored rows. An exported model has no rows
for that: it answers with each task's main source alone, and promises no floor.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.notices import muted, notice
from cfgraph.data.assembly import lines_of_rows, with_usual_details
from cfgraph.data.catalogue.offers import empty_columns, unused_columns
from cfgraph.data.catalogue.table import ItemTable, as_texts
from cfgraph.data.formats.names import names_an_order
from cfgraph.data.lines import STAND_INS, Lines
from cfgraph.data.plan import STATUSES_UNKNOWN, Plan
from cfgraph.data.ratings import SHOWN_OPTIONS, Ratings
from cfgraph.data.reading.planning import CUSTOMERS
from cfgraph.data.rows import ID_BITS, NamedRows, Rows, pair_keys
from cfgraph.graph.building import build_graph, popularity
from cfgraph.graph.rows import ShardSet
from cfgraph.model.fit.affinity import learn_affinity
from cfgraph.model.fit.calibrating import Calibrator
from cfgraph.model.fit.fit import fit_graph
from cfgraph.model.fit.job import Chosen, FitJob
from cfgraph.model.fit.supplied import with_content
from cfgraph.model.model import Explicit, Model
from cfgraph.model.recent import Bookmark
from cfgraph.model.storage import version4
from cfgraph.model.storage.checks import check_lines
from cfgraph.model.storage.values import TITLES, Tree, decode, encode
from cfgraph.model.update.adding import fingerprint_of_all
from cfgraph.ranking.tasks import DataShape

# Settings that came after version 1, at the values that leave its models' answers as they were.
_LATER_SETTINGS = {
    "ltr": {"variance_prior": 8.0, "choice": 0.0, "minute": 0.0, "hour": 0.0, "month": 0.0},
    "diffusion": {"local_ridge": 0.0, "projection": 0.0, "signals": ""},
}
_HASH_BITS = 20  # the lowest of an order's code in version 2
_PRIOR_PART = 0.1  # of best-sellers in a cart's scores: about what version 3's smoothing gave them
_MISDATED = "with a date far from all the others"


def read_version1(tree: Tree) -> Model:
    """Its calibration hid ratings at random and replayed no list, which made it too hopeful."""
    return _relearn(_carry_over_version2(_upgrade_version1(tree)), calibrates=True)


def read_version2(tree: Tree) -> Model:
    """Its re-ranker read features by position, and its floors were one number for everybody."""
    # A model of version 1 kept its calibration when it was saved again.
    is_too_hopeful = bool((tree.get("calibration") or {}).get("legacy_thresholds"))
    model = _carry_over_version2(tree | {"calibration": None} if is_too_hopeful else tree)
    is_whole = model.feedback.is_explicit and tree["second_stage"] is None and not is_too_hopeful
    if model.is_exported:
        notice(
            "An earlier cfgraph exported this model. It can show what single users had, and its "
            "lists are plainer than they were. Export the original again."
        )
        return model
    return model if is_whole else _relearn(model, is_too_hopeful)


def read_version3(tree: Tree) -> Model:
    """Its trees read features that are gone, and its floors were about another event."""
    model = _carry_over_version3(tree)
    had_trees = any(each["trees"] for each in tree["pipeline"]["rerankers"].values())
    if model.feedback.is_explicit and not had_trees:
        return model
    if not model.is_exported:
        return _relearn(model, calibrates=False)
    lost = "" if model.feedback.is_explicit else ", and have no chances and no floors"
    notice(
        f"An earlier cfgraph exported this model. Its lists are plainer than they were{lost}. "
        "Export the original again."
    )
    return model


def _relearn(model: Model, calibrates: bool) -> Model:
    """With today's ranking, and if `calibrates` a new calibration. Predicted ratings stay."""
    notice(
        "An earlier cfgraph saved this model, so its ranking and its promises are learned again "
        "from its rows each time it is opened. Update it, or load and save it, to keep them."
    )
    learned = model.learned
    with muted():
        if isinstance(learned, Explicit):
            job = FitJob(model.config, chosen=Chosen(affinity=learned.affinity.learner))
            learned = replace(learned, pipeline=learn_affinity(model.graph, job))
            if calibrates and model.config.calibrate:
                calibrator = Calibrator.for_served(learned.trained, model.config.is_fast)
                learned = replace(learned, calibration=calibrator.on_training_users())
            return replace(model, learned=learned)
        config = replace(model.config, graph=with_content(model.config.graph, model.ratings))
        job = FitJob(config, chosen=Chosen(model.learner))
        fitted = fit_graph(build_graph(model.ratings, config.graph), job)
    return replace(fitted, applied=model.applied, track=model.track, ancestor=model.ancestor)


def _drop_keys(tree: Tree, *keys: str) -> Tree:
    return {key: value for key, value in tree.items() if key not in keys}


def _upgrade_version1(tree: Tree) -> Tree:
    """With the constants that it took for granted."""
    ratings = tree["ratings"]
    in_graph = tree["graph_ratings"]
    rows = in_graph or ratings
    return {
        "catalogue": {"ids": ratings["items"], "titles": ratings["titles"], "table": None},
        "feedback": ratings | {"kind": ratings["feedback"], "graded": False, "goal": 1.0},
        "users": ratings | {"ids": ratings["users"], "guests": None, "returns": None},
        "in_graph": in_graph and [in_graph["matrix"], in_graph["times"]],
        "fit": tree["plan"] | {"horizon": None, "fixed_for_affinity": tree["plan"]["relevance"]},
        "graph": tree["blueprint"] | {"content": None, "may_hold_users": True},
        "trained": _upgrade_learner(tree["fitted"], rows),
        "affinity": tree["ranker"] and _upgrade_learner(tree["ranker"], rows),
        "choices": tree["choices"],
        "track": {"entries": [], "corrections": [1.0] * 4, "wealth": {}, "batches": 0},
        "similar_items": None,
        "applied": tree["applied"],
    }


def _upgrade_learner(tree: Tree, rows: Tree) -> Tree:
    learner = tree["learner"]
    parts = tree["parts"]
    item_sums, overall_sums = tree["moments"]
    popular = parts["popularity"]
    lowrank = tree["lowrank"]
    if popular is None:  # a learner of ratings never read it
        popular = popularity(ShardSet([]), item_sums[0], None)
    settings = _LATER_SETTINGS.get(learner["name"], {}) | learner["settings"]
    return parts | {
        "learner": learner | {"settings": settings},
        "state": tree["state"],
        "item_sums": item_sums,
        "overall_sums": overall_sums,
        "centring": [0.0, 0.0, 5.0, None],
        "pair_sums": None,
        "choice": None,
        "active_users": int(np.count_nonzero(np.diff(rows["matrix"].indptr))),
        "popularity": popular,
        "built_similarity": tree["geometry"],
        "backend": parts["form_name"],
        "lowrank": lowrank and {"factors": lowrank[0], "rest": lowrank[1], "leaves_out": False},
    }


def _carry_over_version2(tree: Tree) -> Model:
    """All that needs no learning."""
    is_explicit = tree["feedback"]["kind"] != "interactions"
    first_stage = tree["affinity" if is_explicit else "trained"]
    learner = first_stage["learner"]
    fit = tree["fit"] | {"pipeline": {"preset": "auto", "signals": ""}}
    if learner["name"] == "diffusion":  # only the default learner had these settings
        fit["pipeline"] = {name: learner["settings"][name] for name in fit["pipeline"]}
        learner = learner | {"settings": _drop_keys(learner["settings"], "signals")}
        for name in ["fixed_for_affinity"] if is_explicit else ["fixed_for_affinity", "fixed"]:
            fit[name] = _drop_keys(fit[name], "signals")
    later_keys = ["forgotten", "returns", "returned", "declined", "withdrawn", "misdated"]
    users = dict.fromkeys(later_keys) | {"ordered": False} | tree["users"]
    for name in ("events", "guests"):
        users[name] = users[name] and _drop_order_numbers(users[name])
    if users["returns"]:
        *ids, rows = users["returns"]
        users["returns"] = [*ids, _drop_order_numbers(rows)]
    pipeline: Tree = {"groups": [], "question": "later", "visit_question": None}
    changed: Tree = {
        "fit": fit,
        "pipeline": pipeline | {"learner": first_stage | {"learner": learner}},
        "users": users,
        "calibration": tree.get("calibration") and tree["calibration"] | {"table": None},
        "ancestor": "",
        "fees": np.zeros(0, np.int32),
        "stopped": np.zeros(0, np.int32),
        "lifts": None,
    }
    model = _carry_over_version3(tree | changed)
    model = model.with_users(_restore_spent_returns(model.ratings))
    if users["events"] is not None and users["times"] is None:  # it had only orders' numbers
        # With this, an export that starts with all the held rows is still recognised.
        applied = (fingerprint_of_all(model.ratings), *(model.applied or ("",)))
        return replace(model, applied=applied)
    return model


def _drop_order_numbers(columns: list) -> list:
    """Version 2's hash of an order's number is too short to tell a shop's orders apart.

    So its orders stay orders, but their lines are known by user, item, time and quantity.
    """
    rows = Rows(*columns)
    if rows.order is None:
        return columns
    sequence = np.unique(rows.order >> _HASH_BITS, return_inverse=True)[1].astype(np.int64)
    return list(rows._replace(order=sequence << ID_BITS))


def _restore_spent_returns(ratings: Ratings) -> Ratings:
    """In version 2, a return that had cancelled its purchase was left with the quantity 0.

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


def _carry_over_version3(tree: Tree) -> Model:
    """All that needs no learning."""
    users = tree["users"]
    reading = _drop_keys(users["reading"], *SHOWN_OPTIONS, "vouched_time")
    facts = reading.get("read_as", {})
    user = facts.get("columns", {}).get("user", "")
    if names_an_order(user) and not facts.keys() & {"layout", "users"}:
        reading["read_as"] = facts | {STAND_INS: user}
    plan = _recover_plan(users["reading"] | reading)
    # Its correction of the floors, and its bet against them, were about the former event.
    misses, failures, _, odds = tree["track"]["corrections"]
    corrections = {"misses": misses, "failures": failures, "odds": odds}
    wealth = _drop_keys(tree["track"]["wealth"], "floor")
    catalogue = {"prices": None, "given_titles": TITLES.write({})} | tree["catalogue"]
    changed = {
        "catalogue": catalogue | {"table": catalogue["table"] and upgrade_table(catalogue)},
        "feedback": tree["feedback"] | {"lends": False},
        "users": users | {"reading": reading, "plan": encode(plan), "ledger": None},
        "pipeline": _make_plain_pipeline(tree["pipeline"]),
        "track": tree["track"] | {"corrections": corrections, "wealth": wealth},
        "bookmark": Bookmark(),
        **dict.fromkeys(["hits", "training", "selection_correction"]),
    }
    model = version4.model_of(tree | changed)
    return model.with_users(_add_rows_set_aside(model.ratings, users))


def upgrade_table(catalogue: Tree) -> Tree:
    """The table in version 3's branch "catalogue".

    Its variants are linked by the next fit, since its floors were measured on lists without them.
    """
    table = decode(ItemTable, catalogue["table"], title_column=None, is_dropped=(), products=())
    # The column of titles is the one that gave most items theirs.
    titles = TITLES.read(catalogue["titles"])
    stored = np.array([titles.get(item) for item in table.items.texts], object)
    agreeing = {name: (as_texts(cells) == stored).sum() for name, cells in table.columns.items()}
    best = max(agreeing, key=agreeing.__getitem__, default=None)
    if best is not None and 2 * agreeing[best] <= (as_texts(table.columns[best]) != "").sum():
        best = None
    columns = empty_columns(table.columns, unused_columns(table.columns))
    return encode(ItemTable.of(table.items, columns, best))


def _make_plain_pipeline(old: Tree) -> Tree:
    tables = dict(map(tuple, old["groups"]))
    tasks = old["question"], old["visit_question"]
    groups = []
    if "next" in tasks:
        groups.append(["sequence", tables["sequence"]])
    if "cart" in tasks:
        start = _PRIOR_PART * tables["cart"]["prior"]
        groups.append(["same_order", {"links": tables["cart"]["cart filter"], "start": start}])
    return {
        "learner": old["learner"],
        "further": [],
        "groups": groups,
        "rerankers": {},
        "task": tasks[0],
        "visit_task": tasks[1],
        "depth": 1.0,
        "shape": encode(DataShape(is_sequential="next" in tasks)),
        "scorecard": [],
    }


def _recover_plan(reading: Tree) -> Plan:
    """From what version 3 told of its reading. The next file settles the rest."""
    facts = reading.get("read_as", {})
    options = {name: reading[key] for key, name in SHOWN_OPTIONS.items() if key in reading}
    roles = facts.get("columns", {})
    columns = {name: role for role, name in roles.items()}
    if "user" in roles:
        columns[roles["user"]] = "user"
    columns.pop(facts.get(STAND_INS), None)
    columns |= {facts[key]: key[:-1] for key in ("prices", "amounts") if key in facts}
    guesses = {key: facts[key] for key in ("sheet", "member", "header", "guest_id") if key in facts}
    guesses["layout"] = facts.get("layout", "long")
    guesses[CUSTOMERS] = not facts.keys() & {STAND_INS, "users"}
    if "separator" in facts:
        guesses["sep"] = facts["separator"]
    if not facts.get("encoding", "utf").startswith("utf"):
        guesses["encoding"] = facts["encoding"]
    if facts.get("dates") in ("dmy", "mdy", "ymd"):
        guesses["dates"] = {roles.get("time", ""): facts["dates"]}
    if "decimal" in facts:
        guesses["decimals"] = {roles[role]: "," for role in ("rating", "quantity") if role in roles}
    # A model that never skipped an order may be a library's, so its next file is judged alone.
    if not any("cancelled" in reason for reason in reading.get("skipped", {})):
        guesses[STATUSES_UNKNOWN] = True
    return Plan(options, columns, guesses)


def _add_rows_set_aside(ratings: Ratings, users: Tree) -> Ratings:
    """With a ledger for cancelled orders, and for far-dated rows, which count from the next update.

    Where the lines had no titles, that of an item without rows came from the caller.
    """

    def read_lines(tree: list) -> Lines:
        lines = Lines.of("the ratings", decode(NamedRows, tree))
        check_lines(lines)
        return with_usual_details(lines, ratings)

    withdrawn = users["withdrawn"] and read_lines(users["withdrawn"])
    misdated = users["misdated"] and read_lines(users["misdated"])
    if len(ratings) and not ratings.plan.names_of("title"):
        has_rows = set(ratings.items.texts)
        given = {item: own for item, own in ratings.usual_titles.items() if item not in has_rows}
        ratings = replace(ratings, given_titles=given)
    if not (withdrawn or misdated):
        return ratings
    ledger = replace(lines_of_rows(ratings), withdrawn=withdrawn)
    if misdated:
        ledger = ledger.with_restored(misdated)
        ledger = ledger.with_guests_apart(ledger.is_of([""]))
    skipped = _drop_keys(ratings.reading.get("skipped", {}), _MISDATED)
    reading = ratings.reading | {"skipped": skipped}
    return replace(ratings, ledger=ledger.trimmed().detached(), reading=reading)
