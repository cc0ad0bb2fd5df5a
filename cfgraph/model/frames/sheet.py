"""The sheet of questions that `ask` writes, and that comes back with a column of ratings.

It carries all that the bound needs, so the model may change in between. Each row's `seal` is a
checksum of that row and all before it, and the last one also marks the end. It finds accidents,
such as a sorted sheet or a deleted skip. It is no signature: anyone can compute it.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.spelling import option
from cfgraph.bounds.calibrated.calibration import Calibration
from cfgraph.bounds.proved.asked import Answers, QuestionPool, count_copies
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.recognition import is_table
from cfgraph.data.formats.table import Table, distinct_cells
from cfgraph.data.lines import Lines
from cfgraph.data.reading.feedback import conform
from cfgraph.data.reading.lists import side_table
from cfgraph.data.scale import Scale
from cfgraph.model.model import Model

_ASKED = ("user", "rank", "item", "prediction", "terms", "seal")
_SEAL_DIGITS = 12  # hexadecimal: no edit passes by accident, and the cell stays short
_RESTORE = (
    "Copy the ratings into the file that `ask` wrote, with all its rows in their order. Leave a "
    "rating empty where there was no answer."
)


class Row(NamedTuple):
    """What a seal covers."""

    user: str
    rank: float
    item: str
    prediction: float
    terms: str


class Terms(NamedTuple):
    learner: str
    lineage: str
    pool: QuestionPool


def write_terms(terms: Terms) -> str:
    pool = terms.pool
    scale = pool.scale
    numbers = {
        "pool": pool.size,
        "farthest": pool.farthest,
        "mae": pool.trivial_mae,
        "rmse": pool.trivial_rmse,
        "low": float(scale.low),
        "high": float(scale.high),
        "like": float(scale.like_threshold),
    }
    flags = {
        "declared": scale.declared,
        "binary": scale.binary,
        "off_scale": pool.is_off_scale,
        "top": pool.is_top,
    }
    model = {"learner": terms.learner, "model": terms.lineage}
    return urlencode(model | numbers | {name: 1 for name in flags if flags[name]})


def _read_terms(text: str) -> Terms:
    terms = dict(parse_qsl(text))
    scale = Scale(
        low=float(terms["low"]),
        high=float(terms["high"]),
        declared="declared" in terms,
        threshold=float(terms["like"]),
        binary="binary" in terms,
    )
    pool = QuestionPool(
        size=int(terms["pool"]),
        scale=scale,
        farthest=float(terms["farthest"]),
        trivial_mae=float(terms["mae"]),
        trivial_rmse=float(terms["rmse"]),
        is_off_scale="off_scale" in terms,
        is_top="top" in terms,
    )
    return Terms(terms["learner"], terms["model"], pool)


def seals(rows: Sequence[Row]) -> list[str]:
    found = [""]
    for at, row in enumerate(rows, 1):
        found.append(_seal(found[-1], row, is_last=at == len(rows)))
    return found[1:]


def _seal(previous: str, row: Row, is_last: bool) -> str:
    # Twelve digits, and no negative zero, so that no file format's rounding breaks a seal.
    numbers = f"{row.rank:.12g} {row.prediction + 0.0:.12g}"
    text = json.dumps([previous, row.user, row.item, numbers, row.terms, is_last])
    return "s" + hashlib.sha256(text.encode()).hexdigest()[:_SEAL_DIGITS]  # never a number


def is_sheet(source: Any, reading: ReadOptions) -> bool:
    """Whether it claims to be the output of `ask`, and not a plain file of ratings."""
    if not is_table(source):
        return False
    names = {name.strip().lower() for name in side_table(source, reading, 1).names or []}
    return bool(names & {"terms", "seal", "prediction"})


def read_answers(source: Any, model: Model, reading: ReadOptions) -> tuple[Any, list[Answers]]:
    """The users' ids, and their answers. Several whole sheets may follow each other."""
    if not is_table(source):
        raise CfgraphError(f"{option('answers')} takes a frame or a file. {_RESTORE}")
    table = side_table(source, reading, 1)
    table = _drop_empty_rows(table)
    at = _find_columns(table, reading)
    users, user = table.column(at["user"]).parse_ids()
    items, item = table.column(at["item"]).parse_ids()
    predictions = table.column(at["prediction"]).parse_numbers(replace(reading, missing=None))[0]
    columns = (
        table.column(at["user"]).parse_id_texts().tolist(),
        table.column(at["rank"]).parse_numbers()[0].tolist(),
        table.column(at["item"]).parse_id_texts().tolist(),
        predictions.tolist(),
        table.column(at["terms"]).parse_id_texts().tolist(),
    )
    rows = list(map(Row._make, zip(*columns, strict=True)))
    _require_sealed(table, rows, table.column(at["seal"]).parse_id_texts().tolist())
    starts = [place for place, row in enumerate(rows) if row.rank == 1]
    _require_one_draw(table, [rows[start].user for start in starts])
    terms = [_read_terms(rows[start].terms) for start in starts]
    _require_this_model(table, model, terms)

    lines = Lines(table.source, users, items, user, item, where=table.where)
    ratings = _read_ratings(table, at["rating"], lines, model, reading)
    _require_own_answers(table, model, predictions, ratings)
    each = zip(np.split(predictions, starts[1:]), np.split(ratings, starts[1:]), terms, strict=True)
    return users.column(user[starts]), [Answers(p, r, own.pool) for p, r, own in each]


