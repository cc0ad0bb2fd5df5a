"""The groups of options that commands share. None means that an option was not given."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from cfgraph.cli.flags import option as option
from cfgraph.cli.flags import section
from cfgraph.cli.reading import Meaning as Meaning
from cfgraph.cli.reading import Reading as Reading

_fit, _whom = section("Fitting"), section("Whom to serve")
_filter, _out, _run = section("Which items"), section("Output"), section("Running")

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
