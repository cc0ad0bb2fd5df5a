"""From the text of flags to the library's values. Some take either a file or a few items."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.data.formats.database import is_url
from cfgraph.data.formats.table import number_of
from cfgraph.data.reading.events import kind_of
from cfgraph.model.model import Model

_FILE_NAME = re.compile(
    r"[/\\]|\.(csv|tsv|txt|dat|json|jsonl|parquet|xlsx?|ods|gz|bz2|xz|zip)$", re.I
)


def items_or_file(values: list[str], model: Model | None, flag: str) -> Path | list[str]:
    """A name that looks like a file's is never taken for an unknown item."""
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


def parse_assignments(texts: list[str], flag: str, example: str) -> dict[str, str]:
    found = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise CfgraphError(f"{flag} takes KEY=VALUE, such as {example}, not {quoted(text)}.")
        found[key.strip()] = value.strip()
    return found


def parse_flags(values: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the library's keywords."""
    given = {name: value for name, value in values.items() if value not in (None, [])}
    for name in [name for name in given if name.startswith("no_")]:
        given[name.removeprefix("no_")] = not given.pop(name)
    if "settings" in given:
        given["settings"] = parse_assignments(given["settings"], "--set", "ridge=0.5")
    if "compare" in given:
        given["compare"] = parse_assignments(given["compare"], "--compare", "current=lists.csv")
    if "ignore_items" in given:
        given["ignore_items"] = items_or_file(given["ignore_items"], None, "--ignore-items")
    if "event_weight" in given:
        texts = ",".join(given["event_weight"]).split(",")
        weights: dict[str, Any] = parse_assignments(texts, "--event-weight", "view=0.3")
        for event, text in weights.items():
            number = number_of(text, ".")
            if number < math.inf:
                weights[event] = number
        given["event_weight"] = weights
    return given


def history_of(values: list[str], model: Model) -> Any:
    """A URL, a file, or entries: items alone, with ratings as in mug=5, or as in mug=view."""
    if len(values) == 1 and is_url(values[0]) and not _known(model, values[0].split(",")):
        return values[0]
    history = items_or_file(values, model, "--history")
    if not isinstance(history, list):
        return history
    valued = [entry for entry in history if "=" in entry and not _known(model, [entry])]
    pairs = {entry: entry.rsplit("=", 1) for entry in valued}
    if all(kind_of(value) for _, value in pairs.values()):
        events = {entry: {"item": item, "event": value} for entry, (item, value) in pairs.items()}
        return [events.get(entry, entry) for entry in history]
    if len(valued) < len(history):
        raise CfgraphError("In --history, give a rating for every item (a=5,b=2) or for none.")
    return dict(pairs[entry] for entry in history)
