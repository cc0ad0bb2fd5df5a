"""How a message names an option: as a keyword in Python, and as a flag on the command line."""

import shlex
from contextvars import ContextVar

on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)

# Any other flag is its keyword with hyphens.
_FLAGS = {
    "n": "-n",
    "bounds": "--bound",
    "candidates": "--allow",
    "exclude": "--deny",
    "settings": "--set",
}


def option(name: str, value: str | float | None = None) -> str:
    """The option whose keyword is `name`, alone or set to a value, as the reader would type it."""
    if not on_command_line.get():
        return f"`{name}`" if value is None else f"{name}={value!r}"
    flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
    if value is False:
        return f"--no-{flag[2:]}"
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


def either(*, python: str, command: str) -> str:
    """A remedy that differs by more than the spelling of an option."""
    return command if on_command_line.get() else python
