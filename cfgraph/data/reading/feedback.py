"""What the numbers mean: ratings on a scale, likes, or interactions."""

from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError, counted, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.assembly import assemble, nothing_read
from cfgraph.data.feedback import NOMINAL, Feedback
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.lines import Lines
from cfgraph.data.orders.merging import not_positive, with_returns_apart
from cfgraph.data.orders.settling import against_goal, are_loans, count_statuses, goal_of
from cfgraph.data.plan import RATING_EVENTS, Plan
from cfgraph.data.ratings import Ratings
from cfgraph.data.scale import Scale, looks_like_counts, stray_rating

_SIGNS = Scale(-1.0, 1.0, declared=True, binary=True)
_MANY_ZEROS = 0.05  # of a file's ratings


def interpret(lines: Lines, options: ReadOptions, keep_ids: bool = False) -> Ratings:
    """`keep_ids` keeps users and items without entries, as a matrix has them."""
    meaning = Feedback(_kind(lines, options), NOMINAL)
    if not meaning.is_explicit:
        meaning = meaning._replace(goal=1.0 if lines.is_graded else goal_of(lines))
        lines = as_interactions(lines, options.feedback == "interactions", meaning.goal)
    elif len(lines):
        lines, meaning = _on_a_scale(_as_ratings(lines), meaning.kind, options)
    if not len(lines):
        raise nothing_read(lines.source, lines.skipped)
    meaning = meaning._replace(lends=are_loans(count_statuses(lines), options.status_column))
    is_ordered = options.ordered and not meaning.is_explicit
    ratings = assemble(lines, meaning, is_ordered, keep_ids=keep_ids)
    if not len(ratings):
        raise nothing_read(lines.source, ratings.reading["skipped"])
    return ratings


def _as_ratings(lines: Lines) -> Lines:
    """Ratings have no guests, returns or cancellations."""
    return replace(
        lines, guests=None, returns=None, withdrawn=None, refunds=None, price=None, status=None
    )


def as_interactions(lines: Lines, on_request: bool = True, goal: float = 1.0) -> Lines:
    """`goal` is the weight from which an event means that the user has the item."""
    if lines.value is None:
        return lines
    if not lines.is_graded:
        lines = against_goal(lines, goal)
    values = np.asarray(lines.value)
    if lines.facts.get("format") == "matrix":  # as implicit reads a negative confidence
        lines = lines.with_aside("declined", replace(lines, value=None).only(values < 0))
        lines = lines.without(values < 0, "with a negative weight, which is a dislike")
    lines = with_returns_apart(lines)
    what = "quantity" if lines.is_quantity or not on_request else "value"
    reason = not_positive(what)
    if lines.guests and lines.guests.value is not None:
        lines = lines.without_guests(~(lines.guests.value > 0), reason)
    return lines.without(np.asarray(lines.value) <= 0, reason)


def conform(lines: Lines, to: Feedback) -> Lines:
    """More rows for existing ratings: read as the same feedback, on the same scale."""
    if not to.is_explicit:
        return as_interactions(lines, goal=to.goal)
    lines = _as_ratings(lines)
    if lines.value is None or lines.is_quantity:
        return replace(lines, value=None, is_quantity=False)
    if to.stars is not None:
        require_on_scale(lines, to.stars)
        return _as_likes(lines, to.stars)
    if to.scale.binary and _is_binary(lines.value):
        return replace(lines, value=np.where(lines.value > 0, to.scale.high, to.scale.low))
    require_on_scale(lines, to.scale)
    return lines


def conform_file(lines: Lines, to: Feedback) -> Lines:
    """As `conform`, for a further file, which must hold such feedback."""
    scale = to.given_scale
    # On a scale that had none, several zeros at once mean "not rated".
    has_zeros = np.count_nonzero(lines.value == 0) >= max(2, _MANY_ZEROS * len(lines))
    if has_zeros and not scale.declared and scale.low > 0:
        raise _stray(lines, 0.0)
    lines = replace(conform(lines, to).trimmed(), is_quantity=not to.is_explicit)
    has_nothing = not (len(lines) or lines.events or lines.sides())
    is_unreadable = has_nothing and "without an item" in lines.skipped
    if is_unreadable or (to.is_explicit and len(lines) and lines.value is None):
        raise CfgraphError(f"There are no {to.kind} in {lines.source}. Check its columns.")
    return lines


def _as_likes(lines: Lines, stars: Scale) -> Lines:
    return replace(lines, value=np.where(stars.likes(np.asarray(lines.value)), 1.0, -1.0))


