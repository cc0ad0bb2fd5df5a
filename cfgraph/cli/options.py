"""The groups of options that commands share. None means that an option was not given."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from cfgraph.cli.flags import flags_of, section
from cfgraph.cli.flags import option as option
from cfgraph.cli.reading import Meaning as Meaning
from cfgraph.cli.reading import Reading as Reading
from cfgraph.data.query import request

_fit = section("Fitting")
_whom = section("Whom to serve")
_held = section("Control group")
_out = section("Output")
_run = section("Running")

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
Titles = Annotated[
    str | None, option("A file of items and their titles.", "--titles", value="FILE")
]
Scheduler = Annotated[
    str | None,
    _run("Work on a Dask cluster: local, or its address.", "--scheduler", value="ADDRESS"),
]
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


Levels: Any = flags_of(request.Levels)
Lists: Any = flags_of(request.Request, ["history", *request.RULES])
Extras: Any = flags_of(request.Request, request.EXTRAS)


def some(*names: str) -> Any:
    """The flags for these options of a request."""
    return flags_of(request.Request, names)


@dataclass
class Whom:
    user: Annotated[
        list[str] | None,
        _whom("Repeatable. Default: the history's users, else everyone.", value="ID"),
    ] = None
    users: Annotated[str | None, _whom("A file of users.", value="FILE")] = None


@dataclass
class Control:
    control: Annotated[
        float | None, _held("Leave a random share of the users out of the output.", value="SHARE")
    ] = None
    record: Annotated[
        str | None, _held("Write everyone's list and group here, for `lift`.", value="FILE")
    ] = None
    sent: Annotated[
        str | None, _held("The date of the mailing. Default: after the last order.", value="DATE")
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
