"""Components and their typed settings: dataclass fields with limits, from values or from text."""

import dataclasses
import math
import numbers
import types
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, ClassVar, Literal, Self

from cfgraph.base.errors import CfgraphError, PluginError, listed, printable, quoted

_types = cache(typing.get_type_hints)
_UNIONS = typing.Union, types.UnionType
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def setting(
    default: Any,
    help: str = "",
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
) -> Any:
    """A field of a `Settings` dataclass, with its help text and the values it allows."""
    limits = {"above": above, "at least": at_least, "at most": at_most}
    stated = {word: limit for word, limit in limits.items() if limit is not None}
    return dataclasses.field(default=default, metadata={"help": help, "limits": stated})


def make_settings(kind: Any, given: Mapping[str, Any], owner: str) -> Any:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    values = {}
    for key, value in given.items():
        if key not in fields:
            known = f"Its settings are {listed(fields, 30)}." if fields else "It has no settings."
            raise CfgraphError(f"{owner} has no setting {quoted(key)}. {known}")
        annotation, limits = _types(kind)[key], fields[key].metadata.get("limits", {})
        try:
            values[key] = _convert(value, annotation)
            _check(values[key], limits)
        except (ValueError, TypeError, KeyError, OverflowError):
            raise CfgraphError(
                f"The setting {quoted(key)} of {owner} must be {_describe(annotation, limits)}, "
                f"not {quoted(value)}."
            ) from None
    try:
        return kind(**values)
    except (ValueError, TypeError) as error:
        raise CfgraphError(f"The settings of {owner} were refused: {error}") from error


def describe_settings(kind: type) -> list[dict[str, Any]]:
    return [
        {
            "name": field.name,
            "type": _describe(_types(kind)[field.name], field.metadata.get("limits", {})),
            "default": None if field.default is dataclasses.MISSING else field.default,
            "help": field.metadata.get("help", ""),
        }
        for field in dataclasses.fields(kind)
    ]


def _convert(value: Any, annotation: Any) -> Any:
    options = typing.get_args(annotation)
    if typing.get_origin(annotation) in _UNIONS:
        if type(None) in options and str(value).lower() in ("none", "null"):
            return None
        return _convert(value, next(kind for kind in options if kind is not type(None)))
    if typing.get_origin(annotation) is Literal:
        return {str(option): option for option in options}[str(value)]
    if annotation is bool:
        return _TRUTH[str(value).lower()]
    if annotation is int:
        if isinstance(value, numbers.Real) and value != int(float(value)):
            raise ValueError(value)
        return int(value)  # type: ignore[call-overload]
    if annotation is float:
        if not math.isfinite(float(value)):
            raise ValueError(value)
        return float(value)
    return str(value) if annotation is str else value


def _check(value: Any, limits: Mapping[str, float]) -> None:
    if value is not None and limits:
        lowest, highest = limits.get("at least", -math.inf), limits.get("at most", math.inf)
        if not (value > limits.get("above", -math.inf) and lowest <= value <= highest):
            raise ValueError(value)


def _describe(annotation: Any, limits: Mapping[str, float]) -> str:
    options = typing.get_args(annotation)
    if typing.get_origin(annotation) in _UNIONS:
        return _describe(next(o for o in options if o is not type(None)), limits) + ", or none"
    if typing.get_origin(annotation) is Literal:
        return " or ".join(map(str, options))
    names = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    range_ = " and ".join(f"{word} {limit:g}" for word, limit in limits.items())
    return f"{names.get(annotation, annotation)} {range_}".strip()


@dataclass(frozen=True)
class _NoSettings:
    pass


class Component:
    name: ClassVar[str]
    Settings: ClassVar[Any] = _NoSettings

    def __init__(self, **settings: Any) -> None:
        self.settings: Any = make_settings(self.Settings, settings, f"'{self.name}'")

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in asdict(self.settings).items())
        return f"{type(self).__name__}({settings})"

    def with_settings(self, **changes: Any) -> Self:
        return type(self)(**asdict(self.settings) | changes)

    @contextmanager
    def blamed(self, doing: str) -> Iterator[None]:
        """Name this component in any error that its code raises."""
        try:
            yield
        except (CfgraphError, MemoryError):
            raise
        except Exception as error:
            raise PluginError(
                f"'{self.name}' failed while {doing}: {type(error).__name__}: {printable(error)}. "
                "Fix that plugin, or choose another."
            ) from error
