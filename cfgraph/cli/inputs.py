"""Options that take either a file or a few items."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cfgraph.base.errors import CfgraphError
from cfgraph.model import Model

_FILE_NAME = re.compile(
    r"[/\\]|\.(csv|tsv|txt|dat|json|jsonl|parquet|xlsx?|ods|gz|bz2|xz|zip)$", re.I
)


def items_or_file(values: list[str] | None, model: Model, flag: str) -> Path | list[str] | None:
    """A name that looks like a file's is never taken for an unknown item."""
    if values is None:
        return None
    items: list[str] = []
    for value in values:
        parts = (
            [value]
            if _known(model, [value])
            else [part for part in value.split(",") if part.strip()]
        )
        is_file = value == "-" or (os.path.exists(value) and not os.path.isdir(value))
        if is_file or (
            _FILE_NAME.search(value)
            and not _known(model, (p.rpartition("=")[0] or p for p in parts))
        ):
            if len(values) > 1:
                raise CfgraphError(f"{flag} takes one file, or else items. Join the files first.")
            return Path(value)
        items += parts
    return items


def _known(model: Model, items: Iterable[str]) -> bool:
    return bool((model.catalogue.ids.find(items) >= 0).any())


def history_of(values: list[str] | None, model: Model) -> Any:
    history = items_or_file(values, model, "--history")
    if not isinstance(history, list):
        return history
    rated = ["=" in entry and not _known(model, [entry]) for entry in history]
    if any(rated) and not all(rated):
        raise CfgraphError("In --history, give a rating for every item (a=5,b=2) or for none.")
    return dict(entry.rsplit("=", 1) for entry in history) if any(rated) else history
