"""Reading a file by the plan, and adding to the plan what the file settles.

The plan fixes the meaning of the columns and values that it has seen. Others are guessed as in a
first file. The caller's options beat both.
"""

from dataclasses import replace
from typing import Any

from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.names import role_name
from cfgraph.data.formats.options import FILE_OPTIONS, ReadOptions
from cfgraph.data.formats.table import Table, is_filled
from cfgraph.data.ids import id_text
from cfgraph.data.lines import STAND_INS, Lines
from cfgraph.data.orders.forgotten import without_items
from cfgraph.data.orders.merging import not_positive
from cfgraph.data.plan import UNUSED, Plan
from cfgraph.data.reading.columns import ROLES, Columns
from cfgraph.data.reading.order_lines import PRICE_NAMES
from cfgraph.data.reading.profile import Profile

# These hold for every file. The others describe a form, and hold where a file has that form.
_STANDING = ("missing", "guest_id", "ignore_items", "event_weight", "ordered", "skip_bad_rows")
_FORM = {"sep": "separator", "encoding": "encoding", "sheet": "sheet", "member": "member"}
_MONEY = ("price_column", "amount_column")
_QUERIES = ("query", "items_query")  # they choose rows, and say nothing of how to read them
_NAMES = "header names"
CUSTOMERS = "has customers"


def planned(options: ReadOptions, earlier: Plan | None = None) -> ReadOptions:
    """The options with a plan of their own, which reading adds to. It starts as `earlier`."""
    plan = Plan() if earlier is None else earlier.copy()
    given = {
        name: getattr(options, name)
        for name in FILE_OPTIONS
        if name not in _QUERIES and getattr(options, name) is not getattr(ReadOptions, name)
    }
    if given.keys() & _MONEY:
        plan.options = {name: own for name, own in plan.options.items() if name not in _MONEY}
    if "ignore_items" in given:
        ignored = [*plan.options.get("ignore_items", ()), *given["ignore_items"]]
        given["ignore_items"] = list(dict.fromkeys(ignored))
    if "event_weight" in given:
        weights = {id_text(name): float(own) for name, own in given["event_weight"].items()}
        given["event_weight"] = plan.options.get("event_weight", {}) | weights
    plan.options |= given
    standing = [name for name in plan.options if name in _STANDING or plan.has_no(name)]
    return replace(options, plan=plan, **{name: plan.options[name] for name in standing})


def with_planned_names(table: Table, options: ReadOptions) -> Table:
    """A file without a header that is as wide as the first one is a further piece of that."""
    names = options.usual(_NAMES) or ()
    is_told = any(getattr(options, f"{role}_column") for role in ("user", "item"))
    if table.names or is_told or "layout" in table.facts or len(names) != len(table.columns):
        return table
    notice(
        f"{table.source} has no header, so it is read with the first file's: {listed(names)} "
        f"({option('user_column')} and the like override it)."
    )
    return replace(table, names=list(names))


def with_planned_columns(options: ReadOptions, table: Table) -> ReadOptions:
    """With an option for each role whose column the plan knows and the table has."""
    given = Columns(table, options)
    for role in ("user", "item"):  # other ids for them would give each of them two histories
        before = given.planned_as(role)
        if table.names and before and given.roles.get(role, before[0]) not in before:
            raise CfgraphError(
                f"{option(f'{role}_column')} names {quoted(given.roles[role].name)}, but the "
                f"earlier rows know the {role} by {quoted(before[0].name)}, which {table.source} "
                "has too. Drop the option, or fit again with it."
            )
    chosen: dict[str, Any] = {}
    has_money = any(getattr(options, name) is not None for name in _MONEY)
    for column, role in given.planned.items():
        name = f"{role}_column"
        if role not in (*ROLES, "price", "amount") or column in given.roles.values():
            continue
        if getattr(options, name) is None and not (name in _MONEY and has_money):
            chosen.setdefault(name, (table.names and table.names[column.at]) or column.at + 1)
            has_money |= name in _MONEY
    return replace(options, **chosen)


def learn_columns(columns: Columns, lines: Lines) -> None:
    """A column that has shown less than two values is left open, since it may yet show more."""
    plan = columns.plan
    table = columns.table
    if not table.names and plan.settle("width", len(table.columns)) != len(table.columns):
        return
    if table.names and table.is_text and table.records is None:
        plan.settle(_NAMES, list(table.names))
    roles = {column: role for role, column in columns.roles.items()}
    roles[columns.roles["user"]] = "user"  # it may be the order as well
    roles |= dict.fromkeys(columns.statuses, "status")
    for column in columns.all:
        known = columns.planned.get(column, UNUSED)
        if known == "device" and "user" not in columns.settled:
            continue  # even where it is all that a file knows its users by
        if column.name == lines.facts.get(STAND_INS):
            plan.guesses[STAND_INS] = column.name
        elif column in roles or known != UNUSED:  # an option may have given its role to another
            plan.columns[column.name] = roles.get(column, UNUSED)
        elif _is_passed_over(columns, column):
            plan.columns.setdefault(column.name, UNUSED)


def _is_passed_over(columns: Columns, column: Profile) -> bool:
    """A second date or price is only outranked, and may serve in a file that lacks the first."""
    role = "order" if column.is_named("order") else role_name(column.name)
    if role in ROLES[2:] and role in columns.roles and role not in columns.settled:
        return False
    if column.field in PRICE_NAMES and not columns.plan.options.keys() & _MONEY:
        return False
    return sum(map(is_filled, column.texts)) > 1


def learn_form(options: ReadOptions, lines: Lines) -> None:
    plan = options.plan
    assert plan is not None
    for name, fact in _FORM.items():
        found = lines.facts.get(fact)
        if found is not None and not (name == "encoding" and found.startswith("utf")):
            plan.settle(name, found)
    if len(lines) or lines.guests:
        plan.settle("layout", lines.facts.get("layout", "long"))
        plan.settle("header", lines.facts.get("header", True))
    if len(lines) and not lines.facts.keys() & {STAND_INS, "users"}:
        plan.guesses[CUSTOMERS] = True


def has_customers(plan: Plan) -> bool:
    return bool(plan.guesses.get(CUSTOMERS))


def under_plan(lines: Lines, plan: Plan) -> Lines:
    """What a later file or option has settled holds for the lines that were read before, too."""
    if STAND_INS in lines.facts and has_customers(plan):
        facts = {key: value for key, value in lines.facts.items() if key != STAND_INS}
        lines = _as_guests(replace(lines, facts=facts), lines.users.texts)
    account = plan.usual("guest_id")
    if account not in (None, "none") and lines.order is not None:
        lines = _as_guests(lines, [account])
    return without_items(lines, plan.options.get("ignore_items", ()))


def _as_guests(lines: Lines, users: Any) -> Lines:
    if not lines.is_of(users).any():
        return lines
    withdrawn = lines.withdrawn
    lines = lines.with_sides(lambda side: side.only(~side.is_of(users)))
    if withdrawn:
        lines = lines.with_aside("withdrawn", withdrawn.only(withdrawn.is_of(users)).anonymous())
    is_theirs = lines.is_of(users)
    if lines.is_quantity and lines.value is not None:  # a guest's return is of no use
        lines = lines.without(is_theirs & (lines.value <= 0), not_positive("quantity"))
    return lines.with_guests_apart(lines.is_of(users)).trimmed()
