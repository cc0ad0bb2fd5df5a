"""`Lines` from what is no table: `Ratings`, and sparse matrices."""

from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse

from cfgraph.base.errors import CfgraphError
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines, nobody
from cfgraph.data.ratings import ASIDE, Ratings
from cfgraph.data.rows import NamedRows


def lines_in_memory(source: Any) -> Lines:
    return _of_ratings(source) if isinstance(source, Ratings) else _matrix_lines(source)


def _of_ratings(ratings: Ratings) -> Lines:
    source = "the ratings"
    sides = {name: getattr(ratings, name) for name in ASIDE}
    if ratings.guests is not None:
        sides["guests"] = NamedRows(nobody(), ratings.items, ratings.guests)
    side_lines: dict[str, Any] = {
        name: Lines.of(source, named) for name, named in sides.items() if named is not None
    }
    price = None
    if ratings.prices:  # a line's own is not kept
        usual = np.array([ratings.prices.get(text, np.nan) for text in ratings.items.texts])
        price = usual[ratings.rows().item]
        if ratings.guests is not None:
            side_lines["guests"].price = usual[ratings.guests.item]
    return Lines(
        source,
        ratings.users,
        ratings.items,
        *ratings.rows(),
        is_quantity=not ratings.is_explicit,
        price=price,
        titles=ratings.titles,
        facts=ratings.reading.get("read_as", {}),
        events=Counter(ratings.reading.get("events", {})),
        is_graded=ratings.is_graded,
        **side_lines,
    )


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
