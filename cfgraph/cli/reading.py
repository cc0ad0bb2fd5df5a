"""The options for reading files. None means that an option was not given."""

from dataclasses import dataclass
from typing import Annotated

from cfgraph.cli.flags import section

_read = section("Reading files")


@dataclass
class Reading:
    user_column: Annotated[
        str | None,
        _read("The user. A column is given by name, or by its number from 1.", value="COLUMN"),
    ] = None
    item_column: Annotated[str | None, _read("The item.", value="COLUMN")] = None
    rating_column: Annotated[
        str | None,
        _read("The rating. For any column, none says that there is none.", value="COLUMN"),
    ] = None
    quantity_column: Annotated[str | None, _read("The quantity or count.", value="COLUMN")] = None
    time_column: Annotated[str | None, _read("The date.", value="COLUMN")] = None
    title_column: Annotated[str | None, _read("The item's title.", value="COLUMN")] = None
    order_column: Annotated[str | None, _read("The order's number.", value="COLUMN")] = None
    status_column: Annotated[
        str | None,
        _read("The column that says an order was cancelled or refunded.", value="COLUMN"),
    ] = None
    event_column: Annotated[
        str | None, _read("The column of kinds of event: view, cart, purchase.", value="COLUMN")
    ] = None
    event_weight: Annotated[
        list[str] | None,
        _read("Such as view=0.3, where a purchase is 1. Repeatable.", value="KIND=WEIGHT"),
    ] = None
    ignore_items: Annotated[
        list[str] | None,
        _read("Drop the rows of these items, such as postage.", value="FILE|ITEMS"),
    ] = None
    sep: Annotated[str | None, _read("The separator, such as ';' or tab.", value="TEXT")] = None
    encoding: Annotated[str | None, _read("Such as utf-8 or cp1252.", value="NAME")] = None
    header: Annotated[
        bool | None, _read("Whether the first row names the columns.", "--header/--no-header")
    ] = None
    skip_rows: Annotated[int | None, _read("Lines to ignore at the top.", value="N")] = None
    decimal: Annotated[str | None, _read("The decimal mark: . or ,", value="MARK")] = None
    date_format: Annotated[str | None, _read("Such as %d/%m/%Y.", value="FORMAT")] = None
    layout: Annotated[
        str | None,
        _read("long, wide (a column per item) or baskets (a basket per line).", value="KIND"),
    ] = None
    sheet: Annotated[str | None, _read("The sheet of a workbook.", value="NAME")] = None
    member: Annotated[str | None, _read("The file inside a zip.", value="NAME")] = None
    missing: Annotated[str | None, _read("The value that means 'not rated'.", value="VALUE")] = None
    skip_bad_rows: Annotated[
        bool | None, _read("Count unreadable rows instead of stopping.", "--skip-bad-rows")
    ] = None


@dataclass
class Meaning:
    feedback: Annotated[
        str | None, _read("auto, ratings, likes or interactions.", value="KIND")
    ] = None
    scale: Annotated[
        tuple[float, float] | None,
        _read("The lowest and highest possible rating.", "--scale", value="LO HI"),
    ] = None
    like_threshold: Annotated[
        float | None, _read("The lowest like. Default: 3/4 up the scale.", value="RATING")
    ] = None
