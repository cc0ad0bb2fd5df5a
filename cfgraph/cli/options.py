"""The groups of options that commands share. None means that an option was not given."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cfgraph.base.options import options_of
from cfgraph.cli.flags import flag_of, flags_of, section
from cfgraph.cli.flags import given as given
from cfgraph.cli.flags import option as option
from cfgraph.data.formats.options import FILE_OPTIONS, MEANING_OPTIONS, ReadOptions
from cfgraph.data.query import request
from cfgraph.model.fit.declared import FitFiles, FitOptions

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
LearnerNames = Annotated[
    list[str] | None,
    _fit(
        "Repeatable, or all. Default: auto and plugins; for evaluate also laplacian and mst.",
        "--learner",
        value="NAME",
    ),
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
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A saved model.")]
Compare = Annotated[
    list[str] | None,
    option(
        "Also score another system's lists or predictions. Repeatable.",
        "--compare",
        value="NAME=FILE",
    ),
]


if TYPE_CHECKING:  # a class that is made at run time is no type to a checker
    Reading = Any
    Meaning = Any
    Fitting = Any
else:
    Reading = flags_of(ReadOptions, FILE_OPTIONS)
    Meaning = flags_of(ReadOptions, MEANING_OPTIONS)
    # Commands differ in how many learners they take, and in whether titles are kept or only shown.
    _files = flags_of(FitFiles, [name for name in options_of(FitFiles) if name != "titles"])
    _names = [name for name in options_of(FitOptions) if name != "learner"]
    Fitting = flags_of(FitOptions, _names, bases=(_files,))

LearnerName: Any = flag_of(FitOptions, "learner")
CalibrateOn: Any = flag_of(FitFiles, "calibrate_on")
Items: Any = flag_of(FitFiles, "items")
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
    table: Annotated[
        str | None, _out("Replace this table, in the database whose URL -o gives.", value="NAME")
    ] = None


@dataclass
class Running:
    plugin: Annotated[
        list[str] | None, _run("Load a Python file of learners. Repeatable.", value="FILE")
    ] = None
    threads: Annotated[int | None, _run("Default: all cores.", value="N")] = None
    quiet: Annotated[bool, _run("No notices or progress.", "--quiet", "-q")] = False
