"""The lines that a model holds: reading them under new options, and forgetting their users."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import muted
from cfgraph.base.spelling import option
from cfgraph.data.assembly import assemble, lines_in_memory
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ids import id_text
from cfgraph.data.lines import Lines
from cfgraph.data.orders.forgotten import Forgotten
from cfgraph.data.orders.settling import REASONS, against_goal, are_loans, count_statuses, goal_of
from cfgraph.data.plan import Plan
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.events import kind_of, weights_of
from cfgraph.data.reading.feedback import require_on_scale
from cfgraph.data.reading.parsing import CANCELLED
from cfgraph.data.reading.planning import under_plan
from cfgraph.data.times import UNDATED


def held_lines(ratings: Ratings) -> Lines:
    skipped = Counter(ratings.reading.get("skipped", {}))
    for reason in REASONS:  # settling counts them again
        del skipped[reason]
    return replace(lines_in_memory(ratings), skipped=skipped)


def reassemble(lines: Lines, like: Ratings, gone: Sequence[str] = ()) -> Ratings:
    """Without the ids that have lost their rows. The empty rows and columns of a matrix stay.

    Those of the users who are `gone` do not. The catalogue's unsold items go too. Fitting adds
    those of the catalogue that then applies.
    """
    # What depends on all the lines is judged anew, as a fit would.
    lends = are_loans(count_statuses(lines), like.plan.options.get("status_column"))
    meaning = like.meaning._replace(lends=lends)
    if lines.events and not meaning.is_explicit:
        meaning = meaning._replace(goal=goal_of(lines), is_graded=False)
        lines = against_goal(lines, meaning.goal)
    with muted():  # a rating that replaces an older one is what an update is for
        ratings = assemble(lines, meaning, like.is_ordered) if lines else None
    if not ratings:
        raise CfgraphError("That would leave no ratings. Delete the model instead.")
    if like.reading.get("read_as", {}).get("format") == "matrix":
        idle = np.setdiff1d(np.flatnonzero(~like.has_entries), like.users.find(gone))
        users, user, _ = ratings.users.union(like.users.take(idle))
        is_empty = np.bincount(like.matrix.indices, minlength=len(like.items)) == 0
        items, item, _ = ratings.items.union(like.items.take(is_empty & (like.table is None)))
        ratings = ratings.renumbered(users, user, items, item)
    ignored = like.ignored_items
    return replace(
        ratings,
        plan=like.plan,
        table=like.table and like.table.without(ignored),
        given_titles={item: own for item, own in like.given_titles.items() if item not in ignored},
        forgotten=like.forgotten,
    )


def with_meaning(ratings: Ratings, options: ReadOptions) -> Ratings:
    """On the scale that the caller now declares. The kind of feedback cannot change."""
    held = ratings.meaning.given_scale
    scale = held
    if options.scale is not None:
        low, high = map(float, options.scale)
        scale = replace(scale, low=low, high=high, declared=True)
    if options.like_threshold not in (None, held.like_threshold):
        scale = replace(scale, threshold=options.like_threshold)
    is_same = (scale.low, scale.high, scale.threshold) == (held.low, held.high, held.threshold)
    if options.feedback not in ("auto", ratings.feedback):
        raise _conflict(option("feedback", options.feedback), f"holds {ratings.feedback}")
    if ratings.feedback != "ratings":
        if not is_same:
            name = "scale" if options.scale is not None else "like_threshold"
            raise _conflict(option(name), f"holds {ratings.feedback}, and no ratings")
        return ratings
    if scale != held:
        require_on_scale(lines_in_memory(ratings), scale)
    return ratings.with_meaning(scale=scale)


def reread(lines: Lines, old: Ratings, plan: Plan) -> Lines:
    """The held lines as a fit with the new plan would have read them. The same, if no different."""
    if lines.withdrawn and plan.has_no("status_column"):
        lines = _without_statuses(lines)
    if plan.options.get("event_weight") != old.plan.options.get("event_weight"):
        lines = _reweight(lines, old, plan)
    if plan.has_no("price_column") or plan.has_no("amount_column"):
        lines = _without_detail(lines, "price")
    if plan.has_no("title_column"):
        lines = _without_detail(lines, "title")
    changed = under_plan(lines, plan)
    sizes = [(len(own), [len(side) for side in own.sides().values()]) for own in (lines, changed)]
    return lines if sizes[0] == sizes[1] else changed


def _without_detail(lines: Lines, name: str) -> Lines:
    if all(getattr(own, name) is None for own in (lines, *lines.sides().values())):
        return lines
    blank: dict[str, Any] = {name: None}
    return replace(lines, **blank).with_sides(lambda side: replace(side, **blank))


def _without_statuses(lines: Lines) -> Lines:
    """The orders that were taken for cancelled count after all."""
    assert lines.withdrawn is not None
    values = np.asarray(lines.withdrawn.value)
    withdrawn = replace(lines.withdrawn, value=np.where(values > 0, values, 1.0))
    returns = lines.returns and lines.returns.only(np.asarray(lines.returns.value) > 0).trimmed()
    skipped = Counter(lines.skipped)
    del skipped[CANCELLED]
    lines = replace(lines, withdrawn=None, returns=returns or None, skipped=skipped)
    lines = lines.followed_by(withdrawn)
    return lines.with_guests_apart(lines.is_of([""])).trimmed()


def _reweight(lines: Lines, old: Ratings, plan: Plan) -> Lines:
    """A held line keeps only its weight, so events that shared one must still share one."""
    kinds = old.plan.guesses.get("events") or {name: kind_of(name) for name in lines.events}
    with muted():
        before = weights_of(kinds, old.plan.options.get("event_weight", {}), "")
        after = weights_of(kinds, plan.options["event_weight"], "")
    moves: dict[float, float] = {}
    for name, weight in before.items():
        is_shared = moves.setdefault(weight, after[name]) != after[name]
        is_baked = weight != after[name] and weight >= 1
        if weight and (is_shared or is_baked):
            raise _conflict(
                option("event_weight"), f"holds {quoted(name)} with the weight {weight:g}"
            )

    def moved(own: Lines) -> Lines:
        values = np.array(own.rows.value)
        for weight, new in moves.items():
            values[own.value == weight] = new
        return replace(own, value=values).without(values == 0, None)

    return replace(moved(lines), guests=lines.guests and moved(lines.guests))


def _conflict(given: str, fact: str) -> CfgraphError:
    return CfgraphError(
        f"{given} conflicts with the model, which {fact}. Drop it, or fit again with it."
    )


def forget_users(ratings: Ratings, forget: Sequence[Any]) -> Ratings:
    """Without these users, and the items, titles and prices that only they brought."""
    if not forget:
        return ratings
    users = list(map(id_text, forget))
    is_known = _is_among(held_lines(ratings), users) | (ratings.users.find(users) >= 0)
    if ratings.forgotten is not None:
        is_known |= ratings.forgotten.has(users)
    # The empty id stands for all guests.
    unknown = [user for user, flag in zip(users, is_known, strict=True) if not (flag and user)]
    if unknown:
        raise CfgraphError(f"The model has no user {listed(unknown)}. Nothing was changed.")
    return forget_since(ratings, dict.fromkeys(users, time.time_ns()))


def forget_since(ratings: Ratings, moments: Mapping[str, int]) -> Ratings:
    """All that is held of each user goes, and their rows stay out up to their moment."""
    if not moments:
        return ratings
    whole = held_lines(ratings)
    if whole.logins:  # what they did before they logged in is theirs too
        logins = whole.logins.only(whole.logins.is_of(moments))
        pairs = zip(logins.items.texts[logins.item], logins.users.texts[logins.user], strict=True)
        moments = {device: moments[account] for device, account in pairs} | dict(moments)
    users = list(moments)
    kept = reassemble(whole.without_anywhere(lambda own: own.is_of(users), None), ratings, users)
    return replace(kept, forgotten=_with_record_of(moments, whole, kept))


def without_traces(lines: Lines, forgotten: Forgotten | None) -> Lines:
    """A late return does not bring a forgotten user back. A new purchase does."""
    if forgotten is None:
        return lines
    present = lines.trimmed().users

    def of_the_others(side: Lines) -> Lines:
        is_gone = forgotten.has(side.users.texts) & (present.find(side.users.texts) < 0)
        return side.only(~is_gone[side.user])

    return lines.with_sides(of_the_others)


def _is_among(held: Lines, users: list[str]) -> np.ndarray:
    return np.any([own.users.find(users) >= 0 for own in (held, *held.sides().values())], axis=0)


def _with_record_of(moments: Mapping[str, int], held: Lines, kept: Ratings) -> Forgotten:
    users = list(moments)
    record = kept.forgotten or Forgotten.nobody(kept.items)
    # A list of users to forget may be sent every night.
    is_due = ~record.has(users) | _is_among(held, users)
    due = np.array(users, object)[is_due].tolist()
    until = [UNDATED if held.time is None else moments[user] for user in due]
    withdrawn = held.withdrawn and held.withdrawn.only(held.withdrawn.is_of(due))
    return record.with_users(due, until, replace(held.only(held.is_of(due)), withdrawn=withdrawn))
