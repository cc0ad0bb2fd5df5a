"""Recognising the exports that `exports.toml` describes."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from cfgraph.data.formats.names import simplified

Condition = dict[str, str]  # a pattern for the cell of each of some columns


@dataclass(frozen=True)
class Export:
    name: str = ""
    known_by: Sequence[str] = ()
    speaks: Sequence[str] = ()
    columns: dict[str, str] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)
    events: dict[str, str] = field(default_factory=dict)
    guest: str | None = None
    is_catalogue: bool = False
    cells: dict[str, dict[str, str]] = field(default_factory=dict)
    rules: dict[str, list[Condition]] = field(default_factory=dict)
    sources: Sequence[str] = ()


_TABLE = tomllib.loads(files("cfgraph.data.reading").joinpath("exports.toml").read_text("utf-8"))
_EXPORTS = [Export(name, **facts) for name, facts in _TABLE.items()]


def export_with(texts: Sequence[str], signs: str = "known_by") -> Export:
    """The export with these column names, or that `speaks` these words; else a nameless one."""
    lines = "\n".join([*texts, *map(simplified, texts)])
    for export in _EXPORTS:
        patterns = getattr(export, signs)
        if patterns and all(re.search(f"^({each})$", lines, re.M) for each in patterns):
            return export
    return Export()


def catalogue_export(names: Sequence[str]) -> Export:
    """The export whose catalogue has these columns beside its ids."""
    export = export_with([*names, "sku"])
    return export if export.is_catalogue else Export()


def is_spoken(word: str) -> bool:
    """Whether some export is known by this status, or has a meaning of its own for it."""
    return any(
        word in export.statuses or any(re.fullmatch(each, word) for each in export.speaks)
        for export in _EXPORTS
    )
