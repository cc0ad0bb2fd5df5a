"""Declaring a flag for typer."""

from typing import Any

import typer


def option(text: str, *names: str, value: str | None = None, group: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=value, rich_help_panel=group, show_default=False)


def section(heading: str) -> Any:
    return lambda text, *names, value=None: option(text, *names, value=value, group=heading)
