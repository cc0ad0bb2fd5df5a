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


def flags_of(kind: type, names: Iterable[str] | None = None) -> Any:
    """A dataclass of flags for the declared options of `kind`: the named ones, or else all.

    A command takes it as a parameter. A flag that was not given is None.
    """
    known = options_of(kind)
    fields = []
    for name in known if names is None else names:
        field, declared = known[name]
        text: Any = declared.text or field.type
        flags = declared.flags or (f"--{name.replace('_', '-')}",)
        flag = option(declared.help, *flags, value=declared.value, group=declared.group)
        fields.append((name, Annotated[text | None, flag], None))
    return make_dataclass(f"{kind.__name__}Flags", fields)
