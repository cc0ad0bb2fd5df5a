"""The groups of options that commands share. None means that an option was not given."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer


def option(text: str, *names: str, value: str | None = None, group: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=value, rich_help_panel=group, show_default=False)


def _section(heading: str) -> Any:
    return lambda text, *names, value=None: option(text, *names, value=value, group=heading)


_read, _fit, _whom = _section("Reading files"), _section("Fitting"), _section("Whom to serve")
_filter, _out, _run = _section("Which items"), _section("Output"), _section("Running")

Source = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...", help="Ratings or orders files, a folder, - or a saved model."
    ),
]
RatingsFiles = Annotated[
    list[str], typer.Argument(metavar="RATINGS...", help="Ratings or orders files, a folder, or -.")
]
LearnerName = Annotated[
    str | None,
    _fit("Default auto: ltr for ratings, diffusion for interactions.", "--learner", value="NAME"),
]
LearnerNames = Annotated[
    list[str] | None,
    _fit("Repeatable, or all. Default: the main ones and plugins.", "--learner", value="NAME"),
]
Count = Annotated[int, option("Items per list. Default 10.", "-n", "--n", value="N")]
Titles = Annotated[
    str | None, option("A file of items and their titles.", "--titles", value="FILE")
]
Scheduler = Annotated[
    str | None,
    _run("Work on a Dask cluster: local, or its address.", "--scheduler", value="ADDRESS"),
]
MaxRisk = Annotated[
    float | None,
    option("The largest share of dislikes on a list, such as 0.2.", "--max-risk", value="SHARE"),
]
RankBy = Annotated[str, option("relevance (default), rating or lower.", value="WHAT")]
Item = Annotated[str, option("The item.", "--item", value="ID")]
Test = Annotated[
    str | None, option("Test on this file instead of hiding rows.", "--test", value="FILE")
]
SplitAt = Annotated[
    str | None, option("Hide everything from this date on.", "--split-at", value="DATE")
]
CalibrateOn = Annotated[
    str | None, _fit("Calibrate on these further ratings instead.", "--calibrate-on", value="FILE")
]


Items = Annotated[
    str | None,
    _fit(
        "The catalogue: a row per item, with its title, category, price, stock.",
        "--items",
        value="FILE",
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A saved model.")]
Compare = Annotated[
    list[str] | None,
    option(
        "Also score another system's lists or predictions. Repeatable.",
        "--compare",
        value="NAME=FILE",
    ),
]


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


@dataclass
class Fitting:
    items: Items = None
    graph: Annotated[
        str | None, _fit("ratings (default), bm25, tfidf, als or a plugin's.", value="NAME")
    ] = None
    set: Annotated[
        list[str] | None,
        _fit("Fix a setting; `cfgraph learners` lists them.", "--set", value="KEY=VALUE"),
    ] = None
    weight: Annotated[
        str | None, _fit("What repeats mean: binary (default), log or count.", value="KIND")
    ] = None
    select: Annotated[
        str | None, _fit("Choose settings by auto, error, bound or none.", value="HOW")
    ] = None
    no_calibrate: Annotated[
        bool | None, _fit("Skip calibration: intervals span the scale.", "--no-calibrate")
    ] = None
    no_refit: Annotated[
        bool | None, _fit("Keep calibration rows out, for the exact guarantee.", "--no-refit")
    ] = None
    calibrate_on: CalibrateOn = None
    edges: Annotated[
        str | None, _fit("Your own graph: rows of item, item, weight.", value="FILE")
    ] = None
    similarity: Annotated[str | None, _fit("Your own graph: a square table.", value="FILE")] = None
    features: Annotated[
        str | None, _fit("Your own graph: one row of features per item.", value="FILE")
    ] = None
    horizon: Annotated[
        int | None, _fit("The days that chances are about. Default 30.", value="DAYS")
    ] = None
    seed: Annotated[int | None, _fit("Default 0.", value="N")] = None


@dataclass
class Levels:
    delta: Annotated[
        float | None, option("The chance that a bound fails. Default 0.05.", value="SHARE")
    ] = None
    coverage: Annotated[
        float | None, option("The share that intervals cover. Default 0.9.", value="SHARE")
    ] = None


History = Annotated[
    list[str] | None,
    _whom(
        "Ratings the model has not seen: a file, or items as a,b or a=5,b=2.",
        "--history",
        value="FILE|ITEMS",
    ),
]


@dataclass
class Whom:
    user: Annotated[
        list[str] | None,
        _whom("Repeatable. Default: the history's users, else everyone.", value="ID"),
    ] = None
    users: Annotated[str | None, _whom("A file of users.", value="FILE")] = None
    history: History = None


Allow = Annotated[
    list[str] | None,
    _filter("Only these items; a user column makes it per user.", "--allow", value="FILE|ITEMS"),
]
Deny = Annotated[
    list[str] | None,
    _filter("Never these items; a user column makes it per user.", "--deny", value="FILE|ITEMS"),
]
OnlySeen = Annotated[bool, _filter("Only what the user already has: buy it again.", "--only-seen")]
MinChance = Annotated[
    float | None, _filter("Only items with at least this chance.", "--min-chance", value="P")
]
IncludeSeen = Annotated[bool, _filter("Also offer what the user already has.", "--include-seen")]


Where = Annotated[
    list[str] | None,
    _filter("A rule on the catalogue, such as 'stock > 0'. Repeatable.", "--where", value="RULE"),
]


@dataclass
class Rules:
    where: Where = None
    max_per: Annotated[
        list[str] | None,
        _filter("At most K items of a list share a value. Repeatable.", value="COLUMN=K"),
    ] = None
    diversity: Annotated[
        float | None,
        _filter("From 0 to 1: how far to avoid similar items on a list.", value="SHARE"),
    ] = None


@dataclass
class Output:
    format: Annotated[str | None, _out("table (default), csv or json.", value="KIND")] = None
    output: Annotated[
        str | None,
        _out("Write here: .csv, .tsv, .json, .parquet or .txt.", "--output", "-o", value="FILE"),
    ] = None


@dataclass
class Running:
    plugin: Annotated[
        list[str] | None, _run("Load a Python file of learners. Repeatable.", value="FILE")
    ] = None
    threads: Annotated[int | None, _run("Default: all cores.", value="N")] = None
    quiet: Annotated[bool, _run("No notices or progress.", "--quiet", "-q")] = False


def given(*groups: Any) -> dict[str, Any]:
    return {
        key: value for group in groups for key, value in vars(group).items() if value is not None
    }
