"""Adding new rows to those that a model holds.

Where purchases have no dates or order numbers, a file that comes again is known by its fingerprint.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags
from cfgraph.base.errors import counted
from cfgraph.base.notices import muted, notice
from cfgraph.base.spelling import option
from cfgraph.data.assembly import (
    assemble,
    lines_in_memory,
    report_dates,
    report_loans,
    report_skipped,
)
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines, joined, order_hashes
from cfgraph.data.orders import overlap
from cfgraph.data.orders.forgotten import without_forgotten
from cfgraph.data.orders.merging import (
    dated_like,
    export_of,
    join_events,
    joined_once,
    split_events,
    with_orders_continued,
    without_copies,
    without_flagged,
    without_known_keys,
)
from cfgraph.data.orders.period import DATE_FACTS
from cfgraph.data.orders.settling import SENT_BACK, against_goal
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.feedback import conform, require_mostly_ratings
from cfgraph.data.reading.inputs import RatingsSource
from cfgraph.data.reading.lists import read_events
from cfgraph.data.reading.planning import planned, under_plan
from cfgraph.data.reading.read import further_parts, require_database, with_ignored_ids
from cfgraph.model.model import Model
from cfgraph.model.recent import Recent
from cfgraph.model.update.held import (
    forget_since,
    held_lines,
    reassemble,
    reread,
    with_meaning,
    without_traces,
)

_TELLING = 5  # rows; a shorter run may equal an earlier file by chance
_DIGITS = 16  # hexadecimal: 64 bits, so two different files do not agree by chance


class Added(NamedTuple):
    """A model's rows with some more."""

    ratings: Ratings
    fresh: Ratings | None  # the rows that it did not hold, if any is a user's
    applied: tuple[str, ...]
    is_changed: bool


def with_more(
    model: Model, source: RatingsSource | None, reading: ReadOptions, recent: Recent | None = None
) -> Added:
    """Each file adds the rows that neither the model nor a file before it has. So does a store."""
    require_database(source, reading)
    recent = recent or Recent()
    old = forget_since(with_meaning(model.ratings, reading), recent.forgotten)
    applied = model.applied
    parts: list[Lines] = []
    plan = planned(with_ignored_ids(reading), old.plan).plan
    if source is not None:
        # Events keep their own weights until all of them have settled the goal.
        parts, plan = further_parts(source, old.with_meaning(goal=1.0), reading)
    assert plan is not None
    before = held_lines(old)
    require_mostly_ratings(parts, plan, [before])
    whole = reread(before, old, plan)
    forgotten = old.forgotten and old.forgotten.with_devices(parts)
    if forgotten is not old.forgotten:
        whole = without_forgotten(whole, forgotten)
    is_changed = whole is not before or old.scale != model.ratings.scale
    is_changed |= bool(recent.forgotten)
    fresh = []
    arrived = _read_recent(recent, replace(old, plan=plan, forgotten=forgotten))
    if arrived is not None and old.is_explicit:  # the later rating wins, however it came
        parts = [replace(arrived, key=None), *parts]
        arrived = None
    whole, events = split_events(whole)
    if arrived is not None and not (applied or is_traceable(whole)):
        applied = (fingerprint_of_all(old),)
    add = _add_ratings if old.is_explicit else _add_purchases
    for part in parts:
        lines = without_forgotten(with_orders_continued(part, whole), forgotten)
        report_skipped(lines)
        is_marked = not (old.is_explicit or (is_traceable(lines) and is_traceable(whole)))
        applied = applied or (fingerprint_of_all(old) if is_marked else "",)
        unseen = _without_earlier_files(lines, applied) if is_marked else lines
        both, new = add(whole, unseen)
        held = len(lines) - len(new)
        if held:
            notice(f"{lines.source}: {counted(len(new), 'new row')}; {held:,} were held already.")
        if both is not whole:
            whole = both
            applied = (*applied, fingerprint(unseen) if is_marked else "")
            fresh.append(without_copies(new, events))
    if arrived is not None:
        arrived = without_copies(without_known_keys(dated_like(arrived, whole), events), whole)
        fresh += [arrived] if export_of(arrived) else []
        events = arrived if events is None else joined([events, arrived])
    # An option is remembered even on a night without new rows.
    if not (fresh or is_changed or plan.options != old.plan.options):
        return Added(old, None, applied, False)
    if events is not None:
        whole = join_events(whole, without_copies(events, whole))
    whole = without_traces(whole, forgotten)
    ratings = reassemble(whole, replace(old, plan=plan, forgotten=forgotten))
    _report_changes(old, ratings, whole)
    return Added(ratings, _of_users(fresh, whole, ratings), applied, True)


def _read_recent(recent: Recent, like: Ratings) -> Lines | None:
    events = recent.of_users(recent.events)
    if not events:
        return None
    lines = under_plan(read_events(events, like), like.plan)
    return conform(lines, like.meaning._replace(goal=1.0)).trimmed()


def _report_changes(old: Ratings, new: Ratings, whole: Lines) -> None:
    before = old.reading.get("read_as", {})
    after = new.reading["read_as"]
    more = {key: after[key] for key in DATE_FACTS if after.get(key, 0) > before.get(key, 0)}
    report_dates("The model", more)
    if new.meaning.lends and not old.meaning.lends and "status_column" not in new.plan.options:
        report_loans(whole)
    sent_back = new.reading["skipped"].get(SENT_BACK, 0)
    sent_back -= old.reading.get("skipped", {}).get(SENT_BACK, 0)
    if sent_back > 0:
        notice(
            f"Skipped {counted(sent_back, 'more row')} {SENT_BACK} "
            f"({option('status_column', 'none')} keeps them)."
        )


