"""Whether the parts of an opened model fit each other. The compiled loops trust their indices."""

from dataclasses import fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cfgraph.bounds.calibrated.calibration import Calibration, TabulatedCalibration
from cfgraph.bounds.calibrated.list_record import ListRecord
from cfgraph.bounds.formulas.losses import METRICS
from cfgraph.data.lines import Lines
from cfgraph.data.ratings import ASIDE, Ratings
from cfgraph.data.rows import Rows
from cfgraph.graph.item_graph import GraphRecipe
from cfgraph.graph.kernel.lowrank import LowRankBackend
from cfgraph.graph.kernel.similarity import ItemSimilarity
from cfgraph.learners.predict.correction import TRAITS, Correction
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.model.model import Implicit, Model
from cfgraph.ranking.backtest.recorded import RecordedLists
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.plan import MAIN_SOURCES
from cfgraph.ranking.reranker.reranker import Reranker
from cfgraph.ranking.reranker.trees import LEAVES
from cfgraph.shop.floors import regression, wording
from cfgraph.shop.floors.record import HitRecord, TaskRecord

_KINDS = {"f": "f", "i": "iu", "b": "b"}
_Size = int | None  # None is any


def _require(is_sound: Any, what: str) -> None:
    if not is_sound:
        raise ValueError(f"its {what} does not fit the rest")


def _has_shape(value: Any, shape: tuple[_Size, ...]) -> bool:
    return value.ndim == len(shape) and all(
        a in (None, b) for a, b in zip(shape, value.shape, strict=True)
    )


def _check_array(
    what: str, value: Any, kind: str, *shape: _Size, within: tuple[float, float] | None = None
) -> None:
    """`kind` is f, i or b, or an exact type. `within` leaves out its upper end."""
    _require(isinstance(value, np.ndarray) and _has_shape(value, shape), what)
    _require(value.dtype.isnative, what)
    _require(value.dtype.kind in _KINDS[kind] if kind in _KINDS else value.dtype == kind, what)
    if within is not None and value.size:
        _require(within[0] <= value.min() and value.max() < within[1], what)


def _check_matrix(what: str, value: Any, *shape: _Size) -> None:
    """The container has checked its indices against its own shape."""
    _require(isinstance(value, csr_array) and _has_shape(value, shape), what)
    _require(value.dtype in (np.float32, np.float64), what)


def _check_rows(what: str, rows: Rows, users: int, items: int) -> None:
    _check_array(what, rows.user, "i", None, within=(0, users))
    _check_array(what, rows.item, "i", len(rows.user), within=(0, items))
    _check_array(what, rows.value, "f", len(rows.user))
    for column in (rows.time, rows.order):
        if column is not None:
            _check_array(what, column, "i", len(rows.user))


def check_ratings(ratings: Ratings) -> None:
    users = len(ratings.users)
    items = len(ratings.items)
    _check_matrix("matrix of ratings", ratings.matrix, users, items)
    ratings.matrix.__dict__.pop("_has_canonical_format", None)
    _require(items and ratings.matrix.has_canonical_format, "matrix of ratings")
    if ratings.times is not None:
        _check_array("array of times", ratings.times, "int64", ratings.matrix.nnz)
    if ratings.events is not None:
        _check_rows("list of orders", ratings.events, users, items)
    if ratings.guests is not None:
        _check_rows("list of guests' orders", ratings.guests, 1, items)
    for named in filter(None, (getattr(ratings, name) for name in ASIDE)):
        _check_rows("list of returns", named.rows, len(named.users), len(named.items))
    if ratings.ledger is not None:
        check_lines(ratings.ledger)
    if ratings.forgotten is not None:
        what = "record of forgotten users"
        salt, digests, until = ratings.forgotten
        _check_array(what, digests, "int64", None)
        _check_array(what, until, "int64", len(digests))
        _require(len(digests) and len(bytes.fromhex(salt)) == 16, what)
    table = ratings.table
    if table is not None:
        _check_array("catalogue", table.is_dropped, "b", len(table.items))
        _check_array("catalogue", table.products, "object", len(table.items))
        _require(all(c.shape == (len(table.items),) for c in table.columns.values()), "catalogue")
        _require(table.title_column in (None, *table.columns), "catalogue")


def check_lines(lines: Lines) -> None:
    _check_rows("ledger", lines.rows, len(lines.users), len(lines.items))
    kinds = {"price": "f", "receipt": "i", "key": "i", "status": "i", "title": "object"}
    for name, kind in kinds.items():
        if getattr(lines, name) is not None:
            _check_array("ledger", getattr(lines, name), kind, len(lines))
    for side in lines.sides().values():
        check_lines(side)


