"""The errors that bad input raises, and how users' text appears in messages."""

import importlib
import numbers
import re
from collections.abc import Iterable
from types import ModuleType

from cfgraph.base.spelling import option

# C0 and C1 controls, line separators, and the marks that reverse the direction of text.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# In a URL, also one that was taken for a path and so has lost a slash.
_PASSWORD = re.compile(r"(\w:/+[^\s:/]*:).{0,2000}(?=@)|((?:password|pwd)=)[^\s&;]*", re.I)


class CfgraphError(ValueError):
    """Bad input. The message names the cause and the remedy."""

    def __init__(self, message: str = "") -> None:
        super().__init__(" ".join(map(hide_passwords, message.split(" "))))


class PluginError(CfgraphError):
    """A plugin is missing, broken or returned something unusable."""


def printable(text: object) -> str:
    """The text with control characters spelled out, so that it cannot act in a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found.group())[1:-1], str(text))


def hide_passwords(text: str) -> str:
    return _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text)


def quoted(value: object) -> str:
    text = printable(hide_passwords(str(value)))
    return f"'{text[:57]}...'" if len(text) > 60 else f"'{text}'"


def listed(values: Iterable[object], most: int = 12) -> str:
    every = list(values)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(quoted, every[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Here and below, `name` is the argument's keyword."""
    allowed = list(choices)
    if not isinstance(value, str) or value not in allowed:
        raise CfgraphError(f"{option(name)} must be one of {listed(allowed)}, not {quoted(value)}.")


def require_share(name: str, value: object) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise CfgraphError(
            f"{option(name)} must be a number strictly between 0 and 1, not {quoted(value)}."
        )


def require_count(name: str, value: object, least: int = 1) -> None:
    if not hasattr(value, "__index__") or value.__index__() < least:
        raise CfgraphError(
            f"{option(name)} must be a whole number of at least {least}, not {quoted(value)}."
        )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise CfgraphError(
            f"{purpose} needs the '{extra}' extra. In the cfgraph checkout, run: "
            f'pip install ".[{extra}]"'
        ) from error
