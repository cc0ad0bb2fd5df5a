"""Every guess of the reader, as an option that overrides it."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from cfgraph.base.errors import CfgraphError, listed, quoted, require_choice
from cfgraph.base.spelling import option
from cfgraph.data.feedback import FEEDBACK

_TYPES: dict[str, Any] = {
    **dict.fromkeys(["sep", "encoding", "date_format", "sheet", "member"], str),
    "skip_rows": numbers.Integral,
    "event_weight": Mapping,
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Columns are named, or numbered from 1; "none" says that there is no such column."""

    user_column: str | int | None = None
    item_column: str | int | None = None
    rating_column: str | int | None = None
    quantity_column: str | int | None = None
    time_column: str | int | None = None
    title_column: str | int | None = None
    order_column: str | int | None = None
    status_column: str | int | None = None
    event_column: str | int | None = None
    event_weight: Mapping[str, float] | None = None
    ignore_items: Any = None  # ids, or a file of them
    sep: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    decimal: str | None = None
    date_format: str | None = None
    layout: str | None = None
    sheet: str | None = None
    member: str | None = None
    missing: str | None = None
    skip_bad_rows: bool = False
    feedback: str = "auto"
    scale: tuple[float, float] | None = None
    like_threshold: float | None = None

    def __post_init__(self) -> None:
        require_choice("feedback", self.feedback, ("auto", *FEEDBACK))
        if self.layout is not None:
            require_choice("layout", self.layout, ("long", "wide", "baskets"))
        if self.decimal is not None:
            require_choice("decimal", self.decimal, (".", ","))
        if self.scale is not None and not _is_range(self.scale):
            raise CfgraphError(
                f"{option('scale')} takes two numbers, the lower first, not {quoted(self.scale)}."
            )
        for name, kinds in _TYPES.items():
            if not isinstance(value := getattr(self, name), kinds | None):
                raise CfgraphError(f"{option(name)} cannot be {quoted(value)}. See its help.")
        for kind, weight in (self.event_weight or {}).items():
            if not (_is_finite(weight) and weight >= 0):
                raise CfgraphError(
                    f"{option('event_weight')} gives {quoted(kind)} the weight {quoted(weight)}. "
                    "Use a number of at least 0."
                )
        if self.like_threshold is not None and not _is_finite(self.like_threshold):
            raise CfgraphError(f"{option('like_threshold')} must be a finite number.")


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    known = [field.name for field in fields(ReadOptions)]
    if unknown := given.keys() - known:
        raise TypeError(f"Unknown reading option {listed(unknown)}; use {listed(known, 30)}.")
    if given.get("missing") is not None:
        given = {**given, "missing": str(given["missing"])}
    return ReadOptions(**given)


def _is_finite(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)


def _is_range(ends: Any) -> bool:
    pair = list(ends) if hasattr(ends, "__len__") else []
    return len(pair) == 2 and all(map(_is_finite, pair)) and pair[0] < pair[1]


class SideOptions(ReadOptions):
    """Options given without a ratings file, which are therefore meant for the other files."""
