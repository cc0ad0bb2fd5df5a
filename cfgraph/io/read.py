"""Reading ratings and interactions from files, frames and matrices."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from scipy import sparse

from cfgraph.base.errors import CfgraphError, listed
from cfgraph.data.feedback import Feedback
from cfgraph.data.ids import Vocabulary
from cfgraph.data.ratings import Ratings
from cfgraph.io.feedback import assemble, conform, interpret
from cfgraph.io.formats import read_table
from cfgraph.io.inputs import RatingsSource, ReadArguments
from cfgraph.io.lines import Lines, joined, lines_of
from cfgraph.io.options import ReadOptions, read_options


def read_ratings(source: RatingsSource, **options: Unpack[ReadArguments]) -> Ratings:
    """Read ratings, likes or interactions.

    `source` is a path, a folder, a list of paths, an open file, a DataFrame or a SciPy sparse
    matrix of users × items. The options override the reader's guesses and are named as on the
    command line: `user_column`, `item_column`, `rating_column`, `quantity_column`,
    `time_column`, `title_column`, `order_column`, `sep`, `encoding`, `header`, `skip_rows`,
    `decimal`, `date_format`, `layout`, `sheet`, `member`, `missing`, `skip_bad_rows`, `feedback`,
    `scale` and `like_threshold`.
    """
    return read_with(source, read_options(options))


def read_with(source: RatingsSource, chosen: ReadOptions) -> Ratings:
    if isinstance(source, Ratings):
        if chosen == ReadOptions():
            return source
        if chosen.feedback == "auto" and source.stars is None:
            chosen = replace(chosen, feedback=source.feedback)
        if chosen.scale is None and source.scale.declared and source.feedback == "ratings":
            chosen = replace(chosen, scale=(source.scale.low, source.scale.high))
    keep_ids = sparse.issparse(source) or isinstance(source, Ratings)
    return interpret(read_lines(source, chosen), chosen, keep_ids)


def read_more(source: RatingsSource, like: Feedback, options: ReadOptions) -> Ratings:
    """Further feedback of the same kind: test rows, calibration rows or an update."""
    if isinstance(source, Ratings) and source.stars is not None:
        like = like._replace(stars=None)  # already turned into likes
    lines = conform(read_lines(source, replace(options, feedback=like.kind)), like).trimmed()
    if not len(lines) or (like.is_explicit and lines.value is None):
        raise CfgraphError(f"There are no {like.kind} in {lines.source}. Check its columns.")
    return assemble(lines, like)


def read_lines(source: Any, options: ReadOptions) -> Lines:
    if isinstance(source, Ratings):
        return lines_of_ratings(source)
    if sparse.issparse(source):
        return _matrix_lines(source)
    return joined([lines_of(read_table(part, options), options) for part in parts_of(source)])


def lines_of_ratings(ratings: Ratings) -> Lines:
    return Lines(
        "the ratings",
        ratings.users,
        ratings.items,
        *ratings.rows(),
        is_quantity=not ratings.is_explicit,
        titles=ratings.titles,
        facts=ratings.reading.get("read_as", {}),
    )


def parts_of(source: Any) -> list[Any]:
    """A list of sources, with each folder replaced by the files in it."""
    if isinstance(source, list | tuple):
        if not source:
            raise CfgraphError("The list of files is empty. Name at least one.")
        return [part for each in source for part in parts_of(each)]
    if not (isinstance(source, str | os.PathLike) and os.path.isdir(source)):
        return [source]
    files = [p for p in Path(source).rglob("*") if p.is_file() and p.name[0] not in "._"]
    if len({path.suffix for path in files}) != 1:
        raise CfgraphError(
            f"{listed([source])} is a directory, but not one of data files of a single kind. "
            "Name the files to read."
        )
    return sorted(files)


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
