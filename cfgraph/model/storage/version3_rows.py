"""The rows of format version 3, which kept no reading plan, and no line's own price or title."""

from dataclasses import replace

from cfgraph.data.formats.names import names_an_order
from cfgraph.data.in_memory import lines_of_rows, with_usual_details
from cfgraph.data.lines import STAND_INS, Lines
from cfgraph.data.plan import STATUSES_UNKNOWN
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.planning import CUSTOMERS
from cfgraph.model.storage.checks import check_lines
from cfgraph.model.storage.ratings import read_named
from cfgraph.model.storage.values import Tree, texts_tree

# From the key of each option in that version to its name.
_OPTIONS = {"ignored_items": "ignore_items", "event_weights": "event_weight", "missing": "missing"}
_FORM = {
    "separator": "sep",
    "sheet": "sheet",
    "member": "member",
    "header": "header",
    "guest_id": "guest_id",
}
_MISDATED = "with a date far from all the others"


def upgrade_rows(tree: Tree) -> Tree:
    """With the keys that version 4 has added."""
    users = tree["users"]
    reading = {key: value for key, value in users["reading"].items() if key not in _OPTIONS}
    reading.pop("vouched_time", None)
    facts = reading.get("read_as", {})
    user = facts.get("columns", {}).get("user", "")
    if names_an_order(user) and not facts.keys() & {"layout", "users"}:
        reading["read_as"] = facts = facts | {STAND_INS: user}
    plan = _plan(users, facts)
    return tree | {
        "catalogue": tree["catalogue"] | {"given_titles": [texts_tree([]), texts_tree([])]},
        "feedback": tree["feedback"] | {"lends": False},
        "users": users | {"reading": reading, "plan": plan, "ledger": None},
    }


def _plan(users: Tree, facts: Tree) -> Tree:
    """What that version stored. The next file settles the rest."""
    reading = users["reading"]
    options = {name: reading[key] for key, name in _OPTIONS.items() if key in reading}
    roles = facts.get("columns", {})
    columns = {name: role for role, name in roles.items()}
    if "user" in roles:
        columns[roles["user"]] = "user"
    columns.pop(facts.get(STAND_INS), None)
    columns |= {facts[key]: key[:-1] for key in ("prices", "amounts") if key in facts}
    guesses = {name: facts[key] for key, name in _FORM.items() if key in facts}
    guesses["layout"] = facts.get("layout", "long")
    guesses[CUSTOMERS] = not facts.keys() & {STAND_INS, "users"}
    if not facts.get("encoding", "utf").startswith("utf"):
        guesses["encoding"] = facts["encoding"]
    if facts.get("dates") in ("dmy", "mdy", "ymd"):
        guesses["dates"] = {roles.get("time", ""): facts["dates"]}
    if "decimal" in facts:
        guesses["decimals"] = {roles[role]: "," for role in ("rating", "quantity") if role in roles}
    # A model that never skipped an order may be a library's, so its next file is judged alone.
    has_skipped = any("cancelled" in reason for reason in reading.get("skipped", {}))
    if not has_skipped:
        guesses[STATUSES_UNKNOWN] = True
    return {"options": options, "columns": columns, "guesses": guesses}


def with_rows_set_aside(ratings: Ratings, users: Tree) -> Ratings:
    """With a ledger for cancelled orders, and for far-dated rows, which count from the next update.

    Where the lines had no titles, that of an item without rows came from the caller.
    """
    withdrawn = _lines(users["withdrawn"], ratings)
    misdated = _lines(users["misdated"], ratings)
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
    skipped = ratings.reading.get("skipped", {})
    skipped = {reason: count for reason, count in skipped.items() if reason != _MISDATED}
    reading = ratings.reading | {"skipped": skipped}
    return replace(ratings, ledger=ledger.trimmed().detached(), reading=reading)


def _lines(tree: list | None, ratings: Ratings) -> Lines | None:
    named = read_named(tree)
    if named is None:
        return None
    lines = Lines.of("the ratings", named)
    check_lines(lines)
    return with_usual_details(lines, ratings)
