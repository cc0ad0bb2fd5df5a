"""Every guess of the reader, as an option that overrides it."""

import math
from dataclasses import dataclass

from cfgraph.base.errors import CfgraphError, require_choice

FEEDBACK = ("ratings", "likes", "interactions")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Columns are named, or numbered from 1; "none" says that there is no such column."""

    user_column: str | int | None = None
    item_column: str | int | None = None
    rating_column: str | int | None = None
    quantity_column: str | int | None = None
    time_column: str | int | None = None
    title_column: str | int | None = None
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
        require_choice("--feedback", self.feedback, ("auto", *FEEDBACK))
        if self.layout is not None:
            require_choice("--layout", self.layout, ("long", "wide"))
        if self.decimal is not None:
            require_choice("--decimal", self.decimal, (".", ","))
        if self.scale is not None and not (
            len(self.scale) == 2 and -math.inf < self.scale[0] < self.scale[1] < math.inf
        ):
            raise CfgraphError(f"--scale takes two numbers, the lower first, not {self.scale}.")
        if self.like_threshold is not None and not math.isfinite(self.like_threshold):
            raise CfgraphError("--like-threshold must be a finite number.")


class SideOptions(ReadOptions):
    """Options given without a ratings file, which are therefore meant for the other files."""
