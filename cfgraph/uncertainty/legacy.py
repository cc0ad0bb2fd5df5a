"""The calibration of a model of format version 1.

It hid ratings at random, filled the short bands with long histories, and never replayed a list.
So its bounds are no guarantees. It stays so that such a model's intervals and lists do not change.
"""

import math
from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.uncertainty.calibration import Calibration
from cfgraph.uncertainty.formulas.betting import mean_is_below
from cfgraph.uncertainty.formulas.conformal import conformal_quantile
from cfgraph.uncertainty.rules import OWN


@dataclass(frozen=True, kw_only=True, eq=False)
class LegacyCalibration(Calibration):
    thresholds: tuple[float, ...]  # on the margin of an item, for `max_risk`

    is_legacy = True

    def interval_factor(self, m: int, coverage: float) -> float:
        """The band's quantile, raised toward a neighbouring band's where that is larger."""
        values, anchors = self._memo.get(("legacy", coverage), lambda: self._by_band(coverage))
        value = values[self.rules.band_of(m)]
        return max(value, float(np.interp(m, *anchors))) if len(anchors) else value

    def _horizon(self, band: int) -> int:
        return self.rules.horizons[band]

    def _by_band(self, coverage: float) -> tuple[list[float], Floats]:
        errors, values, anchors = self.errors, [], {}
        scores = errors.rating_scores(self.scale, self.rules.lean)
        for band in range(len(self.rules.bands)):
            peers = self._peers(band)
            kept = np.isin(errors.episode, peers)
            values.append(conformal_quantile(scores[kept], coverage, errors.episode[kept]))
            if values[-1] < math.inf:
                anchors[float(np.median(errors.length[peers]))] = values[-1]
        return values, np.transpose(sorted(anchors.items()))

    def _peers(self, band: int) -> Indices:
        """One episode per user. The longest histories share the highest band that has enough."""
        errors = self.errors
        bands, usable = self.rules.band_of(errors.length), errors.hidden > 0
        counts = np.bincount(bands[usable], minlength=len(self.rules.bands))
        top = np.flatnonzero(counts >= min(self.rules.enough, counts.max()))[-1]
        chosen = np.flatnonzero(usable & ((bands >= top) if band >= top else (bands == band)))
        chosen = chosen[np.argsort(-errors.length[chosen], kind="stable")]
        return chosen[np.unique(errors.user[chosen], return_index=True)[1]]

    def least_margin(self, risk: float, delta: float) -> float:
        """The lowest threshold above which all hidden items together had few enough dislikes."""

        def compute() -> float:
            errors = self.errors
            margin = (errors.prediction - self.scale.like_threshold) / errors.error_scale
            disliked, whole = ~self.scale.likes(errors.rating), (errors.kind == OWN)[errors.episode]
            for threshold in self.thresholds:
                among = whole & (margin >= threshold)
                counts, totals = (
                    np.bincount(errors.episode[among], w) for w in (None, disliked[among])
                )
                shares = totals[counts > 0] / counts[counts > 0]
                if mean_is_below(shares, risk, delta / len(self.thresholds)):
                    return threshold
            return math.inf

        return self._memo.get(("risk", risk, delta), compute)
