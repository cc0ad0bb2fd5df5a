"""The level of demand: the ratio of real to predicted hits, forecast for the coming period."""

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.ranking.backtest.splitter import LAST_YEAR

_PRIOR_HITS = 15.0  # draws the level of a period with few hits toward the others'
_FADING = 0.6  # the weight of a period against the one after it
_FADING_IN_A_FALL = 0.35  # a fall is followed sooner than a rise, which may be a season's peak
_BUNCHING = 2.0  # hits scatter about this many times as much as a Poisson count
_YEAR_NOISE = 0.12  # how far last year's level may differ, in logarithms, without being a season


def forecast_level(age: Indices, hits: Floats, expected: Floats) -> float:
    """An exponentially weighted mean of past periods' log ratios, moved toward last year's.

    Each list gives its period's age, its hits, and the sum of its chances. The result is 1 where
    the forecast differs from that by no more than noise.
    """
    ages, period = np.unique(age, return_inverse=True)
    real = np.bincount(period, hits)
    predicted = np.bincount(period, expected)
    is_recent = ages != LAST_YEAR
    if not (real.sum() and predicted.sum() and is_recent.any()):
        return 1.0
    overall = real.sum() / predicted.sum()
    logs = np.log((real + _PRIOR_HITS) / (predicted + _PRIOR_HITS / overall))
    forecast = min(
        np.average(logs[is_recent], weights=fading ** ages[is_recent])
        for fading in (_FADING, _FADING_IN_A_FALL)
    )
    if not is_recent.all():
        # Last year counts as far as it differs by more than noise does (James and Stein, 1961).
        gap = logs[~is_recent][0] - forecast
        noise = _YEAR_NOISE**2 + _BUNCHING / (real[~is_recent][0] + _PRIOR_HITS)
        forecast += gap * max(1 - noise / max(gap**2, 1e-12), 0)
    of_a_period = max(real.sum(), predicted.sum()) / len(ages)
    return float(np.exp(forecast)) if forecast**2 * of_a_period > _BUNCHING else 1.0