def require_on_scale(lines: Lines, scale: Scale) -> None:
    assert lines.value is not None
    if not (scale.declared or scale.binary) and (far := scale.far_outside(lines.value)).any():
        raise _stray(lines, lines.value[np.argmax(far)])
    bad = scale.outside(lines.value) & scale.declared
    if scale.binary:
        bad = (lines.value != scale.low) & (lines.value != scale.high)
    if bad.any():
        row = int(np.argmax(bad))
        remedy = f"Correct it, widen {option('scale')}, or skip it with {option('missing')}."
        if scale.binary:
            remedy = f"Likes have two values; fit with {option('feedback', 'ratings')} for more."
        raise CfgraphError(
            f"{lines.where(row)}: the rating {quoted(f'{lines.value[row]:g}')} is outside the "
            f"scale {scale}, which the bounds depend on. {remedy}"
        )


def _is_binary(values: Floats) -> bool:
    lowest = values.min(initial=1)
    return lowest in (-1, 0, 1) and bool(((values == 1) | (values == lowest)).all())


def _kind(lines: Lines, options: ReadOptions) -> str:
    unrated = lines.value is None or lines.is_quantity
    wants_ratings = options.scale is not None or options.like_threshold is not None
    if unrated and len(lines) and (options.feedback in ("ratings", "likes") or wants_ratings):
        raise CfgraphError(
            f"{lines.source} has no rating column, so it holds interactions, which have no scale "
            f"or likes. Name the column with {option('rating_column')}, or drop the rating options."
        )
    if options.feedback != "auto":
        return options.feedback
    if lines.value is None or unrated:
        return "interactions"
    if wants_ratings or not _is_binary(lines.value):
        return "ratings"
    return "interactions" if lines.value.min(initial=1) == 1 else "likes"


def _on_a_scale(lines: Lines, kind: str, options: ReadOptions) -> tuple[Lines, Feedback]:
    """Ratings or likes, and what their values mean."""
    values = lines.rows.value
    low, high = options.scale or (values.min(), values.max())
    scale = Scale(float(low), float(high), options.scale is not None, options.like_threshold)
    is_binary = _is_binary(values)
    if scale.declared:
        require_on_scale(lines, scale)
    elif not is_binary:
        if (stray := stray_rating(values)) is not None:
            raise _stray(lines, stray)
        if looks_like_counts(values[:: len(lines) // 100_000 + 1]):
            notice(
                f"{lines.source}: the ratings run up to {high:g} and look like counts. "
                f"If they are, pass {option('feedback', 'interactions')}."
            )
    if scale.threshold is not None and not scale.low <= scale.threshold <= scale.high:
        raise CfgraphError(
            f"{option('like_threshold')} {scale.threshold:g} is outside the scale {scale}. "
            f"Choose a rating on it, or declare the scale with {option('scale')}."
        )
    if kind == "ratings":
        return lines, Feedback(kind, scale)
    if is_binary and scale.threshold is None:
        return lines, Feedback(kind, replace(_SIGNS, low=-1.0 if values.min() < 0 else 0.0))
    return _as_likes(lines, scale), Feedback(kind, _SIGNS, stars=scale)


def require_mostly_ratings(parts: list[Lines], plan: Plan, held: list[Lines]) -> None:
    """A log was taken for ratings as most of its first events were. Those may not stay the most."""
    column = plan.guesses.get(RATING_EVENTS)
    if column is None or "rating_column" in plan.options:
        return

    def surplus(lines: Lines) -> int:
        return lines.skipped["without a rating"] - len(lines)

    unrated = [part for part in parts if surplus(part) > 0]
    if unrated and sum(map(surplus, [*held, *parts])) > 0:
        raise CfgraphError(
            f"The first events were mostly ratings, but with {unrated[0].source} most are not, and "
            f"a model of ratings would lose them. Fit on all the files with "
            f"{option('feedback', 'interactions')}, or keep only the ratings with "
            f"{option('rating_column', column)}."
        )


def _stray(lines: Lines, value: float) -> CfgraphError:
    rows = np.flatnonzero(lines.value == value)
    others = f" (and {counted(len(rows) - 1, 'more row')})" if len(rows) > 1 else ""
    return CfgraphError(
        f"{lines.where(int(rows[0]))}{others}: the rating {value:g} stands apart from the others, "
        f"and would set the scale. Correct it, or pass {option('missing', f'{value:g}')} to skip "
        f"it as 'not rated'. If it is a real rating, fit with {option('scale')}."
    )
