"""`Lines` from what is no table: `Ratings`, and sparse matrices."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from cfgraph.base.errors import CfgraphError
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines, nobody
from cfgraph.data.orders.goal import with_own_weights
from cfgraph.data.orders.loans import UNKNOWN
from cfgraph.data.plan import STATUSES_UNKNOWN
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import NamedRows

_SOURCE = "the ratings"


def lines_in_memory(source: Any) -> Lines:
    """As they were read, before `settle`."""
    return _of_ratings(source) if isinstance(source, Ratings) else _matrix_lines(source)


def rows_in_memory(source: Any) -> Lines:
    """As `lines_in_memory`, but of ratings only the rows that count, and what they returned."""
    if not isinstance(source, Ratings):
        return _matrix_lines(source)
    counted = replace(source, ledger=None, returned=None, prices={}, usual_titles={})
    return _of_ratings(counted)


def _of_ratings(ratings: Ratings) -> Lines:
    lines = replace(
        ratings.ledger or lines_of_rows(ratings),
        source=_SOURCE,
        is_quantity=not ratings.is_explicit,
        facts=ratings.reading.get("read_as", {}),
        events=Counter(ratings.reading.get("events", {})),
        skipped=Counter(),
        is_graded=ratings.is_graded,
    )
    return with_own_weights(lines, ratings.meaning.goal)


def lines_of_rows(ratings: Ratings) -> Lines:
    """For ratings without a ledger. Each line gets its item's usual price and title."""
    lines = Lines.of(_SOURCE, NamedRows(ratings.users, ratings.items, ratings.rows()))
    if ratings.returned is not None:
        lines = lines.with_restored(Lines.of(_SOURCE, ratings.returned).trimmed())
    lines = with_usual_details(lines, ratings)
    if ratings.guests is not None:
        guests = Lines.of(_SOURCE, NamedRows(nobody(), ratings.items, ratings.guests))
        lines.guests = with_usual_details(guests, ratings)
    if STATUSES_UNKNOWN in ratings.plan.guesses and not ratings.is_explicit:
        for own in filter(None, (lines, lines.guests)):
            own.status = np.full(len(own), UNKNOWN, np.int8)
    lines.returns = ratings.returns and Lines.of(_SOURCE, ratings.returns)
    lines.declined = ratings.declined and Lines.of(_SOURCE, ratings.declined)
    return lines


def with_usual_details(lines: Lines, ratings: Ratings) -> Lines:
    texts = lines.items.texts
    if ratings.prices:
        prices = np.array([ratings.prices.get(text, np.nan) for text in texts])
        lines = replace(lines, price=prices[lines.item])
    if ratings.usual_titles:
        titles = np.array([ratings.usual_titles.get(text, "") for text in texts], object)
        lines = replace(lines, title=titles[lines.item])
    return lines


def _matrix_lines(matrix: Any) -> Lines:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise CfgraphError("A matrix must hold real numbers, users as rows and items as columns.")
    entries = sparse.coo_array(matrix)
    user, item = (index.astype(np.int32) for index in entries.coords)
    values = entries.data.astype(np.float64)
    lines = Lines(
        "the matrix",
        Vocabulary.counting(matrix.shape[0]),
        Vocabulary.counting(matrix.shape[1]),
        user,
        item,
        values,
        where=lambda entry: f"the matrix, row {user[entry]}, column {item[entry]}",
        facts={"format": "matrix"},
    )
    if np.isinf(values).any():
        raise CfgraphError(f"{lines.where(int(np.argmax(np.isinf(values))))}: 'inf' is no rating.")
    return lines.without(np.isnan(values), "without a rating")
