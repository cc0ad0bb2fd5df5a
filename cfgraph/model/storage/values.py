"""Objects as trees of plain values, and back, field by field as their classes declare them.

A field is saved under its own name, unless the tables here say otherwise. So those tables and the
saved classes' fields are format version 4: a field that is renamed needs its old name in `_KEYS`.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, is_dataclass
from functools import cache, partial, reduce
from operator import getitem
from types import UnionType
from typing import Any, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
import pyarrow as pa

from cfgraph.base.arrays import Array
from cfgraph.base.settings import Component, make_settings
from cfgraph.bounds.calibrated.calibration import Calibration
from cfgraph.bounds.calibrated.hidden_errors import HiddenErrors
from cfgraph.bounds.calibrated.list_record import ListRecord
from cfgraph.bounds.calibrated.rules import Rules
from cfgraph.bounds.calibrated.track import TrackEntry, TrackRecord
from cfgraph.data.catalogue.table import ItemTable
from cfgraph.data.feedback import Feedback
from cfgraph.data.histories import Histories
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import COLUMNS, SIDES, Lines
from cfgraph.data.orders.forgotten import Forgotten
from cfgraph.data.plan import Plan
from cfgraph.data.ratings import ASIDE, Ratings
from cfgraph.data.rows import NamedRows, Rows
from cfgraph.graph.item_graph import GraphSettings, ItemGraph
from cfgraph.graph.moments import Centring, Moments
from cfgraph.learners.predict.error_scale import ErrorShape
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.registry import registry
from cfgraph.model.model import Explicit, FitConfig, Implicit, Model
from cfgraph.model.recent import Bookmark
from cfgraph.plugin import GraphBuilder, Learner
from cfgraph.ranking.backtest.recorded import truth_of
from cfgraph.ranking.pipeline import PipelineSettings
from cfgraph.ranking.reranker.reranker import Reranker, Weigher
from cfgraph.shop.floors.record import HitRecord, ListKind, Rates, TaskRecord

T = TypeVar("T")
Tree = dict[str, Any]


def _under(branch: str, *names: str) -> dict[str, str | None]:
    return {name: f"{branch}/{name}" for name in names}


def _unsaved(*names: str) -> dict[str, str | None]:
    return dict.fromkeys(names)


_BY_POSITION = (Rows, NamedRows, Forgotten, Centring, ErrorShape, TrackEntry, Rates, Bookmark)
# Each field's path in its owner's tree. With the empty path, its own fields stand among those.
_KEYS: dict[type, Mapping[str, str | None]] = {
    Model: _unsaved("catalogue", "users", "learned")
    | {"config": "", "links": "similar_items", "correction": "selection_correction"},
    FitConfig: _under("fit", "fixed", "pipeline", "select", "calibrate", "refit", "horizon")
    | {"kind": None, "relevance": "fit/fixed_for_affinity"},
    Explicit: _unsaved("references"),
    Implicit: {"calibration": "hits"},
    Ratings: _under("users", "matrix", "times", "events", "guests", *ASIDE, "ledger", "forgotten")
    | _under("users", "plan", "reading")
    | _under("catalogue", "table", "given_titles", "prices")
    | {"users": "users/ids", "items": "catalogue/ids", "usual_titles": "catalogue/titles"}
    | {"meaning": "feedback", "is_ordered": "users/ordered"},
    Feedback: {"is_graded": "graded"},
    Lines: _under("columns", *COLUMNS)
    | _unsaved(*SIDES, "source", "where", "facts", "skipped", "events")
    | _unsaved("is_quantity", "is_graded", "uses_every_id")
    | {"title": "titles"},
    ItemTable: {"items": "ids", "is_dropped": "dropped"},
    TrainedLearner: {"graph": ""},
    ItemGraph: _unsaved("config", "feedback", "source", "backend")
    | {"moments": "", "similarity": "built_similarity", "backend_name": "backend"},
    Moments: {"sums": "item_sums", "overall": "overall_sums", "scale": None},
    Reranker: _unsaved("for_new", "for_own"),
    HitRecord: _unsaved("corrections"),
    TaskRecord: _unsaved("task"),
    Calibration: _unsaved("scale", "corrections"),
    Rules: {"is_dated": "dated", "shape": "error_shape"},
    HiddenErrors: {
        "user": "users",
        "length": "lengths",
        "kind": "kinds",
        "is_drawn": "drawn",
        "typical": "typical_scales",
        "case": "episodes",
        "prediction": "predictions",
        "rating": "ratings",
        "error_scale": "error_scales",
    },
    ListRecord: {
        "rules": "",
        "user": "users",
        "length": "lengths",
        "kind": "kinds",
        "hidden": "hidden_counts",
        "items": "pool_items",
        "levels": "pool_levels",
        "outcomes": "pool_outcomes",
        "by_rating": "rating_order",
        "by_margin": "margin_order",
    },
}


class Form(NamedTuple):
    """How a type or a field is saved, where that is not as it is declared."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def encode(value: Any, **written: Any) -> Any:
    """The tree of a dataclass or a named tuple. `written` are the trees of some of its fields."""
    cls: type = type(value)
    tree: Tree = {}
    for name, (path, form) in _describe_fields(cls).items():
        own = written[name] if name in written else form.write(getattr(value, name))
        branch = tree
        for key in path[:-1]:
            branch = branch.setdefault(key, {})
        branch |= {path[-1]: own} if path else own
    return list(tree.values()) if cls in _BY_POSITION else tree


