"""Declaring flags for typer, and those that commands share. One that is not given is None."""

from functools import partial
from inspect import Parameter
from typing import Annotated, Any

import typer

from cfgraph.base.options import options_of
from cfgraph.data.formats.options import FILE_OPTIONS, MEANING_OPTIONS, ReadOptions
from cfgraph.data.query.request import Levels, Request
from cfgraph.model.fit.declared import FitFiles, FitOptions


def flag(
    name: str,
    help: str,
    *spellings: str,
    value: str | None = None,
    kind: Any = str,
    group: str | None = None,
) -> Parameter:
    """`name` is the library's keyword, and `value` is what the help calls the flag's value."""
    spellings = spellings or (f"--{name.replace('_', '-')}",)
    option = typer.Option(
        *spellings, help=help, metavar=value, rich_help_panel=group, show_default=False
    )
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def required(parameter: Parameter) -> Parameter:
    return parameter.replace(default=Parameter.empty)


def argument(name: str, value: str, help: str) -> Parameter:
    """As in a usage line, dots after `value` stand for several, and brackets make it optional."""
    kind = list[str] if value.endswith("...") else str
    annotation = Annotated[kind, typer.Argument(metavar=value, help=help)]  # type: ignore[valid-type]
    default = None if value.startswith("[") else Parameter.empty
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def flags_of(owner: type, *names: str) -> list[Parameter]:
    """For the named options that `owner` declares. One that is on by default gets a --no flag."""
    declared = options_of(owner)
    flags = []
    for name in names:
        field, option = declared[name]
        own = f"no_{name}" if field.default is True else name
        kind = option.text or field.type
        flags.append(
            flag(own, option.help, *option.flags, value=option.value, kind=kind, group=option.group)
        )
    return flags


request = partial(flags_of, Request)
switch = partial(flag, kind=bool)
repeatable = partial(flag, kind=list[str])
_whom = partial(flag, group="Whom to serve")
_output = partial(flag, group="Output")
_running = partial(flag, group="Running")


def output(help: str, value: str = "FILE", group: str | None = None) -> Parameter:
    return flag("output", help, "--output", "-o", value=value, group=group)


SOURCE = argument("source", "SOURCE...", "Ratings or orders files, a folder, - or a saved model.")
RATINGS = argument("source", "RATINGS...", "Ratings or orders files, a folder, or -.")
MODEL = argument("model", "MODEL", "A saved model.")
TITLES = flag("titles", "A file of items and their titles.", value="FILE")
LEVELS = flags_of(Levels, *options_of(Levels))
WHOM = (
    _whom(
        "user",
        "Repeatable. Default: the history's users, else everyone.",
        value="ID",
        kind=list[str],
    ),
    _whom("users", "A file of users.", value="FILE"),
)
OUTPUT = (
    _output("format", "table (default), csv or json.", value="KIND"),
    output("Write here: .csv, .tsv, .json, .parquet or .txt.", group="Output"),
    _output("table", "Replace this table, in the database whose URL -o gives.", value="NAME"),
)
READING = flags_of(ReadOptions, *FILE_OPTIONS)
MEANING = flags_of(ReadOptions, *MEANING_OPTIONS)
# Commands differ in how many learners they take, and in whether titles are kept or only shown.
FIT_FILES = [name for name in options_of(FitFiles) if name != "titles"]
FIT_OPTIONS = [name for name in options_of(FitOptions) if name != "learner"]
FITTING = (*flags_of(FitFiles, *FIT_FILES), *flags_of(FitOptions, *FIT_OPTIONS), *MEANING, *READING)
LEARNING = (*flags_of(FitOptions, "learner"), *FITTING)
SCHEDULER = _running("scheduler", "Work on a Dask cluster: local, or its address.", value="ADDRESS")
RUNNING = (
    _running("plugin", "Load a Python file of learners. Repeatable.", value="FILE", kind=list[str]),
    _running("threads", "Default: all cores.", value="N", kind=int),
    _running("quiet", "No notices or progress.", "--quiet", "-q", kind=bool),
)
