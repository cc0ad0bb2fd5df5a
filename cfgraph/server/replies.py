"""From the columns of an answer to JSON of a limited size."""

from collections.abc import Iterable
from typing import Any

from pydantic_core import to_json

from cfgraph.base.arrays import slices
from cfgraph.base.checkpoints import checkpoint
from cfgraph.server.limits import MAX_REPLY, Refusal

Row = dict[str, Any]
_ROWS_AT_ONCE = 500  # encoding holds the GIL


def rows_of(parts: Iterable[Any]) -> list[Row]:
    """Each part is a frame, or a mapping to columns."""
    rows = []
    for part in parts:
        names = list(part.keys())
        columns = [part[name].tolist() for name in names]
        rows += [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return rows


def encoded(rows: list[Row]) -> bytes:
    pieces = []
    size = 0
    for span in slices(len(rows), _ROWS_AT_ONCE):
        checkpoint()
        piece = to_json(rows[span], inf_nan_mode="null", fallback=lambda value: value.item())
        pieces.append(piece[1:-1])
        size += len(piece)
        if size > MAX_REPLY:
            raise Refusal(
                413,
                f"The reply would be larger than the limit of {MAX_REPLY:,} bytes. Ask for fewer "
                "users or a smaller `n` at a time.",
            )
    return b'{"rows":[' + b",".join(pieces) + b"]}"
