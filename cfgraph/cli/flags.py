"""Declaring a flag for typer."""

from collections.abc import Iterable
from dataclasses import make_dataclass
from typing import Annotated, Any

import typer

from cfgraph.base.options import options_of


def option(text: str, *names: str, value: str | None = None, group: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=value, rich_help_panel=group, show_default=False)


def section(heading: str) -> Any:
    return lambda text, *names, value=None: option(text, *names, value=value, group=heading)


def flag_of(kind: type, name: str) -> Any:
    """The annotation that makes a parameter the flag of a declared option."""
    field, declared = options_of(kind)[name]
    text: Any = declared.text or field.type
    flags = declared.flags or (f"--{_flag_name(kind, name).replace('_', '-')}",)
    flag = option(declared.help, *flags, value=declared.value, group=declared.group)
    return Annotated[text | None, flag]


def flags_of(kind: type, names: Iterable[str] | None = None, bases: tuple[type, ...] = ()) -> Any:
    """A dataclass of flags for the declared options of `kind`: the named ones, or else all.

    A command takes it as a parameter. A flag that was not given is None.
    """
    chosen = options_of(kind) if names is None else names
    fields = [(_flag_name(kind, name), flag_of(kind, name), None) for name in chosen]
    return make_dataclass(f"{kind.__name__}Flags", fields, bases=bases)


def _flag_name(kind: type, name: str) -> str:
    """The flag of an option that is on by default turns it off."""
    return f"no_{name}" if getattr(kind, name) is True else name


def given(*groups: Any) -> dict[str, Any]:
    """The flags that were given, as the library's keywords."""
    keywords = {}
    for group in groups:
        for name, value in vars(group).items():
            if value is None:
                continue
            if name.startswith("no_"):
                keywords[name.removeprefix("no_")] = not value
            else:
                keywords[name] = value
    return keywords
