"""Telling new rows from those that a model holds already, since exports overlap."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import ID_BITS
from cfgraph.io.fingerprints import row_hashes
from cfgraph.io.in_memory import lines_in_memory
from cfgraph.io.lines import Lines

_TELLING = 5  # rows; a shorter run may equal an earlier file by chance


def unheld(more: Lines, old: Ratings, applied: Collection[str]) -> Lines:
    """`applied` holds the fingerprints of the earlier files."""
    held = lines_in_memory(old)
    if old.is_explicit:
        return more.without(_rated_already(more, held), None)
    if _has_identity(more) and (_has_identity(held) or not len(held)):
        fresh = more.without(_among(more, held, not old.is_graded), None)
    else:
        fresh = more.without(_in_earlier_files(more, applied), None)
    for name in ("guests", "returns"):
        own, earlier = getattr(more, name), getattr(held, name)
        if own and earlier and (_has_identity(own) or len(fresh) < len(more)):
            by_value = _has_identity(own) and not old.is_graded
            left: Any = own.without(_among(own, earlier, by_value), None) or None
            fresh = replace(fresh, **{name: left})
    return fresh


def withdrawn_from(held: Lines, more: Lines) -> Flags:
    """The held rows whose orders the new export shows as cancelled or refunded."""
    if not (more.withdrawn and _has_identity(more.withdrawn) and _has_identity(held)):
        return np.zeros(len(held), bool)
    return _among(held, more.withdrawn, by_value=False)


def needs_fingerprint(lines: Lines, like: Ratings) -> bool:
    return not like.is_explicit and not (
        _has_identity(lines) and _has_identity(lines_in_memory(like))
    )


def _has_ids(lines: Lines) -> bool:
    return lines.order is not None and bool((lines.order % 2**ID_BITS).all())


def _has_identity(lines: Lines) -> bool:
    """Without a date or an order's id, a purchase cannot be told from its repeat."""
    return lines.time is not None or _has_ids(lines)


def _frames(more: Lines, held: Lines) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both in the numbering of the held rows. Only those of the same users matter."""
    user = held.users.find(more.users.texts)[more.user]
    item = held.items.find(more.items.texts)[more.item]
    held = held.only(np.isin(held.user, user))
    frames = (
        pd.DataFrame({"user": user, "item": item}),
        pd.DataFrame({"user": held.user, "item": held.item}),
    )
    for frame, lines in zip(frames, (more, held), strict=True):
        frame["value"] = 1.0 if lines.value is None else lines.value
        if more.time is not None and held.time is not None:
            frame["time"] = lines.time
        if _has_ids(more) and _has_ids(held):
            frame["order"] = np.asarray(lines.order) % 2**ID_BITS
    return frames


def _among(more: Lines, held: Lines, by_value: bool) -> Flags:
    """A row that is there twice, and held once, is new once."""
    new, old = (
        pd.MultiIndex.from_frame(each.assign(repeat=each.groupby(list(each)).cumcount()))
        for each in (
            frame if by_value else frame.drop(columns="value") for frame in _frames(more, held)
        )
    )
    return np.asarray(new.isin(old))


def _rated_already(more: Lines, held: Lines) -> Flags:
    """The pairs whose last word in the new rows changes nothing, or is older than the held one."""
    new, old = (frame.drop(columns="order", errors="ignore") for frame in _frames(more, held))
    both = new.merge(old, "left", ["user", "item"], suffixes=("", "_held"))
    is_held = both["value"] == both["value_held"]
    if "time" in new:
        # Through their places, since a merge turns whole numbers into floats.
        at = (
            new.merge(old.reset_index(), "left", ["user", "item"])["index"].fillna(-1).to_numpy(int)
        )
        then = np.append(old["time"].to_numpy(), np.iinfo(np.int64).min)[at]
        is_held = (new["time"] < then) | (is_held & (new["time"] == then))
        is_held = is_held.iloc[np.argsort(new["time"].to_numpy(), kind="stable")]
    last = is_held.groupby([more.user[is_held.index], more.item[is_held.index]]).transform("last")
    return last.sort_index().to_numpy(bool)


def _in_earlier_files(more: Lines, applied: Collection[str]) -> Flags:
    """The runs of rows at either end that are an earlier file."""
    known = np.array([int(each, 16) for each in applied if len(each) == 16], np.uint64)
    hashes, is_held = row_hashes(more), np.zeros(len(more), bool)
    for step in (1, -1):
        while len(left := np.flatnonzero(~is_held)[::step]):
            ends = np.flatnonzero(np.isin(hashes[left].cumsum(), known)) + 1
            if not len(ends) or ends[-1] < min(_TELLING, len(more)):
                break
            is_held[left[: ends[-1]]] = True
    return is_held
