"""Parquet files, read a column at a time, and only if it fits in memory once it is decoded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cfgraph.base.errors import CfgraphError, printable
from cfgraph.data.formats.sources import arrow_reader, require_width, size_limit, too_large

_GUESSED_FROM = 200  # characters of a cell
_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}  # Arrow reads neither as a dictionary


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


class ParquetColumns(Sequence[Any]):
    def __init__(self, data: bytes, name: str) -> None:
        import pyarrow.parquet as pq

        self._name = name
        self._used = 0  # bytes
        self._lock = Lock()
        self._load = cache(self._whole)
        with _refusing(name):
            plain = pq.ParquetFile(arrow_reader(data))
            self.schema = plain.schema_arrow
            require_width(len(self.schema), name)
            self._facts = plain.metadata
            self.rows = plain.metadata.num_rows
            # A text that repeats stays one text until its size is known.
            texts = [
                leaf.path
                for at, leaf in enumerate(plain.schema)
                if leaf.physical_type == "BYTE_ARRAY" and not _has_deltas(self._chunks_of_leaf(at))
            ]
            self._file = pq.ParquetFile(arrow_reader(data), read_dictionary=texts)

    def __len__(self) -> int:
        return len(self.schema)

    def __getitem__(self, at: Any) -> Any:
        return self._load(range(len(self))[at])

    def _chunks_of_leaf(self, leaf: int) -> list[Any]:
        return [self._facts.row_group(k).column(leaf) for k in range(self._facts.num_row_groups)]

    def _chunks(self, at: int) -> list[Any]:
        """What the file says of each stored part of a column."""
        prefix = f"{self.schema[at].name}."
        return [
            chunk
            for leaf in range(self._facts.num_columns)
            if f"{self._facts.schema.column(leaf).path}.".startswith(prefix)
            for chunk in self._chunks_of_leaf(leaf)
        ]

    def _take(self, size: int) -> None:
        self._used += size
        if self._used > size_limit():
            raise too_large(self._name)

    def _batches(self, at: int, rows: int) -> Iterator[pa.Array]:
        """Of at most so many rows, and few enough that they fit in memory."""
        chunks = self._chunks(at)
        if _has_deltas(chunks):
            # Such text is decoded at once, and each cell may be as long as all that is stored.
            longest = max(1, *(chunk.total_uncompressed_size for chunk in chunks))
            rows = min(rows, max(int(size_limit() // longest), 1))
        for batch in self._file.iter_batches(rows, columns=[self.schema[at].name]):
            batch.validate(full=True)
            yield batch.column(0)

    def _whole(self, at: int) -> Any:
        with self._lock, _refusing(self._name):
            chunks = self._chunks(at)
            self._take(_stored_size(chunks))
            if _has_deltas(chunks) and self.rows:
                parts = []
                for part in self._batches(at, self.rows):
                    self._take(part.nbytes)
                    parts.append(part)
                column = pa.chunked_array(parts)
            else:
                column = self._file.read([self.schema[at].name]).column(0)
                column.validate(full=True)
            self._take(sum(map(_decoded_size, column.chunks)))
            return decoded(column)

    def head(self, at: int, rows: int) -> Any:
        with self._lock, _refusing(self._name):
            if _stored_size(self._chunks(at)) > size_limit() or not self.rows:
                return pa.chunked_array([[""] * min(rows, self.rows)], pa.string())
            parts = []
            found = 0
            for part in self._batches(at, rows):
                parts.append(_shortened(part))
                found += len(part)
                if found >= rows:
                    break
            return decoded(pa.chunked_array(parts)[:rows])


def _has_deltas(chunks: list[Any]) -> bool:
    return any(_DELTAS.intersection(chunk.encodings) for chunk in chunks)


def _stored_size(chunks: list[Any]) -> int:
    return sum(chunk.total_uncompressed_size + 8 * chunk.num_values for chunk in chunks)


def _shortened(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type) and cells.dictionary.type in _TEXT:
        return _shortened(cells.dictionary).take(cells.indices)
    if cells.type not in _TEXT:
        return cells
    cut = pc.utf8_slice_codeunits if cells.type in _TEXT[:2] else pc.binary_slice
    return cut(cells, 0, _GUESSED_FROM)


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
