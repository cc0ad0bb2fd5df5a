"""Reading ratings and interactions from files, frames and matrices."""

import os
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Unpack

from scipy import sparse

from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.options import taking
from cfgraph.base.spelling import option
from cfgraph.data.assembly import assemble, lines_in_memory, rows_in_memory
from cfgraph.data.formats.database import is_database, is_url
from cfgraph.data.formats.options import ReadOptions, read_options
from cfgraph.data.formats.recognition import is_rows, read_table
from cfgraph.data.ids import id_text
from cfgraph.data.keywords import ReadKeywords
from cfgraph.data.lines import Lines
from cfgraph.data.orders.forgotten import without_forgotten
from cfgraph.data.orders.merging import merged
from cfgraph.data.orders.settling import are_loans, count_statuses, without_sent_back
from cfgraph.data.plan import Plan
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.feedback import conform_file, interpret, require_mostly_ratings
from cfgraph.data.reading.inputs import RatingsSource
from cfgraph.data.reading.layout import lines_of
from cfgraph.data.reading.lists import read_ids
from cfgraph.data.reading.planning import learn_form, planned, under_plan


@taking(ReadOptions)
def read_ratings(source: RatingsSource, **options: Unpack[ReadKeywords]) -> Ratings:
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
        if chosen.feedback == "auto" and source.meaning.stars is None:
            chosen = replace(chosen, feedback=source.feedback)
        if chosen.scale is None and source.scale.declared and source.feedback == "ratings":
            chosen = replace(chosen, scale=(source.scale.low, source.scale.high))
        chosen = replace(chosen, ordered=chosen.ordered or source.is_ordered)
    require_database(source, chosen)
    earlier = source if isinstance(source, Ratings) else None
    chosen = with_ignored_ids(chosen)
    parts, plan = read_parts(source, chosen, None if earlier is None else earlier.plan)
    require_mostly_ratings(parts, plan, [])
    ignored = chosen.ignore_items or ()
    present = [own.items for part in parts for own in (part, part.guests) if own is not None]
    lines = merged([under_plan(part, plan) for part in parts])
    if unknown := [i for i in ignored if all(items.find([i])[0] < 0 for items in present)]:
        notice(f"{option('ignore_items')}: {lines.source} has no item {listed(unknown, 5)}.")
    if chosen.event_weight and not lines.events:
        raise CfgraphError(
            f"{option('event_weight')} needs kinds of event, and {lines.source} has none. "
            f"Name their column with {option('event_column')}."
        )
    keep_ids = sparse.issparse(source) or (earlier is not None and earlier.ledger is None)
    chosen = replace(chosen, status_column=plan.options.get("status_column"))
    ratings = replace(interpret(lines, chosen, keep_ids and not ignored), plan=plan)
    if earlier is None:
        return ratings
    return replace(ratings, forgotten=earlier.forgotten, given_titles=earlier.given_titles)


def require_database(source: RatingsSource | None, options: ReadOptions) -> None:
    """Of the main source. Files beside it, such as rows to test on, need no query."""
    if options.query is not None and not any(map(is_database, parts_of(source))):
        raise CfgraphError(f"{option('query')} needs a database's URL or a SQLite file to ask.")


def with_ignored_ids(options: ReadOptions) -> ReadOptions:
    """With `ignore_items` as a tuple of texts."""
    if (given := options.ignore_items) is None:
        return options
    given = Path(given) if isinstance(given, str) and os.path.isfile(given) else given
    ids = read_ids(given, "item", ReadOptions())
    return replace(options, ignore_items=tuple(map(id_text, ids)))


def further_parts(
    source: RatingsSource, like: Ratings, options: ReadOptions
) -> tuple[list[Lines], Plan]:
    """Each further file's rows, read as the first ones were; and the plan after them."""
    meaning = like.meaning
    if isinstance(source, Ratings) and source.meaning.stars is not None:
        meaning = meaning._replace(stars=None)  # already turned into likes
    options = replace(with_ignored_ids(options), feedback=meaning.kind)
    parts, plan = read_parts(source, options, like.plan)
    return [conform_file(under_plan(part, plan), meaning) for part in parts], plan


def read_more(source: RatingsSource, like: Ratings, options: ReadOptions) -> Ratings:
    """Rows to test or to calibrate on. Only those of users count."""
    parts, _ = further_parts(source, like, options)
    lines = merged([without_forgotten(part, like.forgotten) for part in parts])
    lines = replace(lines, guests=None)
    ratings = None
    if len(lines):
        ratings = assemble(lines, like.meaning, like.is_ordered, beside=rows_in_memory(like))
    if not ratings:
        raise CfgraphError(f"No row of {lines.source} is a user's. Check its columns.")
    return ratings


def parts_of(source: Any) -> list[Any]:
    """A list of sources, with each folder replaced by the files in it."""
    if isinstance(source, list | tuple) and not is_rows(source):
        if not source:
            raise CfgraphError("The list of files is empty. Name at least one.")
        are_texts = all(isinstance(each, str) and not os.path.exists(each) for each in source)
        for mark, text in product(",;| ", source if are_texts else ()):
            if mark in text and not os.path.splitext(text)[1] and not is_url(text):
                raise CfgraphError(
                    f"{quoted(text)} is no file. If each text is a basket, pass a list of items "
                    f"for each: [text.split({mark!r}) for text in baskets]."
                )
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


def read_lines(source: Any, options: ReadOptions) -> Lines:
    parts, plan = read_parts(source, options)
    lines = merged([under_plan(part, plan) for part in parts])
    return without_sent_back(lines, are_loans(count_statuses(lines), options.status_column))


def read_parts(
    source: Any, options: ReadOptions, earlier: Plan | None = None
) -> tuple[list[Lines], Plan]:
    """The lines of each file, and the plan that they leave."""
    plan = planned(options, earlier).plan
    assert plan is not None
    if isinstance(source, Ratings) or sparse.issparse(source):
        return [lines_in_memory(source)], plan
    parts = parts_of(source)
    found: dict[int, Lines] = {}

    def read(at: int, plan: Plan) -> Plan:
        found[at], plan = read_part(parts[at], options, plan)
        return plan

    plan = read_in_turn(parts, plan, read)
    return [found[at] for at in range(len(parts))], plan


def read_in_turn(parts: list[Any], plan: Plan, read: Callable[[int, Plan], Plan]) -> Plan:
    """Each file is read by the plan that those before it leave.

    One that is unclear alone, as a short file's dates may be, waits for what the others settle.
    """
    waiting: list[int] = []
    for at, part in enumerate(parts):
        try:
            plan = read(at, plan)
        except CfgraphError:
            is_stream = hasattr(part, "read") or (isinstance(part, str) and part == "-")
            if is_stream or (at == len(parts) - 1 and not waiting):
                raise
            waiting.append(at)
    for at in waiting:
        plan = read(at, plan)
    return plan


def read_part(part: Any, options: ReadOptions, plan: Plan) -> tuple[Lines, Plan]:
    """One file's lines, and the plan with what that file settles."""
    options = planned(options, plan)
    lines = lines_of(read_table(part, options), options)
    learn_form(options, lines)
    assert options.plan is not None
    return lines, options.plan
