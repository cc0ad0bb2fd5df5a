"""Options that take either a file or a few items."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.cli.options import given
from cfgraph.data.formats.database import is_url
from cfgraph.data.formats.table import number_of
from cfgraph.data.reading.events import kind_of
from cfgraph.model.model import Model

_FILE_NAME = re.compile(
    r"[/\\]|\.(csv|tsv|txt|dat|json|jsonl|parquet|xlsx?|ods|gz|bz2|xz|zip)$", re.I
)


def items_or_file(
    values: list[str] | None, model: Model | None, flag: str
) -> Path | list[str] | None:
    """A name that looks like a file's is never taken for an unknown item."""
    if values is None:
        return None
    items: list[str] = []
    for value in values:
        parts = _split(value, model)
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


def _split(value: str, model: Model | None) -> list[str]:
    """At the commas, but for those inside a known item's id."""
    pieces, parts = value.split(","), []
    while pieces:
        runs = (",".join(pieces[:count]) for count in range(min(len(pieces), 20), 1, -1))
        part = next((run for run in runs if _is_one_entry(run, model)), pieces[0])
        parts.append(part)
        del pieces[: part.count(",") + 1]
    return [part for part in parts if part.strip()]


def _is_one_entry(text: str, model: Model | None) -> bool:
    item, _, rating = text.rpartition("=")
    return _known(model, [text] if "," in rating else [text, item])


def _known(model: Model | None, items: Iterable[str]) -> bool:
    return model is not None and bool((model.catalogue.ids.find(items) >= 0).any())


def assignments(texts: list[str] | None, flag: str, example: str) -> dict[str, str]:
    for text in texts or []:
        if "=" not in text:
            raise CfgraphError(f"{flag} takes KEY=VALUE, such as {example}, not {quoted(text)}.")
    return {
        key.strip(): value.strip()
        for key, _, value in (text.partition("=") for text in texts or [])
    }


def reading_keywords(*groups: Any) -> dict[str, Any]:
    """The flags for reading, as the library takes them."""
    found = given(*groups)
    if "ignore_items" in found:
        found["ignore_items"] = items_or_file(found["ignore_items"], None, "--ignore-items")
    if "event_weight" in found:
        texts = [part for text in found["event_weight"] for part in text.split(",")]
        weights = assignments(texts, "--event-weight", "view=0.3")
        found["event_weight"] = {
            k: w if (w := number_of(v, ".")) < math.inf else v for k, v in weights.items()
        }
    return found


def history_of(values: list[str] | None, model: Model) -> Any:
    if (
        values
        and len(values) == 1
        and is_url(values[0])
        and not _known(model, values[0].split(","))
    ):
        return values[0]
    history = items_or_file(values, model, "--history")
    if not isinstance(history, list):
        return history
    rated = ["=" in entry and not _known(model, [entry]) for entry in history]
    entries = [_event_entry(*pair) for pair in zip(history, rated, strict=True)]
    if any(rated) and [isinstance(entry, dict) for entry in entries] == rated:
        return entries
    if any(rated) and not all(rated):
        raise CfgraphError("In --history, give a rating for every item (a=5,b=2) or for none.")
    return dict(entry.rsplit("=", 1) for entry in history) if any(rated) else history


def _event_entry(text: str, has_value: bool) -> str | dict[str, str]:
    """As in mug=view."""
    item, _, event = text.rpartition("=")
    if not has_value:
        return text
    return {"item": item, "event": event} if kind_of(event) else text