def decode(cls: Callable[..., T], tree: Any, /, **given: Any) -> T:
    """`given` are the fields that are not saved, or that the caller has read."""
    fields = _describe_fields(cls)
    if cls in _BY_POSITION:  # an earlier format may lack the last ones
        return cls(*(form.read(own) for (_, form), own in zip(fields.values(), tree, strict=False)))
    for name, (path, form) in fields.items():
        if name not in given:
            given[name] = form.read(reduce(getitem, path, tree))
    return cls(**given)


@cache
def _describe_fields(cls: Any) -> dict[str, tuple[list[str], Form]]:
    """The path and the form of each saved field."""
    hints = get_type_hints(cls)
    keys = next((_KEYS[each] for each in cls.__mro__ if each in _KEYS), {})
    fields = {}
    for name in inspect.signature(cls).parameters:
        key = keys.get(name, name)
        if key is not None:
            form = _FORMS.get((cls, name)) or _find_form(hints[name])
            fields[name] = (key.split("/") if key else [], form)
    return fields


def _find_form(hint: Any) -> Form:
    if hint in _FORMS:
        return _FORMS[hint]
    if is_dataclass(hint) or hasattr(hint, "_fields"):
        return Form(encode, partial(decode, hint))  # type: ignore[arg-type]
    origin = get_origin(hint)
    if origin not in (Union, UnionType, tuple, dict, Mapping):
        return Form(lambda value: value, lambda value: value)

    def convert_inside(convert: Callable[[Any], Any], value: Any) -> Any:
        if origin is tuple:
            return tuple(map(convert, value))
        if origin in (dict, Mapping):
            return {key: convert(each) for key, each in value.items()}
        return None if value is None else convert(value)

    inner = _find_form(get_args(hint)[1 if origin in (dict, Mapping) else 0])
    return Form(partial(convert_inside, inner.write), partial(convert_inside, inner.read))


def texts_tree(texts: Iterable[str]) -> Tree:
    array = pa.array(texts, pa.large_string())
    _, ends, data = array.buffers()
    ends = np.frombuffer(ends, np.int64, len(array) + 1)
    return {"offsets": ends, "utf8": np.frombuffer(data or b"", np.uint8, ends[-1])}


def read_texts(tree: Tree) -> Array:
    buffers = [None, pa.py_buffer(tree["offsets"]), pa.py_buffer(tree["utf8"])]
    array = pa.Array.from_buffers(pa.large_string(), len(tree["offsets"]) - 1, buffers)
    array.validate(full=True)
    return array.to_numpy(zero_copy_only=False)


