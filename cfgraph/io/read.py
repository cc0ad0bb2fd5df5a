"""Reading ratings and interactions from files, frames and matrices."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from cfgraph.base.errors import CfgraphError, listed
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.assembly import assemble
from cfgraph.data.ids import id_text
from cfgraph.data.ignored import without_forgotten, without_items
from cfgraph.data.in_memory import lines_in_memory
from cfgraph.data.lines import Lines
from cfgraph.data.ratings import Ratings
from cfgraph.data.settling import merged, settled
from cfgraph.io.feedback import conform, interpret, refuse_new_zeros
from cfgraph.io.formats import is_rows, read_table
from cfgraph.io.inputs import RatingsSource
from cfgraph.io.layout import lines_of
from cfgraph.io.lists import read_ids
from cfgraph.io.options import ReadOptions, read_options

_REMEMBERED = ("ignored_items", "event_weights", "missing")


def read_ratings(source: RatingsSource, **options: Any) -> Ratings:
    """Read ratings, likes or orders, and guess their layout.

    A column is given by its name, or by its number from 1; "none" says that there is none.

    Args:
        source: A path, a folder, a list of paths, an open file, a DataFrame, a list of baskets, or
            a SciPy sparse matrix of users × items.
        **options: Overrides of the guesses: the command line's flags for reading files, with
            underscores. `event_weight` takes a mapping, and `ignore_items` ids or a `Path`.

    Returns:
        The checked rows, which every function that takes ratings accepts.
    """
    return read_with(source, read_options(options))


def read_with(source: RatingsSource, chosen: ReadOptions) -> Ratings:
    if isinstance(source, Ratings):
        if chosen.ignore_items is None and chosen == ReadOptions():
            return source
        if chosen.feedback == "auto" and source.stars is None:
            chosen = replace(chosen, feedback=source.feedback)
        if chosen.scale is None and source.scale.declared and source.feedback == "ratings":
            chosen = replace(chosen, scale=(source.scale.low, source.scale.high))
        chosen = replace(chosen, ordered=chosen.ordered or source.is_ordered)
    keep_ids = sparse.issparse(source) or isinstance(source, Ratings)
    chosen = with_ignored_ids(chosen)
    lines = read_lines(source, chosen)
    present = [each.items for each in (lines, lines.guests) if each is not None]
    ignored = chosen.ignore_items or ()
    if unknown := [i for i in ignored if all(items.find([i])[0] < 0 for items in present)]:
        notice(f"{option('ignore_items')}: {lines.source} has no item {listed(unknown, 5)}.")
    if chosen.event_weight and not lines.events:
        raise CfgraphError(
            f"{option('event_weight')} needs kinds of event, and {lines.source} has none. "
            f"Name their column with {option('event_column')}."
        )
    return remembering(interpret(lines, chosen, keep_ids and not ignored), chosen, source)


def with_ignored_ids(options: ReadOptions) -> ReadOptions:
    """With `ignore_items` as a tuple of texts."""
    if (given := options.ignore_items) is None:
        return options
    given = Path(given) if isinstance(given, str) and os.path.isfile(given) else given
    ids = read_ids(given, "item", ReadOptions())
    return replace(options, ignore_items=tuple(map(id_text, ids)))


def remembering(ratings: Ratings, options: ReadOptions, source: Any = None) -> Ratings:
    """With the choices that later rows must be read under."""
    earlier = source.reading if isinstance(source, Ratings) else {}
    kept = {key: earlier[key] for key in _REMEMBERED if key in earlier}
    if options.ignore_items:
        kept["ignored_items"] = list(options.ignore_items)
    if options.missing is not None:
        kept["missing"] = options.missing
    if options.event_weight:
        kept["event_weights"] = {id_text(k): float(w) for k, w in options.event_weight.items()}
    forgotten = source.forgotten if isinstance(source, Ratings) else ratings.forgotten
    return replace(ratings, reading=ratings.reading | kept, forgotten=forgotten)


def as_before(options: ReadOptions, reading: Mapping[str, Any]) -> ReadOptions:
    """The options, with the choices that a model remembers."""
    options = with_ignored_ids(options)
    if options.missing is None:
        options = replace(options, missing=reading.get("missing"))
    ignored = dict.fromkeys([*reading.get("ignored_items", ()), *(options.ignore_items or ())])
    weights = {**reading.get("event_weights", {}), **(options.event_weight or {})}
    return replace(options, ignore_items=tuple(ignored) or None, event_weight=weights or None)


def more_lines(source: RatingsSource, like: Ratings, options: ReadOptions) -> Lines:
    """Further rows, read as the first ones were."""
    meaning, known = like.meaning, like.reading.get("read_as", {}).get("columns", {})
    if isinstance(source, Ratings) and source.stars is not None:
        meaning = meaning._replace(stars=None)  # already turned into likes
    options = replace(as_before(options, like.reading), feedback=meaning.kind)
    options = _as_found(options, like.reading.get("read_as", {}))
    lines = read_lines(source, options, known)
    if meaning.is_explicit:
        refuse_new_zeros(lines, meaning.stars or meaning.scale)
    lines = conform(lines, meaning).trimmed()
    lines = replace(lines, is_quantity=not like.is_explicit)
    is_unreadable = not len(lines) and "without an item" in lines.skipped and not lines.events
    if is_unreadable or (like.is_explicit and len(lines) and lines.value is None):
        raise CfgraphError(f"There are no {like.feedback} in {lines.source}. Check its columns.")
    return without_forgotten(lines, like.forgotten)


def _as_found(options: ReadOptions, facts: Mapping[str, Any]) -> ReadOptions:
    """With what an earlier file showed, since one night's rows may not show it."""
    order = facts.get("dates") if facts.get("dates") in ("dmy", "mdy", "ymd") else None
    guest = options.guest_id or facts.get("guest_id")
    return replace(options, usual_date_order=options.usual_date_order or order, guest_id=guest)