def _of_users(fresh: list[Lines], whole: Lines, like: Ratings) -> Ratings | None:
    """The fresh lines, with the dates and accounts that they have among all."""
    if not any(fresh):
        return None
    lines = against_goal(replace(joined(fresh), logins=whole.logins), like.meaning.goal)
    lines = replace(lines, price=None, title=None, receipt=None, key=None)
    with muted():
        return assemble(lines, like.meaning, like.is_ordered, beside=whole) or None


def _without_earlier_files(lines: Lines, applied: tuple[str, ...]) -> Lines:
    is_held = in_earlier_files(lines, applied)
    if "" in applied and len(lines) and not is_held.any():
        notice(
            f"{lines.source} and the model share neither dates nor orders' ids, and the model does "
            "not know all its earlier files. If this one overlaps them, those rows count twice."
        )
    if len(lines) and is_held.all():
        lines = replace(lines, guests=None)
    return lines.without(is_held, None)


def _add_purchases(held: Lines, more: Lines) -> tuple[Lines, Lines]:
    """All the lines, which are `held` if nothing changes; and the new ones, less corrections."""
    if "users" in more.facts and len(more):  # its baskets' numbers go on from the held ones
        more = more.trimmed()
        more = more.counted_after(held.last_number() + 1 - int(more.users.texts[0]))
    earlier, later = overlap.compare([export_of(held), export_of(more)])
    replaced = sum(int(earlier.superseded[k].sum()) for k in overlap.SALES if k in earlier.known)
    if replaced:
        notice(f"{more.source} corrects or cancels {counted(replaced, 'earlier row')}.")
    more = dated_like(more, held)
    is_changed = any(flags.any() for flags in earlier.superseded.values())
    is_changed |= not all(flags.all() for flags in later.superseded.values())
    whole = joined_once([held, more], [earlier, later], None)
    return whole if is_changed else held, without_flagged(more, later.known)


def _add_ratings(held: Lines, more: Lines) -> tuple[Lines, Lines]:
    fresh = dated_like(more, held)
    fresh = fresh.without(_rated_already(fresh, held), None)
    if fresh.declined and held.declined:
        exports = [{"declined": each} for each in (held.declined, fresh.declined)]
        fresh = without_flagged(fresh, overlap.compare(exports)[1].known)
    both = joined([held, fresh])
    return both if fresh or fresh.declined else held, fresh


def _rated_already(more: Lines, held: Lines) -> Flags:
    """The pairs whose last word in the new rows changes nothing, or is older than the held one."""

    def last_words(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.sort_values("time", kind="stable").groupby(["user", "item"]).last()

    def frame(lines: Lines) -> pd.DataFrame:
        columns = {
            "user": more.users.find(lines.users.texts)[lines.user],
            "item": more.items.find(lines.items.texts)[lines.item],
            "value": lines.rows.value,
            "time": 0 if lines.time is None else lines.time,
            "title": "" if more.title is None else lines.detail("title"),
        }
        return pd.DataFrame(columns).query("user >= 0 and item >= 0")

    new = frame(more)
    both = last_words(new).join(last_words(frame(held)).add_suffix("_held"), how="inner")
    is_same = (both["time"] == both["time_held"]) & (both["value"] == both["value_held"])
    is_same &= (both["title"] == both["title_held"]) | (both["title"] == "")
    stale = both.index[is_same | (both["time"] < both["time_held"])]
    return pd.MultiIndex.from_frame(new[["user", "item"]]).isin(stale)


def is_traceable(lines: Lines) -> bool:
    """Without a date or an order's number, a purchase cannot be told from its repeat."""
    if "users" in lines.facts:  # its baskets are only counted
        return False
    return lines.time is not None or bool(order_hashes(lines).all())


def fingerprint(lines: Lines) -> str:
    return f"{int(_row_hashes(lines).sum()):0{_DIGITS}x}"


def fingerprint_of_all(ratings: Ratings) -> str:
    return "" if ratings.is_explicit else fingerprint(lines_in_memory(ratings))


def in_earlier_files(more: Lines, applied: Collection[str]) -> Flags:
    """The runs of rows at either end that are an earlier file."""
    known = np.array([int(each, 16) for each in applied if len(each) == _DIGITS], np.uint64)
    hashes = _row_hashes(more)
    is_held = np.zeros(len(more), bool)
    for step in (1, -1):
        while len(left := np.flatnonzero(~is_held)[::step]):
            ends = np.flatnonzero(np.isin(hashes[left].cumsum(), known)) + 1
            if not len(ends) or ends[-1] < min(_TELLING, len(more)):
                break
            is_held[left[: ends[-1]]] = True
    return is_held


def _row_hashes(lines: Lines) -> Array:
    """Their sum depends on neither the order of the rows nor how a quantity is split over them."""

    def of(ids: Vocabulary, key: str) -> Array:
        return pd.util.hash_array(ids.texts, hash_key=key * 4, categorize=False)

    rows = lines.rows
    pairs = of(lines.users, "user")[rows.user] ^ of(lines.items, "item")[rows.item]
    return pd.util.hash_array(pairs) * np.round(rows.value * 1000).astype(np.uint64)