def _ledger_tree(lines: Lines) -> Tree:
    sides = {name: _ledger_tree(side) for name, side in lines.sides().items()}
    return encode(lines) | {"sides": sides}


def _read_ledger(tree: Tree) -> Lines:
    sides = {name: _read_ledger(tree["sides"][name]) for name in tree["sides"].keys() & SIDES}
    return decode(Lines, tree, source="the ratings", is_quantity=True, **sides)


def _repeated_texts_tree(column: Array | None) -> list[Any] | None:
    if column is None:
        return None
    codes, texts = pd.factorize(column)
    return [texts_tree(texts), codes.astype(np.int32)]


def _guesses_tree(guesses: Tree) -> Tree:
    """Columns are parsed side by side, so the guesses come in any order."""
    guesses = guesses | {"decimals": dict(sorted(guesses.get("decimals", {}).items()))}
    return {name: guesses[name] for name in sorted(guesses) if guesses[name] != {}}


def _reranker_tree(reranker: Reranker) -> Tree:
    return encode(reranker) | {"weighers": list(map(encode, reranker.weighers))}


def _read_reranker(tree: Tree) -> Reranker:
    for_new, *for_own = (decode(Weigher, each) for each in tree["weighers"])
    return decode(Reranker, tree, for_new=for_new, for_own=for_own[0] if for_own else None)


def _make_component_form(role: type[Component]) -> Form:
    """The keys of the settings are those of `--set`, which never change."""
    return Form(
        lambda component: {"name": component.name, "settings": asdict(component.settings)},
        lambda tree: registry.find(role, tree["name"])(**tree["settings"]),
    )


TITLES = Form(
    lambda titles: [texts_tree(list(titles)), texts_tree(list(titles.values()))],
    lambda tree: dict(zip(*map(read_texts, tree), strict=True)),
)
# By a type, or by a class and one of its fields.
_FORMS: dict[Any, Form] = {
    Array: Form(
        lambda cells: texts_tree(cells) if cells.dtype == object else cells,
        lambda tree: read_texts(tree) if isinstance(tree, dict) else tree,
    ),
    Vocabulary: Form(
        lambda ids: [texts_tree(ids.texts), ids.kind],
        lambda tree: Vocabulary(read_texts(tree[0]), tree[1]),
    ),
    Lines: Form(_ledger_tree, _read_ledger),
    Histories: Form(lambda truth: [truth.indptr, truth.items], lambda tree: truth_of(*tree)),
    Reranker: Form(_reranker_tree, _read_reranker),
    Learner: _make_component_form(Learner),
    GraphBuilder: _make_component_form(GraphBuilder),
    GraphSettings: Form(asdict, lambda tree: GraphSettings(**tree)),
    PipelineSettings: Form(asdict, partial(make_settings, PipelineSettings, owner="the pipeline")),
    (Ratings, "usual_titles"): TITLES,
    (Ratings, "given_titles"): TITLES,
    (Ratings, "prices"): Form(
        lambda own: [texts_tree(list(own)), np.array(list(own.values()))] if own else None,
        lambda tree: dict(zip(read_texts(tree[0]), tree[1].tolist(), strict=True)) if tree else {},
    ),
    (Lines, "title"): Form(_repeated_texts_tree, lambda own: own and read_texts(own[0])[own[1]]),
    (Plan, "guesses"): Form(_guesses_tree, dict),
    (TrackRecord, "wealth"): Form(dict, lambda tree: tuple(tree.items())),
    (HitRecord, "tasks"): Form(
        lambda tasks: {task: encode(each) for task, each in tasks.items()},
        lambda tree: {task: decode(TaskRecord, each, task=task) for task, each in tree.items()},
    ),
    (TaskRecord, "days"): Form(
        lambda days: None if math.isnan(days) else days,
        lambda days: math.nan if days is None else days,
    ),
    (TaskRecord, "rates"): Form(
        lambda rates: [[encode(kind), encode(each)] for kind, each in rates.items()],
        lambda tree: {decode(ListKind, kind): decode(Rates, each) for kind, each in tree},
    ),
}
