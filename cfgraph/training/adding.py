"""Adding new rows to those that a model holds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags
from cfgraph.base.errors import counted
from cfgraph.base.notices import muted, notice
from cfgraph.data import overlap
from cfgraph.data.assembly import assemble, report_skipped
from cfgraph.data.lines import Lines, joined
from cfgraph.data.prices import usual_prices
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.settling import (
    export_of,
    joined_once,
    net_of_returns,
    periods,
    unsettled,
    usual_time,
    visits_in,
    within,
    without_flagged,
)
from cfgraph.data.times import show_moment
from cfgraph.io.inputs import RatingsSource
from cfgraph.io.options import ReadOptions
from cfgraph.io.read import more_lines, parts_of
from cfgraph.model import Model
from cfgraph.training.fingerprints import (
    fingerprint,
    fingerprint_of_all,
    in_earlier_files,
    is_traceable,
)
from cfgraph.training.forgetting import held_lines, reassembled, without_traces


class Added(NamedTuple):
    """A model's rows with some more."""

    ratings: Ratings
    fresh: Ratings | None  # the rows that it did not hold, if any is a user's
    applied: tuple[str, ...]
    is_changed: bool


class _Step(NamedTuple):
    """What one file does."""

    whole: Lines
    fresh: Lines  # its lines that are new, and not only corrected
    is_changed: bool


def with_more(model: Model, source: RatingsSource | None, reading: ReadOptions) -> Added:
    """Each file adds the rows that neither the model nor a file before it has."""
    old = model.ratings
    applied = model.applied
    whole = unsettled(held_lines(old))
    fresh = []
    for part in [] if source is None else parts_of(source):
        lines = more_lines(part, old, reading)
        report_skipped(lines)
        is_marked = not (old.is_explicit or (is_traceable(lines) and is_traceable(whole)))
        applied = applied or (fingerprint_of_all(old) if is_marked else "",)
        unseen = _without_earlier_files(lines, applied) if is_marked else lines
        step = (
            _rated(whole, unseen) if old.is_explicit else _bought(whole, _counted_on(unseen, whole))
        )
        if held := len(lines) - len(step.fresh):
            new = counted(len(step.fresh), "new row")
            notice(f"{lines.source}: {new}; {held:,} were held already.")
        if step.is_changed:
            whole = step.whole
            applied = (*applied, fingerprint(unseen) if is_marked else "")
            fresh.append(step.fresh)
    return _settled(old, whole, joined(fresh) if fresh else None, applied)


def _settled(old: Ratings, whole: Lines, fresh: Lines | None, applied: tuple[str, ...]) -> Added:
    """All dates are judged again: new rows may expose an old one, or bear it out."""
    # A file that lies wholly after a gap shows that the gap is real.
    vouched = (fresh and usual_time(fresh)) or old.reading.get("vouched_time")
    sales, returns = periods(visits_in(whole), vouched)
    kept = within(whole, sales, returns)
    misdated = len(kept.misdated or ())
    was_misdated = 0 if old.misdated is None else len(old.misdated.rows.user)
    has_same_returns = len(kept.returns or ()) == len(whole.returns or ())
    if fresh is None and misdated == was_misdated and has_same_returns:
        return Added(old, None, applied, False)
    if kept.misdated and misdated > was_misdated:
        latest = show_moment(int(np.max(np.asarray(kept.misdated.time))))
        notice(
            f"Set aside {counted(misdated, 'row')} with a date far from all the others, such as "
            f"{latest}. Such rows count again if later ones show that the date was real."
        )
    ratings = reassembled(without_traces(net_of_returns(kept), old.forgotten), old)
    if vouched is not None and sales != periods(visits_in(whole))[0]:
        ratings = replace(ratings, reading=ratings.reading | {"vouched_time": vouched})
    if fresh is None:
        return Added(ratings, None, applied, True)
    # Every held line carries its item's usual price, and they would outvote a new one for ever.
    ratings = replace(ratings, prices=ratings.prices | usual_prices(fresh))
    fresh = net_of_returns(within(fresh, sales, returns)).trimmed()
    with muted():
        rows = assemble(fresh, old.meaning, old.is_ordered) if fresh else None
    return Added(ratings, rows, applied, True)


def _without_earlier_files(lines: Lines, applied: tuple[str, ...]) -> Lines:
    is_held = in_earlier_files(lines, applied)
    if "" in applied and len(lines) and not is_held.any():
        notice(
            f"{lines.source} has neither dates nor orders' ids, and the model does not know "
            "all its earlier files. If this one overlaps them, those rows count twice."
        )
    if len(lines) and is_held.all():
        lines = replace(lines, guests=None)
    return lines.without(is_held, None)


def _counted_on(more: Lines, held: Lines) -> Lines:
    if "users" not in more.facts or not len(more):
        return more
    first = int(more.trimmed().users.texts[0])
    return more.trimmed().counted_after(held.last_number() + 1 - first)


def _bought(held: Lines, more: Lines) -> _Step:
    earlier, later = overlap.compare([export_of(held), export_of(more)])
    if replaced := sum(
        int(earlier.superseded[k].sum()) for k in overlap.SALES if k in earlier.known
    ):
        notice(f"{more.source} corrects or cancels {counted(replaced, 'earlier row')}.")
    more = _dated_like(more, held)
    is_changed = any(flags.any() for flags in earlier.superseded.values())
    is_changed |= not all(flags.all() for flags in later.superseded.values())
    whole = joined_once([held, more], [earlier, later], None)
    return _Step(whole, without_flagged(more, later.known), is_changed)


def _rated(held: Lines, more: Lines) -> _Step:
    fresh = _dated_like(more, held)
    fresh = fresh.without(_rated_already(fresh, held), None)
    if fresh.declined and held.declined:
        exports = [{"declined": each.named_rows()} for each in (held.declined, fresh.declined)]
        fresh = without_flagged(fresh, overlap.compare(exports)[1].known)
    return _Step(joined([held, fresh]), fresh, bool(fresh or fresh.declined))


def _rated_already(more: Lines, held: Lines) -> Flags:
    """The pairs whose last word in the new rows changes nothing, or is older than the held one."""

    def last_words(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.sort_values("time", kind="stable").groupby(["user", "item"]).last()

    def frame(rows: Rows) -> pd.DataFrame:
        return pd.DataFrame(rows._asdict() | {"time": 0 if rows.time is None else rows.time})

    new = frame(more.named_rows().rows)
    earlier = frame(held.named_rows().over(more.users, more.items))
    both = last_words(new).join(last_words(earlier).add_suffix("_held"), how="inner")
    is_same = (both["time"] == both["time_held"]) & (both["value"] == both["value_held"])
    stale = both.index[is_same | (both["time"] < both["time_held"])]
    return pd.MultiIndex.from_frame(new[["user", "item"]]).isin(stale)


def _dated_like(more: Lines, held: Lines) -> Lines:
    latest = None if held.time is None else held.time.max()
    if latest is not None and more.time is None and len(more):
        notice("The new rows have no dates, so they count as of the model's latest date.")

    def dated(lines: Lines) -> Lines:
        if latest is None:
            return replace(lines, time=None)
        return lines if lines.time is not None else replace(lines, time=np.full(len(lines), latest))

    return dated(more).with_sides(dated)
