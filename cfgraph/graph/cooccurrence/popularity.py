"""What is popular now, and what is in season."""

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.data.times import DAY
from cfgraph.graph.shards import Shard, ShardSet

# "Now" halves every week, or in a quiet shop over the time that this many pairs took to arrive.
_RECENT_PAIRS = 4000
_SEASON_IN_HALF_LIVES = 3.0


def popularity(data: ShardSet, support: Floats, now: int | None) -> Floats:
    """Row 0 peaks at 1. Row 1 is an item's recent share of activity over its overall share."""
    if now is None or not support.any():
        return np.array([support / max(support.max(initial=0), 1), np.ones(len(support))])
    newest = data.total(_newest, combine=lambda a, b: _largest(np.append(a, b)))
    half_life = max(now - float(newest.min()), 7.0 * DAY)
    recent, season, total = data.total(_decayed, now, half_life)
    recent = recent + 1e-9 * total  # so that long-forgotten items still have an order
    in_season = (season * total.sum() / season.sum() + 0.5) / (total + 0.5)
    return np.array([recent / recent.max(), in_season])


def _largest(times: Indices) -> Indices:
    if len(times) <= _RECENT_PAIRS:
        return times
    return np.partition(times, -_RECENT_PAIRS)[-_RECENT_PAIRS:]


def _newest(shard: Shard) -> Indices:
    assert shard.times is not None
    return _largest(shard.times)


def _decayed(shard: Shard, now: int, half_life: float) -> Floats:
    assert shard.times is not None
    matrix, age = shard.matrix, (float(now) - shard.times) / half_life
    # A buyer counts once however much they bought; a dislike arrives as a fraction of one.
    share = np.minimum(matrix.data, 1)
    weights = (share * np.exp2(-age * rate) for rate in (1, 1 / _SEASON_IN_HALF_LIVES, 0))
    return np.array([np.bincount(matrix.indices, w, matrix.shape[1]) for w in weights], float)
