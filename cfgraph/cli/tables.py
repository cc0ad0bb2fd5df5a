"""Frames as aligned text. Users' text is only ever printed, never interpreted."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator

import pandas as pd
from rich.cells import cell_len, set_cell_size

from cfgraph.base.errors import printable

_TITLES = ("title", "item_title", "because you rated", "because you had")
_TITLE_WIDTH = 44


def _texts(name: str, values: pd.Series) -> list[str]:
    if values.dtype.kind == "f":
        return ["" if value != value else f"{value:,.3f}" for value in values.tolist()]
    if values.dtype.kind == "b":
        return ["yes" if value else "no" for value in values.tolist()]
    texts = [
        "" if value is None or value != value else printable(value) for value in values.tolist()
    ]
    if name in _TITLES:
        return [
            set_cell_size(t, _TITLE_WIDTH - 1) + "…" if cell_len(t) > _TITLE_WIDTH else t
            for t in texts
        ]
    return texts


def aligned(frame: pd.DataFrame) -> list[str]:
    """The header, then a line per row."""
    columns = []
    for name, values in frame.items():
        cells = [str(name), *_texts(str(name), values)]
        lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        gaps = [" " * (width - length) for width in [max(lengths)] for length in lengths]
        pairs = (
            zip(gaps, cells, strict=True)
            if values.dtype.kind in "iuf"
            else zip(cells, gaps, strict=True)
        )
        columns.append(list(map("".join, pairs)))
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def plain_tables(frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    for at, frame in enumerate(frames):
        yield "\n".join(aligned(frame)[at > 0 :])


def paragraph(text: str, indent: str = "") -> str:
    width = min(shutil.get_terminal_size((100, 24)).columns, 100)
    return textwrap.fill(
        printable(text), max(width, 40), subsequent_indent=indent, break_on_hyphens=False
    )
