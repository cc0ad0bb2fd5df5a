"""Parquet files, read a column at a time, and only if it fits in memory once it is decoded."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cfgraph.base.errors import CfgraphError, printable
from cfgraph.io.sources import arrow_reader, size_limit, too_large
from cfgraph.io.table import LazyColumns, Table, require_width

_GUESSED_FROM = 200  # characters of a cell
_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def read_parquet(data: bytes, name: str) -> Table:
    with _refusing(name):
        columns = ParquetColumns(data, name)
    names = [re.sub(r"^__index_level_\d+__$", "", field.name) for field in columns.schema]
    return Table(name, names, columns, lambda row: f"row {row + 1}", {"format": "parquet"})


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, pa.ArrowCapacityError) as error:
        raise too_large(name) from error
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise CfgraphError(
            f"{name} is a damaged Parquet file ({printable(error)}). Export it again."
        ) from error


class ParquetColumns(LazyColumns):
    def __init__(self, data: bytes, name: str) -> None:
        import pyarrow.parquet as pq

        plain = pq.ParquetFile(arrow_reader(data))
        self.schema, self._name, self._used, self._lock = plain.schema_arrow, name, 0, Lock()
        require_width(len(self.schema), name)
        # A text that repeats stays one text until its size is known.
        leaves = map(plain.schema.column, range(plain.metadata.num_columns))
        texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        self._file = pq.ParquetFile(arrow_reader(data), read_dictionary=texts)
        super().__init__(len(self.schema), plain.metadata.num_rows, self._whole)

    def _stored_size(self, at: int) -> int:
        facts, name, size = self._file.metadata, self.schema[at].name, 0
        for leaf in range(facts.num_columns):
            if f"{facts.schema.column(leaf).path}.".startswith(f"{name}."):
                chunks = [facts.row_group(k).column(leaf) for k in range(facts.num_row_groups)]
                size += sum(each.total_uncompressed_size + 8 * each.num_values for each in chunks)
        return size

    def _take(self, size: int) -> None:
        self._used += size
        if self._used > size_limit():
            raise too_large(self._name)

    def _whole(self, at: int) -> Any:
        with self._lock, _refusing(self._name):
            self._take(self._stored_size(at))
            column = self._file.read([self.schema[at].name]).column(0)
            column.validate(full=True)
            self._take(sum(map(_decoded_size, column.chunks)))
            return decoded(column)

    def head(self, at: int, rows: int) -> Any:
        with self._lock, _refusing(self._name):
            if self._stored_size(at) > size_limit() or not self.rows:
                return pa.chunked_array([[""] * min(rows, self.rows)], pa.string())
            column = next(self._file.iter_batches(rows, columns=[self.schema[at].name])).column(0)
            column.validate(full=True)
            if pa.types.is_dictionary(column.type) and column.dictionary.type in _TEXT:
                is_text = column.dictionary.type in _TEXT[:2]
                cut = pc.utf8_slice_codeunits if is_text else pc.binary_slice
                column = cut(column.dictionary, 0, _GUESSED_FROM).take(column.indices)
            return decoded(pa.chunked_array([column]))


def _decoded_size(chunk: pa.Array) -> int:
    if pa.types.is_dictionary(chunk.type) and chunk.dictionary.type in _TEXT:
        return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    if pa.types.is_struct(chunk.type):
        return sum(map(_decoded_size, chunk.flatten()))
    return _decoded_size(chunk.values) if hasattr(chunk, "offsets") else 0


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        # Arrow cannot look values up among string views, which is how polars holds categories.
        kind = decoded(pa.chunked_array([], column.type.value_type)).type
        return column.cast(pa.dictionary(column.type.index_type, kind)).cast(kind)
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column