def read_more(source: RatingsSource, like: Ratings, options: ReadOptions) -> Ratings:
    """Rows to test or to calibrate on. Only those of users count."""
    lines = settled(more_lines(source, like, options), beside=lines_in_memory(like))
    lines = replace(lines, guests=None).trimmed()
    if not len(lines):
        raise CfgraphError(f"No row of {lines.source} is a user's. Check its columns.")
    return assemble(lines, like.meaning, like.is_ordered)


def parts_of(source: Any) -> list[Any]:
    """A list of sources, with each folder replaced by the files in it."""
    if isinstance(source, list | tuple) and not is_rows(source):
        if not source:
            raise CfgraphError("The list of files is empty. Name at least one.")
        return [part for each in source for part in parts_of(each)]
    if not (isinstance(source, str | os.PathLike) and os.path.isdir(source)):
        return [source]
    files = [p for p in Path(source).rglob("*") if p.is_file() and p.name[0] not in "._"]
    if len({path.suffix for path in files}) != 1:
        raise CfgraphError(
            f"{listed([source])} is a directory, but not one of data files of a single kind. "
            "Name the files to read."
        )
    return sorted(files)


def read_lines(source: Any, options: ReadOptions, known: Mapping[str, str] | None = None) -> Lines:
    """`known` holds the columns of an earlier file of the same kind."""
    if isinstance(source, Ratings) or sparse.issparse(source):
        return without_items(lines_in_memory(source), options.ignore_items)
    parts = []
    for part in parts_of(source):
        parts.append(lines_of(read_table(part, options), options, known))
        if options.ordered:
            _require_in_order(parts[-1])
        known = known or parts[-1].facts.get("columns")
        options = _as_found(options, parts[-1].facts)
    return without_items(merged(parts), options.ignore_items)


def _require_in_order(lines: Lines) -> None:
    if lines.time is None:
        return
    is_early = lines.time < pd.Series(lines.time).groupby(lines.user).cummax().to_numpy()
    if is_early.any():
        raise CfgraphError(
            f"{lines.where(int(is_early.argmax()))} is dated before an earlier row of its user, "
            f"so the rows are not in order. Drop {option('ordered', True)} to go by the dates, or "
            f"pass {option('time_column', 'none')} to go by the rows."
        )
