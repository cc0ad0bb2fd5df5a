"""Tables with a row for each user or basket, and a column for each item."""

from collections import Counter
from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Array
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.cells import parse_ids, parse_values
from cfgraph.data.formats.names import TOTAL, role_name
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import text_cells
from cfgraph.data.lines import COUNTED_USERS, Lines
from cfgraph.data.reading.columns import Columns
from cfgraph.data.reading.parsing import refuse_bad
from cfgraph.data.scale import looks_like_counts

_MARGIN = -2  # the row of totals


def wide_lines(columns: Columns) -> Lines:
    table = columns.table
    options = replace(columns.options, plan=None)  # or it would hold a decimal mark for each item
    options = replace(options, decimal=options.decimal or columns.options.usual("decimal"))
    has_users = "user" in columns.roles or not columns.is_all_marks(0)
    user_at = columns.roles.get("user", 0) if has_users else -1
    counted = replace(table, columns=[text_cells(range(1, len(table) + 1))])
    users, user = parse_ids(table, user_at) if has_users else parse_ids(counted, 0)
    others = [at for at in range(len(table.columns)) if at != user_at]
    if TOTAL.fullmatch(table.name_of(others[-1])):
        others.pop()
        totals = [at for at, text in enumerate(users.texts) if TOTAL.fullmatch(text)]
        user = np.where(np.isin(user, totals), _MARGIN, user)
    heads = [table.names[at] if table.names else str(at) for at in others]
    for name in table.objects:  # the keys of an object such as {"ratings": {"wok": 3}} are items
        if all(head.startswith(f"{name}.") for head in heads):
            heads = [head.removeprefix(f"{name}.") for head in heads]
    items, item = parse_ids(replace(table, columns=[text_cells(heads)]), 0)
    rows: list[Array] = []
    values: list[Array] = []
    skipped = +Counter(table.skipped)
    for at in others:
        numbers, bad = parse_values(table, at, options)
        refuse_bad(table, at, "rating", bad, options)
        skipped += Counter({"with an unreadable rating": int(bad.sum())})
        rows.append(np.flatnonzero(~np.isnan(numbers)))
        values.append(numbers[rows[-1]])
    row = np.concatenate([np.zeros(0, int), *rows])
    lines = Lines(table.source, users, items, user[row], np.repeat(item, list(map(len, rows))))
    lines.value = np.concatenate([np.zeros(0), *values])
    lines.where = lambda entry: table.where(int(row[entry]))
    lines.facts = table.facts | {"layout": "wide"} | ({} if has_users else COUNTED_USERS)
    lines.skipped = skipped
    is_full = len(row) >= 0.98 * len(table) * len(others) or not has_users
    lines = lines.without(lines.user == _MARGIN, None)
    zeros = _meaning_of_zeros(lines, options) if is_full else "ratings"
    is_zero = np.asarray(lines.value) == 0
    if is_zero.any():
        zeros = columns.plan.settle("zeros", zeros)
    if zeros != "ratings":
        lines = replace(lines.without(is_zero, None), is_quantity=zeros == "not bought")
    columns.plan.settle("corner", table.name_of(0))
    unusable = {"without a user": lines.user < 0, "without an item": lines.item < 0}
    lines = lines.without_any(unusable)
    if has_users and "user" not in columns.roles and role_name(table.name_of(0)) == "item":
        return replace(lines, users=items, user=lines.item, items=users, item=lines.user)
    return lines


def _meaning_of_zeros(lines: Lines, options: ReadOptions) -> str:
    """In a table without an empty cell, 0 may be what stands in for one."""
    values = lines.value
    assert values is not None
    if options.feedback == "likes" or (options.scale and options.scale[0] <= 0):
        return "ratings"
    levels, counts = np.unique(values, return_counts=True)
    is_marks = set(levels) <= {0, 1}
    if not len(levels) or levels[0] != 0 or not (is_marks or counts[0] >= 0.4 * len(values)):
        return "ratings"
    if options.feedback == "ratings" and is_marks:
        return "ratings"
    # Ratings gather toward the top of their scale, and counts at 1.
    are_counts = is_marks or counts[1:].argmax() == 0 or looks_like_counts(values[values > 0])
    are_counts = are_counts and options.feedback != "ratings" and options.scale is None
    meaning = "not bought" if are_counts else "not rated"
    if options.feedback != "interactions":
        other = "likes" if is_marks else "ratings"
        other = other if are_counts else "interactions"
        notice(
            f"{lines.source}: the zeros that fill the table are read as {meaning} "
            f"({option('feedback', other)} reads the table as {other})."
        )
    return meaning