def _check_similarity(similarity: ItemSimilarity | None, size: int) -> None:
    if similarity is None:
        return
    if similarity.kind == "edges":
        _check_matrix("similarity", similarity.data, size, size)
    elif isinstance(similarity.data, csr_array):
        _check_matrix("similarity", similarity.data, size, None)
    else:
        _check_array("similarity", similarity.data, "f", size, None)


def check_config(config: GraphRecipe, size: int) -> None:
    _check_similarity(config.supplied, size)
    if config.declared is not None:
        _check_array("supplied graph", config.declared, "b", size)
    content = config.content
    if content is not None:
        _check_array("content", content.listed, "b", size)
        _check_array("content", content.prices, "float64", size)
        _check_matrix("content", content.vectors, size, None)
        _check_matrix("content", content.links, size, size)


def check_sums(by_item: Any, overall: Any, pair_sums: Any, size: int) -> None:
    _check_array("table of sums", by_item, "float64", 3, size)
    _check_array("table of sums", by_item[0], "float64", size, within=(0, np.inf))
    _check_array("table of sums", overall, "float64", 5)
    if pair_sums is not None:
        _check_array("kernel", pair_sums, "f", size * (size + 1) // 2, 4)


def check_trained(trained: TrainedLearner, size: int) -> None:
    graph = trained.graph
    backend = trained.graph.backend
    _check_array("popularity", graph.popularity, "f", 2, size)
    _check_similarity(graph.similarity, size)
    bias = graph.moments.centring.item_bias
    if bias is not None:
        _check_array("array of biases", bias, "float64", size)
    if graph.neighbours is not None:
        _check_matrix("neighbour graph", graph.neighbours, size, size)
        _require(not ((graph.neighbours != 0) != (graph.neighbours.T != 0)).nnz, "neighbour graph")
    if isinstance(backend, LowRankBackend):
        _check_array("kernel", backend.factors, "float32", size, None)
        _check_array("kernel", backend.rest, "float64", size, 2)
        _require(backend.factors.shape[1] and not backend.factors.shape[1] % 2, "kernel")
    if trained.choice is not None:
        _check_array("choice term", trained.choice.basis, "f", size, None)
        _check_array("choice term", trained.choice.by_item, "f", *trained.choice.basis.shape)
    trained.learner.check_state(trained.state, size)


def check_model(model: Model) -> None:
    size = len(model.catalogue)
    record = model.learned.calibration
    _check_pipeline(model.learned.pipeline, size)
    learned = model.learned
    if isinstance(learned, Implicit):
        _check_array("list of fees", learned.fees, "i", None, within=(0, size))
        _check_array("list of stopped items", learned.stopped, "i", None, within=(0, size))
        if learned.lifts is not None:
            _check_matrix("table of reasons", learned.lifts, size, size)
    if isinstance(record, HitRecord):
        for of_task in record.tasks.values():
            _check_task(of_task, size, len(model.users))
    elif record is not None:
        _check_calibration(record, size, len(model.users))
    for links in (model.links or {}).values():
        _check_matrix("table of similar items", links, size, size)
    corrections = model.track.corrections
    _require(np.isfinite(corrections).all() and corrections.odds > 0, "track record")
    _require(list(map(type, model.bookmark)) == [str, int, int], "place in a store")
    if model.correction is not None:
        _check_correction(model.correction, size, len(model.users))


def _check_correction(correction: Correction, size: int, users: int) -> None:
    what = "correction for selection"
    shift = correction.shift
    answers = correction.answers
    for column in (shift.slopes, shift.low, shift.high):
        _check_array(what, column, "f", TRAITS)
    for cells, kind in zip(answers, "iibff", strict=True):
        _check_array(what, cells, kind, len(answers.user))
    _check_array(what, answers.user, "i", None, within=(0, users))
    _check_array(what, answers.item, "i", None, within=(0, size))
    _require(all(np.isfinite(part).all() for part in (*shift, *answers, correction.size)), what)


def _check_pipeline(pipeline: Pipeline, size: int) -> None:
    for group, tables in pipeline.groups:
        _require(group.fits(tables, size), f"table of the features '{group.name}'")
    _require(pipeline.depth > 0, "pipeline")
    for task in filter(None, (pipeline.task, pipeline.visit_task)):
        _require(MAIN_SOURCES[task] in pipeline.plan(task).scorers, "pipeline")
    for reranker in pipeline.rerankers.values():
        _check_reranker(reranker)


def _check_reranker(reranker: Reranker) -> None:
    what = "re-ranker"
    layout = reranker.layout
    _require(min(layout.gates, layout.tilts, layout.clues) >= 0, what)
    _require(layout.weights + layout.clues <= len(layout.names), what)
    _check_array(what, layout.gate_of, "int32", None, within=(0, layout.gates + 1))
    about_users = layout.gates + layout.clues
    if reranker.comes is not None:
        _check_array(what, reranker.comes, "float64", 1 + about_users)
    for weights, calibration, trees in reranker.weighers:
        _check_array(what, weights, "float64", layout.weights)
        _check_array(what, calibration, "float64", 2 + about_users)
        if trees is not None:
            _check_array(what, trees.features, "int32", None, None, within=(0, len(layout.names)))
            _check_array(what, trees.thresholds, "float32", *trees.features.shape)
            _check_array(what, trees.survivors, "uint32", *trees.features.shape)
            _check_array(what, trees.leaves, "float32", len(trees.features), LEAVES)


def _check_task(record: TaskRecord, size: int, users: int) -> None:
    what = "calibration"
    _require(record.event in wording.EVENTS, what)
    for rates in record.rates.values():
        for rate in filter(None, rates):
            _check_array(what, rate.mean, "f", regression.SIZE)
            _check_array(what, rate.covariance, "f", regression.SIZE, regression.SIZE)
    if record.lists is not None:
        _check_recorded_lists(record.lists, size, users)


def _check_recorded_lists(lists: RecordedLists, size: int, users: int) -> None:
    what = "calibration"
    _check_array(what, lists.owner, "i", None, within=(-np.inf, max(users, 1)))
    _check_array(what, lists.age, "i", lists.size)
    _check_array(what, lists.stands_for, "f", lists.size)
    for column, kind in zip(lists.facts, "bffi", strict=True):
        _check_array(what, column, kind, lists.size)
    for indptr, items, *_ in (lists.candidates, lists.truth, lists.next_visit):
        _check_array(what, items, "i", None, within=(0, np.inf))
        _check_array(what, indptr, "i", lists.size + 1, within=(0, len(items) + 1))
        _require(indptr[-1] == len(items) and not indptr[0] and (np.diff(indptr) >= 0).all(), what)
    count = len(lists.candidates.items)
    _check_array(what, lists.candidates.items, "i", count, within=(0, size))
    _check_array(what, lists.candidates.is_own, "b", count)
    _check_array(what, lists.is_seen, "b", count)
    _check_array(what, lists.scores, "f", count)


def _check_calibration(calibration: Calibration, size: int, users: int) -> None:
    what = "calibration"
    errors = calibration.errors
    rules = calibration.rules
    cases = len(errors.user)
    ratings = len(errors.case)
    _require(len(rules.bands) == len(rules.horizons) and rules.bands[0] == 0, what)
    _check_array(what, errors.user, "i", cases, within=(-np.inf, max(users, 1)))
    _check_array(what, errors.length, "i", cases, within=(0, np.inf))
    _check_array(what, errors.kind, "i", cases, within=(0, 100))
    _check_array(what, errors.is_drawn, "b", cases)
    _check_array(what, errors.typical, "f", cases)
    _check_array(what, errors.case, "i", ratings, within=(0, cases))
    for column in (errors.prediction, errors.rating, errors.error_scale):
        _check_array(what, column, "f", ratings)
    if calibration.lists is not None:
        _check_lists(calibration.lists, size)
    if isinstance(calibration, TabulatedCalibration):
        table = calibration.table
        _check_array(what, table.levels, "f", None)
        rows = len(table.levels) + 1
        _check_array(what, table.intervals, "f", rows, len(rules.bands))
        _check_array(what, table.by_user, "f", rows, len(METRICS), len(rules.bands), 6)
        _check_array(what, table.population, "f", rows, len(METRICS))


def _check_lists(record: ListRecord, size: int) -> None:
    what = "record of lists"
    _check_array(what, record.items, "i", None, None, within=(-1, size))
    for each in fields(record):
        if each.init and each.name not in ("rules", "items"):
            is_by_case = each.name in ("user", "length", "kind", "hidden")
            shape = record.items.shape[: 1 if is_by_case else 2]
            within = (0, shape[-1]) if each.name.startswith("by_") else None
            _check_array(what, getattr(record, each.name), "i", *shape, within=within)
