"""Reading ratings and interactions from files, frames and matrices."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from scipy import sparse

from cfgraph.base.errors import CfgraphError, listed
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.ids import id_text
from cfgraph.data.ratings import Ratings
from cfgraph.io.feedback import assemble, conform, interpret
from cfgraph.io.formats import is_rows, read_table
from cfgraph.io.ignored import without_items
from cfgraph.io.in_memory import lines_in_memory
from cfgraph.io.inputs import RatingsSource, ReadArguments
from cfgraph.io.layout import lines_of
from cfgraph.io.lines import Lines, joined
from cfgraph.io.lists import read_ids
from cfgraph.io.options import ReadOptions, read_options
from cfgraph.io.returns import net_of_returns


def read_ratings(source: RatingsSource, **options: Unpack[ReadArguments]) -> Ratings:
    """Read ratings, likes or orders, and guess their layout.

    A column is given by its name, or by its number from 1; "none" says that there is none.

    Args:
        source: A path, a folder, a list of paths, an open file, a DataFrame, a list of baskets, or
            a SciPy sparse matrix of users × items.
        **options: Overrides of the guesses, listed below.

    Keyword Args:
        user_column (str | int): The column of users.
        item_column (str | int): The column of items.
        rating_column (str | int): The column of ratings.
        quantity_column (str | int): The column of quantities or counts.
        time_column (str | int): The column of dates.
        title_column (str | int): The column of the items' titles.
        order_column (str | int): The column of order numbers.
        status_column (str | int): The column that says an order was cancelled or refunded.
        event_column (str | int): The column of kinds of event, such as view and purchase.
        event_weight (Mapping[str, float]): The weight of each kind, where a purchase is 1.
        ignore_items (Ids): Items whose rows to drop, such as postage.
        sep (str): The separator.
        encoding (str): The text encoding.
        header (bool): Whether the first row names the columns.
        skip_rows (int): Lines to ignore at the top.
        decimal (str): The decimal mark.
        date_format (str): A format such as "%d/%m/%Y".
        layout (str): "long", "wide" (a column per item) or "baskets" (one per line).
        sheet (str): The sheet of a workbook.
        member (str): The file inside a zip.
        missing (str | float): The value that means "not rated".
        skip_bad_rows (bool): Whether to count unreadable rows instead of stopping.
        feedback (str): As in `Recommender`.
        scale (tuple[float, float]): As in `Recommender`.
        like_threshold (float): As in `Recommender`.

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
    keep_ids = sparse.issparse(source) or isinstance(source, Ratings)
    chosen = with_ignored_ids(chosen)
    lines = read_lines(source, chosen)
    if unknown := [
        i
        for i in chosen.ignore_items or ()
        if lines.items.find([i])[0] < 0
        and not (lines.guests and lines.guests.items.find([i])[0] >= 0)
    ]:
        notice(f"{option('ignore_items')}: {lines.source} has no item {listed(unknown, 5)}.")
    if chosen.event_weight and not lines.events:
        raise CfgraphError(
            f"{option('event_weight')} needs kinds of event, and {lines.source} has none. "
            f"Name their column with {option('event_column')}."
        )
    return remembering(
        interpret(lines, chosen, keep_ids and not chosen.ignore_items), chosen, source
    )


def with_ignored_ids(options: ReadOptions) -> ReadOptions:
    """With `ignore_items` as a tuple of texts."""
    if (given := options.ignore_items) is None:
        return options
    given = Path(given) if isinstance(given, str) and os.path.isfile(given) else given
    return replace(
        options, ignore_items=tuple(map(id_text, read_ids(given, "item", ReadOptions())))
    )


def remembering(ratings: Ratings, options: ReadOptions, source: Any = None) -> Ratings:
    """With the choices that later rows must be read under."""
    earlier = source.reading if isinstance(source, Ratings) else {}
    kept = {key: earlier[key] for key in ("ignored_items", "event_weights") if key in earlier}
    if options.ignore_items:
        kept["ignored_items"] = list(options.ignore_items)
    if options.event_weight:
        kept["event_weights"] = {id_text(k): float(w) for k, w in options.event_weight.items()}
    return replace(ratings, reading=ratings.reading | kept)


def as_before(options: ReadOptions, reading: Mapping[str, Any]) -> ReadOptions:
    """The options, with the ignored items and the weights of events that a model remembers."""
    options = with_ignored_ids(options)
    ignored = dict.fromkeys([*reading.get("ignored_items", ()), *(options.ignore_items or ())])
    weights = {**reading.get("event_weights", {}), **(options.event_weight or {})}
    return replace(options, ignore_items=tuple(ignored) or None, event_weight=weights or None)


def more_lines(source: RatingsSource, like: Ratings, options: ReadOptions) -> Lines:
    """Further rows, read as the first ones were."""
    meaning, known = like.meaning, like.reading.get("read_as", {}).get("columns", {})
    if isinstance(source, Ratings) and source.stars is not None:
        meaning = meaning._replace(stars=None)  # already turned into likes
    options = replace(as_before(options, like.reading), feedback=meaning.kind)
    lines = conform(read_lines(source, options, known), meaning).trimmed()
    lines = replace(lines, is_quantity=not like.is_explicit)
    if not (len(lines) or lines.guests or lines.returns or lines.withdrawn or lines.events) or (
        like.is_explicit and lines.value is None
    ):
        raise CfgraphError(f"There are no {like.feedback} in {lines.source}. Check its columns.")
    return lines


def read_more(source: RatingsSource, like: Ratings, options: ReadOptions) -> Ratings:
    """Rows to test or to calibrate on. Only those of users count."""
    lines = replace(net_of_returns(more_lines(source, like, options)), guests=None).trimmed()
    if not len(lines):
        raise CfgraphError(f"No row of {lines.source} is a user's. Check its columns.")
    return assemble(lines, like.meaning)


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
        known = known or parts[-1].facts.get("columns")
    return without_items(joined(parts), options.ignore_items)
