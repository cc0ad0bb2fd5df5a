"""JSON as a table: one record a line, a list of records, or any `orient` of pandas."""

import json
import re
from typing import Any

from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.baskets import table_of_lists
from cfgraph.data.formats.header import count_up
from cfgraph.data.formats.names import role_name
from cfgraph.data.formats.nested import columns_of
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import Table

_START = re.compile(rb'\s*((\[\s*)?\{\s*"|\[\s*\[|\[\s*("[^"\n]*"|-?\d+)\s*(,|\]\s*[\r\n]))')
_BAD_JSON = (ValueError, RecursionError)


def is_json(data: bytes) -> bool:
    return _START.match(data[:4096]) is not None


def read_json(data: bytes, name: str, options: ReadOptions) -> Table:
    values, lines = _values(data, name)

    def place(row: int) -> str:
        return f"line {lines[row]}" if len(lines) > 1 else f"record {row + 1}"

    records = values if len(values) > 1 else _records(values[0])
    if records and all(isinstance(record, list) for record in records):
        return table_of_lists(records, name, place, options, are_rows=len(values) == 1)
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise CfgraphError(
                f"{name}, {place(row)}: {quoted(record)} is not a JSON object. Remove it."
            )
    named = columns_of(records, name)
    return Table(name, [k for k, _ in named], [c for _, c in named], place, {"format": "json"})


def _values(data: bytes, name: str) -> tuple[list[Any], list[int]]:
    """The one document, or else each line's value; and the lines that they start on."""
    try:
        return [json.loads(data)], [1]
    except _BAD_JSON as error:
        whole = error
    values, lines, texts = [], [], data.splitlines()
    for line, text in enumerate(texts, 1):
        try:
            if text.strip():
                values.append(json.loads(text))
                lines.append(line)
        except _BAD_JSON as error:
            line = line if values else min(getattr(whole, "lineno", line), len(texts))
            raise CfgraphError(
                f"{name}, line {line}: {quoted(texts[line - 1][:80].decode(errors='replace'))} is "
                "not valid JSON. Correct it, or export the file again."
            ) from error
    return values, lines


def _records(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        is_list = isinstance(value, list) and all(isinstance(v, list | dict) for v in value[:1])
        return value if is_list else [{"item": each} for each in value]
    if isinstance(value.get("columns"), list) and _is_list_of(value.get("data"), list):
        keys = list(map(str, value["columns"]))
        rows = [dict(zip(keys, row, strict=False)) for row in value["data"]]
        index = value.get("index")
        if not isinstance(index, list) or (_names_ids(keys, "user") and _names_ids(keys, "item")):
            return rows
        if count_up(map(str, index), [0]):
            return rows
        name = "user" if _names_ids(keys, "item") else "item" if _names_ids(keys) else ""
        return [{name: label} | row for label, row in zip(index, rows, strict=False)]
    inner = list(value.values())
    if _is_list_of(inner, dict):
        return _of_mappings(value)
    if _is_list_of(inner, list) and not any(_is_list_of(each, dict) for each in inner):
        if _names_ids(value) and len(set(map(len, inner))) == 1:
            return [dict(zip(value, row, strict=True)) for row in zip(*inner, strict=True)]
        if all(_is_list_of(each, list) and {*map(len, each)} == {2} for each in inner):
            return [{"user": u, "item": i, "rating": r} for u, own in value.items() for i, r in own]
        return [{"user": user, "items": items} for user, items in value.items()]
    wrapped = [each for each in inner if _is_list_of(each, dict)]
    if len(wrapped) == len(inner) > 1 and not any(_names_ids(each[0], "user") for each in wrapped):
        return [{"user": user, "items": items} for user, items in value.items()]
    # An envelope, such as {"orders": [...]} or orient="table".
    return max(wrapped, key=len) if wrapped and not _names_ids(value) else [value]


def _of_mappings(value: dict[str, dict[str, Any]]) -> list[Any]:
    """orient="columns" or "index", or else each user's ratings by item."""
    first = next(iter(value.values()))
    inner = list(first.values())
    if len(value) == 1 and _is_list_of(inner, dict) and _names_ids(inner[0]):
        return inner  # an envelope around records that are keyed by their ids
    is_regular = all(each.keys() == first.keys() for each in value.values())
    is_named = is_regular and not any(map(str.isdigit, first))
    if _names_ids(first) or (is_named and count_up(value, [0]) and len(first) < 20):
        return list(value.values())
    if _names_ids(value) or (
        is_regular and count_up(first, [0]) and not count_up(value, [0]) and len(value) < 20
    ):
        labels = dict.fromkeys(label for column in value.values() for label in column)
        return [{key: column.get(label) for key, column in value.items()} for label in labels]
    notice(
        "The JSON's outer keys are taken as users and the inner ones as items. If it is the other "
        f"way round, pass {option('user_column', 'item')} and {option('item_column', 'user')}."
    )
    return [
        {"user": user, "item": item, "rating": rating}
        for user, own in value.items()
        for item, rating in own.items()
    ]


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _names_ids(keys: Any, *roles: str) -> bool:
    return any(role_name(key) in (roles or ("user", "item")) for key in list(keys)[:200])
