"""Whether the parts of an opened model fit each other. The compiled loops trust their indices."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.dense import DenseBackend
from cfgraph.graph.lowrank import LowRankBackend
from cfgraph.graph.similarity import ItemSimilarity
from cfgraph.model import Model
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.second_stage import SecondStage
from cfgraph.ranking.trees import LEAVES
from cfgraph.registry import default_learner
from cfgraph.uncertainty.calibration import Calibration
from cfgraph.uncertainty.hit_record import DEPTH, MODES, HitRecord
from cfgraph.uncertainty.list_record import ListRecord

_KINDS = {"f": "f", "i": "iu", "b": "b"}
_Size = int | None  # None is any


def _require(is_sound: Any, what: str) -> None:
    if not is_sound:
        raise ValueError(f"its {what} does not fit the rest")


def _has_shape(value: Any, shape: tuple[_Size, ...]) -> bool:
    return value.ndim == len(shape) and all(
        a in (None, b) for a, b in zip(shape, value.shape, strict=True)
    )


def _array(
    what: str, value: Any, kind: str, *shape: _Size, within: tuple[float, float] | None = None
) -> None:
    """`kind` is f, i or b, or an exact type. `within` leaves out its upper end."""
    _require(
        isinstance(value, np.ndarray) and _has_shape(value, shape) and value.dtype.isnative, what
    )
    _require(value.dtype.kind in _KINDS[kind] if kind in _KINDS else value.dtype == kind, what)
    if within is not None and value.size:
        _require(within[0] <= value.min() and value.max() < within[1], what)


def _matrix(what: str, value: Any, *shape: _Size) -> None:
    """The container has checked its indices against its own shape."""
    _require(isinstance(value, csr_array) and _has_shape(value, shape), what)
    _require(value.dtype in (np.float32, np.float64), what)


def _rows(what: str, rows: Rows, users: int, items: int) -> None:
    _array(what, rows.user, "i", None, within=(0, users))
    _array(what, rows.item, "i", len(rows.user), within=(0, items))
    _array(what, rows.value, "f", len(rows.user))
    for column in (rows.time, rows.order):
        if column is not None:
            _array(what, column, "i", len(rows.user))


def check_ratings(ratings: Ratings) -> None:
    users, items = len(ratings.users), len(ratings.items)
    _matrix("matrix of ratings", ratings.matrix, users, items)
    ratings.matrix.__dict__.pop("_has_canonical_format", None)
    _require(items and ratings.matrix.has_canonical_format, "matrix of ratings")
    if ratings.times is not None:
        _array("array of times", ratings.times, "int64", ratings.matrix.nnz)
    if ratings.events is not None:
        _rows("list of orders", ratings.events, users, items)
    if ratings.guests is not None:
        _rows("list of guests' orders", ratings.guests, 1, items)
    if (returns := ratings.returns) is not None:
        _rows("list of returns", returns.rows, len(returns.users), len(returns.items))
    if (table := ratings.table) is not None:
        _require(all(c.shape == (len(table.items),) for c in table.columns.values()), "catalogue")


def _similarity(similarity: ItemSimilarity | None, size: int) -> None:
    if similarity is not None and (
        similarity.kind == "edges" or isinstance(similarity.data, csr_array)
    ):
        _matrix("similarity", similarity.data, size, size if similarity.kind == "edges" else None)
    elif similarity is not None:
        _array("similarity", similarity.data, "f", size, None)


def check_config(config: GraphConfig, size: int) -> None:
    _similarity(config.supplied, size)
    if config.declared is not None:
        _array("supplied graph", config.declared, "b", size)
    if (content := config.content) is not None:
        _array("content", content.listed, "b", size)
        _array("content", content.prices, "float64", size)
        _matrix("content", content.vectors, size, None)
        _matrix("content", content.links, size, size)


def check_sums(by_item: Any, overall: Any, size: int) -> None:
    _array("table of sums", by_item, "float64", 3, size)
    _array("table of sums", by_item[0], "float64", size, within=(0, np.inf))
    _array("table of sums", overall, "float64", 5)


def check_trained(trained: TrainedLearner, size: int) -> None:
    graph, backend = trained.graph, trained.graph.backend
    _array("popularity", graph.popularity, "f", 2, size)
    _similarity(graph.similarity, size)
    if (bias := graph.moments.centring.item_bias) is not None:
        _array("array of biases", bias, "float64", size)
    if graph.neighbours is not None:
        _matrix("neighbour graph", graph.neighbours, size, size)
        _require(not ((graph.neighbours != 0) != (graph.neighbours.T != 0)).nnz, "neighbour graph")
    if isinstance(backend, DenseBackend):
        _array("kernel", backend.sums, "float64", size * (size + 1) // 2, 4)
    if isinstance(backend, LowRankBackend):
        _array("kernel", backend.factors, "float32", size, None)
        _array("kernel", backend.rest, "float64", size, 2)
        _require(backend.factors.shape[1] and not backend.factors.shape[1] % 2, "kernel")
    if trained.choice is not None:
        _array("choice term", trained.choice.basis, "f", size, None)
        _array("choice term", trained.choice.by_item, "f", *trained.choice.basis.shape)
    if type(trained.learner) is default_learner("interactions"):
        _filter(trained.state, size)


def _filter(state: Mapping[str, Any], size: int) -> None:
    _array("filter", state["inward"], "f", size)
    _array("filter", state["outward"], "float32", size)
    _array("filter", state["popular"], "float32", size)
    _array("filter", state["boosts"], "float32", 2, size)
    _require({"links", "mixer", "basis"} & state.keys(), "filter")
    if "links" in state:
        _matrix("filter", state["links"], size, size)
    if "mixer" in state:
        _array("filter", state["mixer"], "float32", users := len(state["mixer"]), users)
        _matrix("filter", state["raters"], size, users)
        _matrix("filter", state["histories"], users, size)
    if "basis" in state:
        _array("filter", state["basis"], "f", size, None)
        _array("filter", state["gains"], "f", state["basis"].shape[1])
    if "basis_scale" in state:
        _array("filter", state["basis_scale"], "f", size)
    if "design" in state:
        _matrix("filter", state["design"], None, size)


def check_model(model: Model) -> None:
    size, record = len(model.catalogue), model.learned.calibration
    if model.learned.stage is not None:
        _stage(model.learned.stage, size)
    if isinstance(record, HitRecord):
        _hits(record, size, len(model.users))
    elif record is not None:
        _calibration(record, size, len(model.users))
    for links in (model.links or {}).values():
        _matrix("table of similar items", links, size, size)
    _require(
        np.isfinite(model.track.corrections).all() and model.track.corrections.odds > 0,
        "track record",
    )


def _stage(stage: SecondStage, size: int) -> None:
    what, tables = "second stage", stage.sources.tables
    for step in tables.steps:
        _matrix(what, step, size, size)
    _array(what, tables.ranks, "int32", None)
    _require(len(tables.ranks) and (np.diff(tables.ranks, prepend=0) > 0).all(), what)
    _array(what, tables.basis, "float32", size, int(tables.ranks[-1]))
    _array(what, tables.tilt, "float32", size)
    _array(what, tables.traits, "float32", None, size)
    _array(what, tables.trending, "int32", None, within=(0, size))
    if tables.prices is not None:
        _array(what, tables.prices, "f", size)
    if tables.peers:
        raters, rows = tables.peers
        _matrix(what, raters, size, None)
        _matrix(what, rows, raters.shape[1], size)
        _array(what, raters.data, "float32", None, within=(1e-30, np.inf))
    features = 2 * (tables.rows[0] + len(stage.sources.learners)) + tables.rows[1]
    for trees in stage.trees.parts:
        _array("ensemble of trees", trees.features, "int32", None, None, within=(0, features))
        _array("ensemble of trees", trees.thresholds, "float32", *trees.features.shape)
        _array("ensemble of trees", trees.survivors, "uint32", *trees.features.shape)
        _array("ensemble of trees", trees.leaves, "float32", len(trees.features), LEAVES)
    _require(isinstance(stage.candidates, int) and stage.candidates > 0, what)


def _hits(record: HitRecord, size: int, users: int) -> None:
    what, cases, modes = "calibration", len(record.user), len(record.items)
    _array(what, record.user, "i", cases, within=(-np.inf, max(users, 1)))
    if record.sales is not None:
        _array(what, record.sales, "f", 2, None, within=(0, 2))
        _require(record.sales.shape[1] <= size, what)
    _array(what, record.basket, "i", cases)
    _array(what, record.window, "i", cases)
    _require(modes in (1, len(MODES)), what)
    _array(
        what,
        record.items,
        "i",
        modes,
        cases,
        DEPTH,
        within=(-1, size),
    )
    _array(what, record.hits, "b", *record.items.shape)
    _array(what, record.chances, "f", *record.items.shape)
    _array(what, record.relevant, "i", modes, cases)


def _calibration(calibration: Calibration, size: int, users: int) -> None:
    what, errors, rules = "calibration", calibration.errors, calibration.rules
    episodes, ratings = len(errors.user), len(errors.episode)
    _require(len(rules.bands) == len(rules.horizons) and rules.bands[0] == 0, what)
    _array(what, errors.user, "i", episodes, within=(-np.inf, max(users, 1)))
    _array(what, errors.length, "i", episodes, within=(0, np.inf))
    _array(what, errors.kind, "i", episodes, within=(0, 100))
    _array(what, errors.is_drawn, "b", episodes)
    _array(what, errors.typical, "f", episodes)
    _array(what, errors.episode, "i", ratings, within=(0, episodes))
    for column in (errors.prediction, errors.rating, errors.error_scale):
        _array(what, column, "f", ratings)
    if calibration.lists is not None:
        _lists(calibration.lists, size)


def _lists(record: ListRecord, size: int) -> None:
    what = "record of lists"
    _array(what, record.items, "i", None, None, within=(-1, size))
    for each in fields(record):
        if each.init and each.name not in ("rules", "items"):
            is_by_episode = each.name in ("user", "length", "kind", "hidden")
            shape = record.items.shape[: 1 if is_by_episode else 2]
            within = (0, shape[-1]) if each.name.startswith("by_") else None
            _array(what, getattr(record, each.name), "i", *shape, within=within)
