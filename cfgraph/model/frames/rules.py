"""A caller's rules on the catalogue's columns. They are parsed, and never evaluated as code."""

import operator
import re
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Flags, Floats, Indices, compact, pointers
from cfgraph.base.errors import CfgraphError, listed, quoted, require_count
from cfgraph.base.notices import notice
from cfgraph.base.spelling import either, option
from cfgraph.data.catalogue.table import Catalogue, tags_of
from cfgraph.data.formats.names import simplified
from cfgraph.data.formats.table import number_of
from cfgraph.data.ids import id_text
from cfgraph.data.query.request import MaxPer, Names, Where
from cfgraph.data.query.variety import Variety
from cfgraph.model.engine import Engine
from cfgraph.ranking.value import item_prices

_OPERATOR = re.compile(r"<=|>=|!=|==|=|<|>|(?<=\s)(?:not in|in|contains)(?=\s)")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_JOINT = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*')|\s(and|or)\s|(&&?|\|\|)""", re.I)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_VALUE = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,]+)""")


def find_barred(where: Where, catalogue: Catalogue) -> Indices | None:
    """The items that fail any of the rules."""
    rules = _list_texts(where, "where")
    if not rules:
        return None
    parts = [part for rule in rules for part in _split_comparisons(rule, catalogue)]
    passes = np.logical_and.reduce([_apply_rule(part, catalogue) for part in parts])
    if not passes.any():
        notice(f"No item passes {option('where')} {listed(rules)}.")
    return np.flatnonzero(~passes)


def make_variety(max_per: MaxPer, diversity: float | None, engine: Engine) -> Variety | None:
    limits = _parse_limits(max_per)
    catalogue = engine.model.catalogue
    if not limits and not diversity:
        return None
    size = len(catalogue)
    groups = [
        _group_items(catalogue, _require_column(name, catalogue, "max_per"))[0] for name in limits
    ]
    places = [min(count, size) for count in limits.values()]
    caps = np.repeat(np.array(places, np.int64), np.array([each.shape[1] for each in groups], int))
    likeness = compact(csr_array((size, size)), np.float32)
    if diversity:
        likeness = engine.similar_items.likeness
    members = compact(sparse.hstack([csr_array((size, 0)), *groups], format="csr"), np.float32)
    return Variety(members, caps, float(diversity or 0), likeness)


def item_values(engine: Engine, column: str | None) -> Floats:
    """What each item's chance is multiplied by, where lists are ranked by value."""
    if not engine.gives_chances:
        raise CfgraphError(
            f"{option('rank_by', 'value')} needs chances, and this model has none. They come from "
            "dated orders with enough returning customers, and a preset other than fast."
        )
    catalogue = engine.model.catalogue
    if column is None:
        values = catalogue.memo.get("prices", lambda: item_prices(engine.model.ratings))
    else:
        name = _require_column(column, catalogue, "value_column")
        values = catalogue.column(name)
        if values.dtype == object or not (values > 0).any():
            raise CfgraphError(
                f"The catalogue's column {quoted(name)} must hold only numbers, and some above 0, "
                "to rank by it. Correct it, or name another."
            )
    if values is None:
        raise CfgraphError(
            f"{option('rank_by', 'value')} needs prices, and this model has none. Fit it with "
            f"{option('price_column')}, or with a catalogue that has prices ({option('items')})."
        )
    lacking = catalogue.ids.texts[np.isnan(values)]
    if len(lacking):
        notice(f"No value is known for {listed(lacking, 5)}, so it counts as 0.")
    return np.nan_to_num(values)


def _list_texts(given: Any, name: str) -> list[str]:
    if given is None:
        return []
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    texts = list(given) if is_several else [given]
    if not all(isinstance(text, str) for text in texts):
        raise CfgraphError(f"{option(name)} takes text or a list of texts, not {quoted(given)}.")
    return texts


def _parse_limits(max_per: MaxPer) -> dict[str, int]:
    limits: dict[str, Any] = dict(max_per) if isinstance(max_per, Mapping) else {}
    for text in () if isinstance(max_per, Mapping) else _list_texts(max_per, "max_per"):
        name, equals, count = map(str.strip, text.rpartition("="))
        if not equals:
            raise CfgraphError(
                f"{option('max_per')} takes COLUMN=K, such as category=2, not {quoted(text)}."
            )
        limits[name] = int(count) if count.isdecimal() and len(count) < 10 else count
    for count in limits.values():
        require_count("max_per", count)
    return limits


def find_columns(wanted: Names, catalogue: Catalogue) -> tuple[str, ...]:
    """Commas part the names, unless a column's own name has them."""
    names = []
    for text in _list_texts(wanted, "columns"):
        is_one = _find(text, _require_columns(catalogue, "columns")) is not None
        names += [text] if is_one else text.split(",")
    return tuple(dict.fromkeys(_require_column(name, catalogue, "columns") for name in names))


def _require_columns(catalogue: Catalogue, keyword: str) -> dict[str, Array]:
    if catalogue.table is None:
        remedy = either(
            python="Pass `items` to fit or update", command="Fit or update with --items FILE"
        )
        raise CfgraphError(
            f"{option(keyword)} needs a catalogue, and this model has none. {remedy}."
        )
    return catalogue.table.columns


def _find(name: object, names: Iterable[str]) -> str | None:
    name = str(name).strip().strip("`\"'")
    if name in names:
        return name
    return next((n for n in names if simplified(n) == simplified(name)), None)