def _drop_empty_rows(table: Table) -> Table:
    """A spreadsheet saves the rows that were once formatted, or that set two sheets apart."""
    is_filled = np.zeros(len(table), bool)
    for column, name in enumerate(table.names or []):
        if name.strip().lower() in (*_ASKED, "rating"):
            codes, cells = distinct_cells(table.columns[column])
            has_text = [cell == cell and str(cell).strip() != "" for cell in cells.tolist()]
            is_filled |= np.append(has_text, False).astype(bool)[codes]
    return table if is_filled.all() else table.take(np.flatnonzero(is_filled))


def _find_columns(table: Table, reading: ReadOptions) -> dict[str, int]:
    names = [name.strip().lower() for name in table.names or []]
    missing = [name for name in _ASKED if name not in names]
    if missing:
        raise CfgraphError(
            f"{table.source} is not the output of `ask`: it has no column {listed(missing, 6)}. "
            + _RESTORE
        )
    if not len(table):
        raise CfgraphError(f"{table.source} has no questions. {_RESTORE}")
    ratings = [name for name in ("rating", str(reading.rating_column).lower()) if name in names]
    if not ratings:
        raise CfgraphError(
            f"{table.source} has no column 'rating'. Add it, with each answer, and leave it empty "
            "where there was none."
        )
    return {name: names.index(name) for name in _ASKED} | {"rating": names.index(ratings[0])}


def _require_sealed(table: Table, rows: Sequence[Row], given: Sequence[str]) -> None:
    previous = ""
    for place, (row, seal) in enumerate(zip(rows, given, strict=True)):
        if seal == _seal(previous, row, is_last=False):
            previous = seal
        elif seal == _seal(previous, row, is_last=True):
            previous = ""
        else:
            raise CfgraphError(
                f"{table.where(place)} is not the question that `ask` wrote there: it was edited "
                f"or moved, or a row before it is missing. {_RESTORE}"
            )
    if previous:
        raise CfgraphError(
            f"{table.source} ends too soon: the last questions that `ask` wrote are missing. "
            + _RESTORE
        )


def _require_one_draw(table: Table, users: Sequence[str]) -> None:
    for user, draws in groupby(sorted(users)):
        if len(list(draws)) > 1:
            raise CfgraphError(
                f"{table.source} has two sets of questions for the user {quoted(user)}, and a "
                "bound allows one draw for each user. Certify each output of `ask` on its own."
            )


def _require_this_model(table: Table, model: Model, terms: Sequence[Terms]) -> None:
    """By what no update changes. An inferred scale can widen."""
    scale = model.graph.scale
    differences = []
    if {each.lineage for each in terms} != {model.lineage}:
        differences.append("that one was fitted on other ratings")
    for learner, _, pool in terms:
        is_fixed = pool.scale.declared and scale.declared
        if learner != model.learner.name:
            differences.append(f"it is for the learner {quoted(learner)}")
        elif is_fixed and (pool.scale.low, pool.scale.high) != (scale.low, scale.high):
            differences.append(f"it is for the scale {pool.scale}")
    if differences:
        raise CfgraphError(
            f"{table.source} comes from another model: {differences[0]}. Certify it with the model "
            "that asked, or with an update of that model."
        )


def _require_own_answers(table: Table, model: Model, predictions: Floats, ratings: Floats) -> None:
    calibration = model.learned.calibration
    hidden = calibration.errors if isinstance(calibration, Calibration) else None
    copies = count_copies(predictions, ratings, model.graph.scale, hidden)
    if copies:
        raise CfgraphError(
            f"{copies:,} of the ratings in {table.source} only repeat the column 'prediction', so "
            "they say nothing of its error. Give each user's own answer, and leave the rating "
            "empty where there was none."
        )


def _read_ratings(
    table: Table, column: int, lines: Lines, model: Model, reading: ReadOptions
) -> Floats:
    """As the model reads any further ratings, and NaN where there is none."""
    values, is_bad = table.column(column).parse_numbers(reading)
    if is_bad.any():
        raise CfgraphError(
            f"{table.where(int(is_bad.argmax()))}: the rating is not a number. Correct it, or "
            "leave it empty for a skip."
        )
    is_blank = np.isnan(values)
    ratings = np.full(len(values), np.nan)
    given = replace(lines, value=values).without(is_blank, None)
    ratings[~is_blank] = conform(given, model.feedback).value
    return ratings
