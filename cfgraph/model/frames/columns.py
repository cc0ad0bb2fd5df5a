"""Columns that several answers share."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, repeat
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa

from cfgraph.base.arrays import Indices
from cfgraph.base.columns import repeated_text, text_column
from cfgraph.bounds.bound import Bound
from cfgraph.data.catalogue.table import Catalogue
from cfgraph.data.ids import Vocabulary

ESTIMATES = ("prediction", "lower", "upper")
LIST_CHANCES = ("list_chance", "list_chance_lower", "list_chance_upper")
CATALOGUE_PREFIX = "catalogue_"


def collect(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    every = list(frames)
    if len(every) == 1:
        return every[0]
    filled = [frame for frame in every if len(frame)] or every[:1]
    return pd.concat(filled, ignore_index=True)


def user_column(labels: Any, places: Indices) -> Any:
    if len(labels) == 1 and isinstance(labels[0], str):
        return repeated_text(labels[0], len(places))
    return labels.take(places)


def number_ranks(lengths: Indices) -> Indices:
    """From 1 in each of the lists that stand end to end."""
    starts = (lengths.cumsum() - lengths).repeat(lengths)
    return np.arange(1, len(starts) + 1) - starts


def bound_columns(
    bounds: Sequence[Bound], counts: Indices, names: Sequence[str], in_words: bool
) -> dict[str, Any]:
    """Each bound takes as many rows as `counts` says."""
    columns = {}
    for name in (*names, "sentence") if in_words else names:
        kind = Bound.__annotations__[name]
        values = [getattr(bound, name) for bound in bounds]
        if kind is not str:
            columns[name] = np.array(values, kind).repeat(counts)
        elif len(values) == 1:
            columns[name] = repeated_text(values[0], int(counts[0]))
        else:
            columns[name] = text_column(np.array(values, object).repeat(counts))
    return columns


def add_titles(
    name: str, items: Indices, vocabulary: Vocabulary, titles: Mapping[str, str]
) -> dict[str, Any]:
    """A column of titles, if there are any. An item without one has an empty title."""
    if not titles:
        return {}
    if len(items) < len(vocabulary.texts):
        texts = np.where(items < 0, "", vocabulary.texts[items])
        return {name: text_column(list(map(titles.get, texts, repeat(""))))}
    every = text_column([*map(titles.get, vocabulary.texts, repeat("")), ""])  # the last is for -1
    return {name: every.take(items)}


def with_item_columns(
    columns: dict[str, Any], items: Indices, catalogue: Catalogue, names: Iterable[str]
) -> dict[str, Any]:
    """Those of the catalogue go last. One whose name is taken gets a prefix, but a title is one."""
    shown = dict(columns)
    for name in names:
        cells = catalogue.memo.get(("column", name), partial(catalogue.column, name))[items]
        label = name
        if name.lower() in shown:  # databases and mail tools ignore the case
            label = "title" if name.lower() == "title" else f"{CATALOGUE_PREFIX}{name}"
        shown[label] = text_column(cells) if cells.dtype == object else cells
    return shown


def arrow_table(frame: pd.DataFrame) -> pa.Table:
    """Text and ids of mixed types become strings, and NaN becomes null."""

    def column(values: pd.Series) -> pa.Array:
        if values.dtype.kind in "biuf":
            return pa.array(values.to_numpy(), from_pandas=True)
        return pa.array(values.astype(str)).cast(pa.string())

    return pa.table({name: column(values) for name, values in frame.items()})


def write_parquet(frames: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    tables = map(arrow_table, frames)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))
