"""Test rows that are also training rows would flatter any model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import ID_BITS
from cfgraph.ranking.backtest.splits import Split

# A few rows are on both sides wherever users rate an item twice. More is a mistake in the files.
_TOLERATED = 0.1
_BARE_TOLERATED = 0.9  # without a date or an order, a repeat may well be a new purchase


def drop_leaks(split: Split) -> Split:
    train, test = _identify_rows(split.train, split.test)
    is_leaked = np.asarray(pd.MultiIndex.from_frame(test).isin(pd.MultiIndex.from_frame(train)))
    is_bare = len(test.columns) == 2 and not split.train.is_explicit
    if is_leaked.mean() > (_BARE_TOLERATED if is_bare else _TOLERATED):
        raise CfgraphError(
            f"{is_leaked.sum():,} of the {counted(len(test), 'row')} of {option('test')} are "
            "already among the training rows, so the figures would be far too good. Take them "
            f"out of the training rows, or drop {option('test')} to have rows hidden for you."
        )
    if is_bare or not is_leaked.any():
        return split
    notice(f"Left out {counted(int(is_leaked.sum()), 'test row')} that the training rows hold too.")
    return replace(split, test=split.test.with_rows(split.test.rows().take(~is_leaked)))


def _identify_rows(train: Ratings, test: Ratings) -> list[pd.DataFrame]:
    """What makes two rows the same one. A rating that the model has seen is no test of it."""
    sides = train.rows(), test.rows()
    frames = [pd.DataFrame({"user": rows.user, "item": rows.item}) for rows in sides]
    if train.is_explicit:
        return frames
    orders = [None if rows.order is None else rows.order % 2**ID_BITS for rows in sides]
    if all(codes is not None and codes.all() for codes in orders):
        return [frame.assign(order=codes) for frame, codes in zip(frames, orders, strict=True)]
    if all(rows.time is not None for rows in sides):
        return [frame.assign(time=rows.time) for frame, rows in zip(frames, sides, strict=True)]
    return frames
