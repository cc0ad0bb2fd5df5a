"""Writing results, batch by batch, to standard output or atomically to a file."""

import gzip
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfgraph.base.errors import CfgraphError, printable, quoted, require_choice
from cfgraph.base.files import write_atomically
from cfgraph.cli.session import without_bars
from cfgraph.cli.views import plain_tables
from cfgraph.data.formats.database import Database, is_database, replace_table
from cfgraph.data.ids import defuse
from cfgraph.model.frames.columns import arrow_table, write_parquet

View = Callable[[Iterable[pd.DataFrame]], Iterable[str]]
_EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".txt": "table",
}


def check_target(path: str, inputs: list[str]) -> None:
    """Before the work starts, so that none is wasted and no input is overwritten."""
    if os.path.isdir(path):
        raise CfgraphError(f"Cannot write {printable(path)}: it is a directory. Name a file in it.")
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise CfgraphError(f"Cannot write {printable(path)}: its folder does not exist. Create it.")
    files = list(map(os.path.expanduser, inputs))
    target = Path(path).resolve()
    for folder in [Path(each) for each in files if os.path.isdir(each)]:
        files += map(str, folder.rglob("*")) if target.exists() else []  # they may be links
        if any(
            each.is_relative_to(folder.resolve()) for each in (target, Path(path).parent.resolve())
        ):
            raise CfgraphError(
                f"{printable(path)} is inside the input folder {printable(folder)}, where it would "
                "replace an input or later be read as one. Choose another place for -o."
            )
    files = list(filter(os.path.isfile, files))
    if os.path.isfile(path) and any(os.path.samefile(path, each) for each in files):
        raise CfgraphError(f"{printable(path)} is also an input. Choose another name for -o.")


@dataclass(frozen=True)
class Sink:
    format: str
    path: str | None
    table: str | None = None  # in the database that `path` names

    @classmethod
    def of(
        cls,
        inputs: list[str],
        output: str = "-",
        format: str | None = None,
        table: str | None = None,
    ) -> "Sink":
        """`inputs` are the paths that the command reads."""
        if format is not None:
            require_choice("--format", format, ("table", "csv", "json"))
        if table is not None or is_database(output):
            if output == "-" or not table or format is not None:
                raise CfgraphError(
                    "To write to a database, give its URL or SQLite file as -o, name the table "
                    "with --table, and leave out --format."
                )
            with closing(Database(output)) as database, database.connect(""):
                return cls("database", output, table)  # a wrong address is refused before a fit
        if output == "-":
            return cls(format or "table", None)
        check_target(output, inputs)
        chosen = _EXTENSIONS.get(os.path.splitext(output.lower().removesuffix(".gz"))[1], format)
        if chosen is None:
            raise CfgraphError(
                f"The name {quoted(output)} does not say which format to write. "
                "End it in .csv, .tsv, .json, .parquet or .txt, or pass --format."
            )
        return cls(chosen, output)

    @property
    def is_terminal(self) -> bool:
        stream = sys.stdout
        return self.path is None and stream is not None and not stream.closed and stream.isatty()

    def rows(self, frames: Iterable[pd.DataFrame], view: View = plain_tables) -> None:
        if self.table is not None:
            with closing(Database(str(self.path))) as database:
                replace_table(database, self.table, frames)
        elif self.format == "parquet":
            with write_atomically(str(self.path)) as file:
                write_parquet(frames, file)
        elif self.format == "table":
            self._write(line + "\n" for line in view(frames))
        elif self.format == "json":
            self._write(_json(frames))
        else:
            self._write(_delimited(frames, "," if self.format == "csv" else "\t"))

    def frame(self, frame: pd.DataFrame, view: Callable[[pd.DataFrame], Iterable[str]]) -> None:
        self.rows([frame], lambda _: view(frame))

    def document(self, value: Any, rows: pd.DataFrame, view: View = plain_tables) -> None:
        """Something nested: as it is in JSON, and as `rows` in the other formats."""
        if self.format == "json":
            self._write([json.dumps(value, indent=2, default=str) + "\n"])
        else:
            self.rows([rows], view)

    def _write(self, chunks: Iterable[Any]) -> None:
        if self.path is None and (sys.stdout is None or sys.stdout.closed):
            raise CfgraphError("Standard output is closed. Write the result to a file with -o.")
        with ExitStack() as stack:
            if self.path is None and (sys.stdout.isatty() or not hasattr(sys.stdout, "buffer")):
                stack.enter_context(without_bars())
                for chunk in chunks:
                    text = chunk if isinstance(chunk, str) else bytes(chunk).decode()
                    sys.stdout.write("\n".join(map(printable, text.expandtabs().split("\n"))))
                return
            file: BinaryIO = (
                sys.stdout.buffer
                if self.path is None
                else stack.enter_context(write_atomically(self.path))
            )
            if (self.path or "").lower().endswith(".gz"):
                file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, 0))  # type: ignore[assignment]
            for chunk in chunks:
                file.write(
                    chunk.encode(errors="backslashreplace") if isinstance(chunk, str) else chunk
                )


def _json(frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    before = "[\n"
    for frame in frames:
        if len(frame):
            lines = frame.to_json(orient="records", lines=True, double_precision=15)
            yield before + lines.rstrip("\n").replace("\n", ",\n")
            before = ",\n"
    yield "[]\n" if before == "[\n" else "\n]\n"


def _delimited(frames: Iterable[pd.DataFrame], sep: str) -> Iterator[Any]:
    for at, frame in enumerate(frames):
        if not at:
            yield sep.join(frame.columns) + "\n"
        if len(frame):
            cells = [_cells(column.combine_chunks()) for column in arrow_table(frame).columns]
            lines = pc.binary_join_element_wise(*cells, sep, null_handling="replace")
            whole = pa.ListArray.from_arrays([0, len(lines)], lines)
            yield pc.binary_join(whole, "\n")[0].as_buffer()
            yield "\n"


def _cells(column: pa.Array) -> pa.Array:
    if not pa.types.is_string(column.type):
        return column.cast(pa.string())
    distinct = column.dictionary_encode()
    texts = defuse(distinct.dictionary)
    wrapped = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    # Semicolons and tabs too: a spreadsheet may split on them, and run what follows.
    return pc.if_else(pc.match_substring_regex(texts, r'[",;\t\r\n]'), wrapped, texts).take(
        distinct.indices
    )
