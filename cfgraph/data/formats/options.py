"""Every guess of the reader, as an option that overrides it.

Nothing here may import NumPy, because `cfgraph --help` reads these declarations.
"""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cfgraph.base.errors import CfgraphError, listed, quoted, require_choice
from cfgraph.base.options import declared, options_of
from cfgraph.base.spelling import option
from cfgraph.data.plan import Plan

_TYPES: dict[str, Any] = {
    **dict.fromkeys(["sep", "encoding", "date_format", "sheet", "member", "guest_id"], str),
    **dict.fromkeys(["query", "items_query"], str),
    "skip_rows": numbers.Integral,
    "event_weight": Mapping,
}


def _file(help: str, value: str | None, *flags: str, text: Any = None, default: Any = None) -> Any:
    return declared(default, help, *flags, value=value, group="Reading files", text=text)


def _column(help: str) -> Any:
    return _file(help, "COLUMN", text=str)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Columns are named, or numbered from 1; "none" says that there is no such column."""

    user_column: str | int | None = _column("The user, by name or by number from 1.")
    item_column: str | int | None = _column("The item.")
    rating_column: str | int | None = _column("The rating. Any column may be none.")
    quantity_column: str | int | None = _column("The quantity or count.")
    price_column: str | int | None = _column("The price of one unit.")
    amount_column: str | int | None = _column("The total of a line, in place of a price.")
    time_column: str | int | None = _column("The date.")
    title_column: str | int | None = _column("The item's title.")
    order_column: str | int | None = _column("The order's number, or the session.")
    status_column: str | int | None = _column("Whether an order was cancelled or refunded.")
    event_column: str | int | None = _column("The column of kinds of event: view, cart, purchase.")
    event_weight: Mapping[str, float] | None = _file(
        "Such as view=0.3, where a purchase is 1. Repeatable.", "KIND=WEIGHT", text=list[str]
    )
    guest_id: str | None = _file("The customer that stands for all guests, or none.", "ID")
    ignore_items: Any = _file(  # noqa: RUF009
        "Drop the rows of these items, such as postage.", "FILE|ITEMS", text=list[str]
    )
    ordered: bool = _file(
        "Ask for each user's next item. Rows go by their dates, and then by the file's order.",
        None,
        default=False,
    )
    sep: str | None = _file("The separator, such as ';' or tab.", "TEXT")
    encoding: str | None = _file("Such as utf-8 or cp1252.", "NAME")
    header: bool | None = _file(
        "Whether the first row names the columns.", None, "--header/--no-header"
    )
    skip_rows: int | None = _file("Lines to ignore at the top.", "N")
    decimal: str | None = _file("The decimal mark: . or ,", "MARK")
    date_format: str | None = _file("Such as %d/%m/%Y.", "FORMAT")
    layout: str | None = _file("long, wide (a column per item) or baskets (one a line).", "KIND")
    sheet: str | None = _file("The sheet of a workbook.", "NAME")
    member: str | None = _file("The file inside a zip.", "NAME")
    query: str | None = _file("The rows to read, where the source is a database's URL.", "SQL")
    items_query: str | None = _file("The same for the catalogue.", "SQL")
    missing: str | None = _file("The value that means 'not rated'.", "VALUE")
    skip_bad_rows: bool = _file("Count unreadable rows instead of stopping.", None, default=False)
    feedback: str = _file("auto, ratings, likes or interactions.", "KIND", default="auto")
    scale: tuple[float, float] | None = _file("The lowest and highest possible rating.", "LO HI")
    like_threshold: float | None = _file("The lowest like. Default: 3/4 up the scale.", "RATING")
    plan: Plan | None = field(default=None, compare=False)  # of the earlier files; see `planned`

    def usual(self, name: str) -> Any:
        """What an option was for the earlier files, whether it was given or guessed."""
        return None if self.plan is None else self.plan.usual(name)

    def meanings(self, subject: str) -> dict[str, Any]:
        """The plan's. Without a plan, what is added to them is lost."""
        return (self.plan or Plan()).meanings(subject)

    def told_columns(self) -> dict[str, Any]:
        """The options that name a column, as far as they are given."""
        return {key: own for key, own in vars(self).items() if key.endswith("_column") and own}

    def __post_init__(self) -> None:
        require_choice("feedback", self.feedback, ("auto", "ratings", "likes", "interactions"))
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


MEANING_OPTIONS = ("feedback", "scale", "like_threshold")
FILE_OPTIONS = tuple(name for name in options_of(ReadOptions) if name not in MEANING_OPTIONS)


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    known = list(options_of(ReadOptions))
    if unknown := given.keys() - known:
        raise TypeError(f"Unknown reading option {listed(unknown)}; use {listed(known, 30)}.")
    texts = {key: str(given[key]) for key in ("missing", "guest_id") if given.get(key) is not None}
    return ReadOptions(**{**given, **texts})


def _is_finite(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)


def _is_range(ends: Any) -> bool:
    pair = list(ends) if hasattr(ends, "__len__") else []
    return len(pair) == 2 and all(map(_is_finite, pair)) and pair[0] < pair[1]


class SideOptions(ReadOptions):
    """Options given without a ratings file, which are therefore meant for the other files."""
