"""The lines that a model holds: taking them out, applying new options, and putting them back."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.notices import muted
from cfgraph.base.spelling import option
from cfgraph.data.assembly import assemble
from cfgraph.data.feedback import Feedback
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.in_memory import lines_in_memory
from cfgraph.data.lines import Lines
from cfgraph.data.orders.goal import against_goal, goal_of
from cfgraph.data.orders.loans import are_loans, count_statuses
from cfgraph.data.orders.settling import REASONS
from cfgraph.data.plan import Plan
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.events import kind_of, weights_of
from cfgraph.data.reading.feedback import require_on_scale
from cfgraph.data.reading.parsing import CANCELLED
from cfgraph.data.reading.planning import under_plan


def held_lines(ratings: Ratings) -> Lines:
    skipped = Counter(ratings.reading.get("skipped", {}))
    for reason in REASONS:  # settling counts them again
        del skipped[reason]
    return replace(lines_in_memory(ratings), skipped=skipped)


def reassemble(lines: Lines, like: Ratings) -> Ratings:
    """Without the ids that have lost their rows. The empty rows and columns of a matrix stay.

    The catalogue's unsold items go too. Fitting adds those of the catalogue that then applies.
    """
    ratings = None
    if len(lines):
        with muted():  # a rating that replaces an older one is what an update is for
            ratings = assemble(*_judged(lines, like), like.is_ordered)
    if not ratings:
        raise CfgraphError("That would leave no ratings. Delete the model instead.")
    if like.reading.get("read_as", {}).get("format") == "matrix":
        users, user, _ = ratings.users.union(like.users.take(~like.has_entries))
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


def _judged(lines: Lines, like: Ratings) -> tuple[Lines, Feedback]:
    """What depends on all the lines is judged anew, as a fit would."""
    lends = are_loans(count_statuses(lines), like.plan.options.get("status_column"))
    meaning = like.meaning._replace(lends=lends)
    if lines.events and not meaning.is_explicit:
        meaning = meaning._replace(goal=goal_of(lines), is_graded=False)
        lines = against_goal(lines, meaning.goal)
    return lines, meaning


def with_meaning(ratings: Ratings, options: ReadOptions) -> Ratings:
    """On the scale that the caller now declares. The kind of feedback cannot change."""
    held = ratings.meaning.given_scale
    scale = held
    if options.scale is not None:
        scale = replace(
            scale, low=float(options.scale[0]), high=float(options.scale[1]), declared=True
        )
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
        values = np.array(own.named_rows().rows.value)
        for weight, new in moves.items():
            values[own.value == weight] = new
        return replace(own, value=values).without(values == 0, None)

    return replace(moved(lines), guests=lines.guests and moved(lines.guests))


def _conflict(given: str, fact: str) -> CfgraphError:
    return CfgraphError(
        f"{given} conflicts with the model, which {fact}. Drop it, or fit again with it."
    )
