"""Declaring an option once, for the library, the command line, the server and the manual.

Nothing here may import NumPy, because `cfgraph --help` reads these declarations.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast, get_args

F = TypeVar("F", bound=Callable[..., Any])


class Option(NamedTuple):
    help: str
    flags: tuple[str, ...]  # empty for the field's own name, with hyphens
    value: str | None  # what the help calls its value, such as FILE
    group: str | None  # its heading in the help
    text: Any  # its type on the command line, where that is not the field's own


def declared(
    default: Any,
    help: str,
    *flags: str,
    value: str | None = None,
    group: str | None = None,
    text: Any = None,
) -> Any:
    """A dataclass field that is an option."""
    option = Option(help, flags, value, group, text)
    return dataclasses.field(default=default, metadata={"option": option})


def options_of(kind: type) -> dict[str, tuple[dataclasses.Field[Any], Option]]:
    """The fields of a dataclass that are options, by name."""
    fields = (each for each in dataclasses.fields(kind) if "option" in each.metadata)
    return {each.name: (each, each.metadata["option"]) for each in fields}


def pick(given: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that were given."""
    return {name: given[name] for name in names if name in given}


def taking(*kinds: type) -> Callable[[F], F]:
    """A decorator for a function with `**options: Unpack[Keywords]`, which `kinds` declare.

    It refuses any other keyword, and puts these into the signature with their defaults, so that
    `help` and notebooks show them.
    """
    known = {name: field for kind in kinds for name, (field, _) in options_of(kind).items()}

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *own, options = signature.parameters.values()
        (keywords,) = get_args(options.annotation)
        added = [_keyword(known[name]) for name in keywords.__annotations__]
        signature = signature.replace(parameters=own + added)

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords:
                if name not in signature.parameters:
                    raise TypeError(
                        f"{function.__qualname__}() got an unexpected keyword argument {name!r}"
                    )
            return function(*arguments, **keywords)

        vars(checked)["__signature__"] = signature
        return cast(F, checked)

    return decorate


def _keyword(field: dataclasses.Field[Any]) -> inspect.Parameter:
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type
    )
