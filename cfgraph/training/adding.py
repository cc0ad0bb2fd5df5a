"""Changing the rows that a model holds: adding new ones, and taking users or items out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.errors import CfgraphError, counted, listed
from cfgraph.base.notices import muted, notice
from cfgraph.data.ratings import Ratings
from cfgraph.io.feedback import assemble, report_skipped
from cfgraph.io.fingerprints import fingerprint
from cfgraph.io.ignored import without_items
from cfgraph.io.in_memory import lines_in_memory
from cfgraph.io.inputs import RatingsSource
from cfgraph.io.lines import Lines, joined
from cfgraph.io.options import ReadOptions
from cfgraph.io.read import more_lines, parts_of, remembering
from cfgraph.io.returns import net_of_returns
from cfgraph.model import Model
from cfgraph.training.overlap import needs_fingerprint, unheld, withdrawn_from


class Added(NamedTuple):
    """A model's rows with some more."""

    ratings: Ratings
    fresh: Ratings | None  # the users' rows that it did not hold
    applied: tuple[str, ...]
    is_changed: bool


def with_more(model: Model, source: RatingsSource | None, reading: ReadOptions) -> Added:
    """Each file adds the rows that neither the model nor a file before it has."""
    ratings, applied, fresh = model.ratings, model.applied, []
    for part in [] if source is None else parts_of(source):
        report_skipped(lines := more_lines(part, ratings, reading))
        is_marked, before = needs_fingerprint(lines, ratings), _state(ratings)
        applied = applied or (fingerprint(lines_in_memory(ratings)) if is_marked else "",)
        if is_marked and "" in applied:
            notice(
                f"{lines.source} has neither dates nor orders' ids, and the model does not know "
                "all its earlier files. If this one overlaps them, those rows count twice."
            )
        ratings = _less_withdrawn(ratings, lines)
        new = unheld(lines, ratings, applied)
        if is_marked and _was_applied_by_version_1(lines, ratings, applied):
            new = lines.only(np.zeros(len(lines), bool))
        combined = _combined(ratings, new) if len(new) or new.guests or new.returns else ratings
        if combined is ratings if ratings.is_explicit else _state(combined) == before:
            notice(f"{lines.source}: the model holds all {counted(len(lines), 'row')} already.")
            continue
        if held := len(lines) - len(new):
            notice(f"{lines.source}: {counted(len(new), 'new row')}; {held:,} were held already.")
        ratings, applied = combined, (*applied, fingerprint(new) if is_marked else "")
        fresh.append(
            replace(_dated_like(new, lines_in_memory(ratings)), guests=None, withdrawn=None)
        )
    with muted():
        rows = net_of_returns(joined(fresh)).trimmed() if fresh else None
        return Added(
            ratings, assemble(rows, ratings.meaning) if rows else None, applied, bool(fresh)
        )


def _less_withdrawn(ratings: Ratings, more: Lines) -> Ratings:
    held = replace(lines_in_memory(ratings), skipped=Counter(ratings.reading.get("skipped", {})))
    if not (gone := withdrawn_from(held, more)).any():
        return ratings
    notice(
        f"{more.source}: removed {counted(int(gone.sum()), 'earlier row')} of orders that are now "
        "cancelled or refunded."
    )
    return _assembled(held.without(gone, None), ratings)


def _was_applied_by_version_1(lines: Lines, like: Ratings, applied: Sequence[str]) -> bool:
    with muted():
        has_any = any(len(each) > 16 for each in applied)
        return has_any and assemble(lines, like.meaning).fingerprint() in applied


def _state(ratings: Ratings) -> tuple[Any, ...]:
    """It stays the same when purchases come again together with the returns that cancel them."""
    guests, returns = ratings.guests, ratings.returns
    sent_back = returns and (
        len(set(zip(*returns.rows[:2], strict=True))),
        round(float(returns.rows.value.sum()), 6),
    )
    return (
        len(ratings.rows().user),
        float(ratings.matrix.data.sum()),
        guests and len(guests.item),
        sent_back,
    )


def _combined(ratings: Ratings, more: Lines) -> Ratings:
    held = replace(lines_in_memory(ratings), skipped=Counter(ratings.reading.get("skipped", {})))
    return _assembled(net_of_returns(joined([held, _dated_like(more, held)])), ratings)


def _assembled(lines: Lines, like: Ratings) -> Ratings:
    with muted():  # a rating that replaces an older one is what an update is for
        ratings = assemble(lines, like.meaning)
    return replace(ratings, table=like.table, reading=like.reading | ratings.reading)


def _dated_like(more: Lines, old: Lines) -> Lines:
    if (old.time is None) == (more.time is None):
        return more
    if old.time is not None:
        notice("The new rows have no dates, so they count as of the model's latest date.")

    def dated(lines: Lines) -> Lines:
        return replace(
            lines, time=None if old.time is None else np.full(len(lines), old.time.max())
        )

    guests, returns = (dated(each) if each else None for each in (more.guests, more.returns))
    return replace(dated(more), guests=guests, returns=returns)


def without(ratings: Ratings, forget: Sequence[Any], reading: ReadOptions) -> Ratings:
    """Without the forgotten users and the ignored items, and the ids that only they brought.

    The catalogue's unsold items go too. Fitting adds those of the catalogue that then applies.
    """
    whole, ignored = lines_in_memory(ratings), reading.ignore_items or ()
    lines, rows = without_items(whole, ignored), whole.users.find(forget)
    if returns := lines.returns:
        theirs = returns.users.find(forget)
        lines = replace(
            lines, returns=returns.only(~np.isin(returns.user, theirs)).trimmed() or None
        )
    is_known = (rows >= 0) | (theirs >= 0 if returns else False)
    if not is_known.all():
        unknown = [user for user, flag in zip(forget, is_known, strict=True) if not flag]
        raise CfgraphError(f"The model has no user {listed(unknown)}. Nothing was changed.")
    lines = lines.without(np.isin(lines.user, rows), None)
    if not len(lines):
        raise CfgraphError("That would leave no ratings. Delete the model instead.")
    # The empty rows and columns of a matrix stay.
    suspects = (
        whole.item
        if ratings.table is None and ratings.returns is None and ratings.guests is None
        else np.arange(len(whole.items))
    )
    items = np.setdiff1d(np.arange(len(whole.items)), np.setdiff1d(suspects, lines.item))
    emptied = (
        whole.user
        if ratings.returns is None and ratings.events is None
        else np.arange(len(whole.users))
    )
    users = np.setdiff1d(
        np.arange(len(whole.users)), np.append(rows, np.setdiff1d(emptied, lines.user))
    )
    kept = {
        *whole.items.texts[items],
        *(lines.guests.trimmed().items.texts if lines.guests else ()),
    }
    gone = set(whole.items.texts) - kept - set(ratings.table.items.texts if ratings.table else ())
    lines = replace(
        lines,
        users=whole.users.take(users),
        user=np.searchsorted(users, lines.user).astype(np.int32),
        items=whole.items.take(items),
        item=np.searchsorted(items, lines.item).astype(np.int32),
        titles={item: title for item, title in lines.titles.items() if item not in gone},
        skipped=lines.skipped + Counter(ratings.reading.get("skipped", {})),
    )
    table = ratings.table and ratings.table.without(ignored)
    return remembering(replace(_assembled(lines, ratings), table=table), reading)