def _require_column(name: str, catalogue: Catalogue, keyword: str) -> str:
    names = _require_columns(catalogue, keyword)
    found = _find(name, names)
    if found is None:
        raise CfgraphError(
            f"{option(keyword)} names the column {quoted(str(name).strip())}, which the "
            f"catalogue lacks. It has {listed(names, 30) or 'only the items'}."
        )
    return found


def _group_items(
    catalogue: Catalogue, name: str, at_commas: bool = True
) -> tuple[csr_array, dict[str, int]]:
    """items × the distinct values of a column, and the place of each value."""

    def compute() -> tuple[csr_array, dict[str, int]]:
        codes, cells = pd.factorize(catalogue.column(name))
        tags = [*(tags_of(id_text(cell), at_commas) for cell in cells), []]
        places = dict[str, int]()
        index = [places.setdefault(tag, len(places)) for own in tags for tag in own]
        indptr = pointers(np.array(list(map(len, tags))))
        table = csr_array(
            (np.ones(len(index)), np.array(index, int), indptr), shape=(len(tags), len(places))
        )
        return table[codes], places

    return catalogue.memo.get(("groups", name, at_commas), compute)


def _split_comparisons(rule: str, catalogue: Catalogue) -> list[str]:
    """The parts between each "and". One that no comparison follows is text, as in Bed and Bath."""
    names = _require_columns(catalogue, "where")
    joints = [joint for joint in _JOINT.finditer(rule) if joint.lastindex]
    for joint, following in zip_longest(joints, joints[1:]):
        rest = rule[joint.end() :]
        own = rule[joint.end() : following.start()] if following else rest
        is_named = any(_find(rest[: sign.start()], names) for sign in _OPERATOR.finditer(rest))
        if not _OPERATOR.search(rule[: joint.start()]) or not (is_named or re.search("[<>=]", own)):
            continue
        if joint[0].strip().lower() in ("or", "||"):
            raise CfgraphError(
                f"{option('where')} has no 'or', as in {quoted(rule)}. For several values of one "
                "column, write 'category in pots, tools'."
            )
        if _OPERATOR.match(rest.lstrip()):
            raise CfgraphError(
                f"Each comparison of {quoted(rule)} needs its column: 'price > 5 and price < 9'."
            )
        return [rule[: joint.start()], *_split_comparisons(rest, catalogue)]
    return [rule]


def _apply_rule(rule: str, catalogue: Catalogue) -> Flags:
    names = _require_columns(catalogue, "where")
    # A column's name may hold a word such as "in".
    found = list(_OPERATOR.finditer(rule))
    split = next((m for m in found if _find(rule[: m.start()], names)), found[0] if found else None)
    if split is None or not rule[split.end() :].strip() or rule[split.end()] in "<>=!":
        raise CfgraphError(
            f"{option('where')} takes COLUMN OP VALUE, such as 'stock > 0', not {quoted(rule)}. "
            "OP is =, !=, <, <=, >, >=, in, not in or contains."
        )
    name = _require_column(rule[: split.start()], catalogue, "where")
    sign = split[0]
    value = rule[split.end() :].strip()
    is_list = sign in ("in", "not in")
    values = [
        _unquote(each) for each in (_VALUE.findall(value.strip("()[]")) if is_list else [value])
    ]
    cells = catalogue.column(name)
    if cells.dtype == object:
        passes = _compare_text(name, sign, values, catalogue)
    else:
        passes = _compare_numbers(name, sign, values, cells)
    return ~passes if sign in ("!=", "not in") else passes


def _unquote(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _compare_numbers(name: str, sign: str, values: list[str], cells: Array) -> Flags:
    wanted = np.array([number_of(value, ".") for value in values])
    if sign == "contains" or not np.isfinite(wanted).all():
        raise CfgraphError(
            f"The column {quoted(name)} holds numbers, so {option('where')} compares it with one "
            f"number, not with {listed(values)}. Give each comparison as a rule of its own."
        )
    return _ORDERINGS[sign](cells, wanted[0]) if sign in _ORDERINGS else np.isin(cells, wanted)


def _compare_text(name: str, sign: str, values: list[str], catalogue: Catalogue) -> Flags:
    groups, places = _group_items(catalogue, name)
    wanted = [id_text(value).casefold() for value in values]
    if sign not in _ORDERINGS and any("," in value for value in wanted):
        groups, places = _group_items(catalogue, name, at_commas=False)  # as in "Home, Garden"
        # The other values of a list may still be single tags.
        plain = [value for value in values if "," not in value]
        if plain:
            whole = _compare_text(
                name, "in", [value for value in values if "," in value], catalogue
            )
            return whole | _compare_text(name, "in", plain, catalogue)
    if sign in _ORDERINGS:
        if not (_DATE.match(values[0]) and all(map(_DATE.match, places))):
            odd = [text for text in places if not np.isfinite(number_of(text, "."))]
            raise CfgraphError(
                f"The column {quoted(name)} holds text, such as "
                f"{listed((odd or list(places))[:1])}, so {sign} cannot compare it. "
                "Use = or !=, or correct the catalogue."
            )
        chosen = [_ORDERINGS[sign](text[: len(wanted[0])], wanted[0]) for text in places]
    else:
        chosen = [wanted[0] in text if sign == "contains" else text in wanted for text in places]
        if not any(chosen) and sign in ("!=", "not in"):
            notice(f"No item has {listed(values)} in {quoted(name)}, so that rule bars nothing.")
    return groups @ np.array(chosen, float) > 0
