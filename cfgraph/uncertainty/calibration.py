"""`Calibration`: errors on hidden ratings, from which the calibrated bounds follow.

It keeps the errors themselves, not quantiles, so any coverage or δ can be asked for later.
An episode is one user predicted from one history.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.memo import Memo
from cfgraph.data.scale import Scale
from cfgraph.prediction.error_scale import ErrorShape
from cfgraph.uncertainty.formulas.betting import mean_is_below, mean_upper_bound
from cfgraph.uncertainty.formulas.conformal import conformal_quantile
from cfgraph.uncertainty.formulas.losses import loss_range, losses, to_metric

EPISODE_FIELDS = ("user", "length", "whole", "typical")
RATING_FIELDS = ("episode", "prediction", "rating", "error_scale")


class Rules(NamedTuple):
    """What a calibration was made under. It is true under no others, so they are saved with it."""

    shape: ErrorShape = ErrorShape()
    bands: tuple[int, ...] = (0, 1, 2, 3, 5, 10, 20, 26, 35, 50, 150)  # each one's shortest history
    horizons: tuple[int, ...] = (4, 10, 50)  # a bound is about m / 4 more ratings, from 10 to 50
    enough: tuple[int, ...] = (200, 80)  # users in a band: for intervals, and for user bounds
    typical_items: int = 12
    lean: float = 0.25  # how much further an interval reaches toward the nearer end of the scale
    # On `risk_margin`. Fixed, since δ is split among them.
    thresholds: tuple[float, ...] = (-2.0, -1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0, 1.3, 1.7)

    def horizon(self, m: Any) -> Any:
        """How many further ratings a user's calibrated bound is about."""
        divisor, least, most = self.horizons
        return np.minimum(np.maximum(m // divisor, least), most)

    def band_of(self, m: Any) -> Any:
        return np.searchsorted(self.bands, m, side="right") - 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration:
    scale: Scale
    rules: Rules
    source: str  # "refit", "held out", "file", or "stale": a file's, from before an update
    user: Indices  # by episode: the row in the ratings; users unknown to the model are below 0
    length: Indices
    whole: Flags  # the history was not cut short to fill a band
    typical: Floats  # the root mean square error scale over a fixed sample of items
    episode: Indices  # by hidden rating, in a random order within each episode
    prediction: Floats
    rating: Floats
    error_scale: Floats
    _memo: Memo = field(default_factory=Memo, init=False)

    def keeping(self, episodes: Flags) -> "Calibration":
        kept = episodes[self.episode]
        parts = {name: getattr(self, name)[episodes] for name in EPISODE_FIELDS}
        parts |= {name: getattr(self, name)[kept] for name in RATING_FIELDS}
        parts["episode"] = (np.cumsum(episodes) - 1)[parts["episode"]]
        return replace(self, **parts)

    @property
    def users(self) -> int:
        return int(self.whole.sum())

    @property
    def _hidden(self) -> Indices:
        return np.bincount(self.episode, minlength=len(self.user))

    def _losses(self, metric: str) -> Floats:
        return losses(metric, self.prediction, self.rating, self.scale)

    def _peers(self, band: int, usable: Flags, enough: int) -> Indices:
        """The episodes that speak for a band, one per user.

        The longest histories are too few for bands of their own, so they share the highest band
        that has enough.
        """
        bands = self.rules.band_of(self.length)
        counts = np.bincount(bands[usable], minlength=len(self.rules.bands))
        top = np.flatnonzero(counts >= min(enough, counts.max()))[-1]
        chosen = np.flatnonzero(usable & ((bands >= top) if band >= top else (bands == band)))
        chosen = chosen[np.argsort(-self.length[chosen], kind="stable")]
        return chosen[np.unique(self.user[chosen], return_index=True)[1]]

    def _by_length(
        self, key: tuple[Any, ...], m: int, of_band: Callable[[int], tuple[float, Indices]]
    ) -> tuple[float, int]:
        """The quantile of the band of m, and the users that it rests on.

        That quantile is valid over the band as a whole, but scores drift with the length inside
        it. So it is raised toward a neighbouring band's where that is larger, and never lowered.
        """

        def every_band() -> tuple[list[tuple[float, int]], Floats]:
            found = [of_band(band) for band in range(len(self.rules.bands))]
            known = {
                float(np.median(self.length[peers])): value
                for value, peers in found
                if value < math.inf
            }
            return [(value, len(peers)) for value, peers in found], np.transpose(
                sorted(known.items())
            )

        def compute() -> tuple[float, int]:
            bands, anchors = self._memo.get(key, every_band)
            value, users = bands[self.rules.band_of(m)]
            return (max(value, float(np.interp(m, *anchors))) if len(anchors) else value), users

        return self._memo.get((*key, m), compute)

    def interval_factor(self, m: int, coverage: float) -> float:
        """Half an interval's width, in error scales."""

        def of_band(band: int) -> tuple[float, Indices]:
            peers = self._peers(band, self._hidden > 0, self.rules.enough[0])
            kept = np.isin(self.episode, peers)
            error, lean = (self.rating - self.prediction)[kept], self._lean(self.prediction[kept])
            scores = np.abs(error) / (self.error_scale[kept] * (1 + np.sign(error) * lean))
            return conformal_quantile(scores, coverage, self.episode[kept]), peers

        return self._by_length(("interval", coverage), m, of_band)[0]

    def intervals(
        self, m: int, coverage: float, predictions: Floats, error_scale: Floats
    ) -> tuple[Floats, Floats]:
        # Widened by a rounding error, so that a rating exactly on the edge stays inside.
        reach = self.interval_factor(m, coverage) * error_scale * (1 + 1e-12)
        lean, clip = self._lean(predictions), self.scale.clip
        return clip(predictions - reach * (1 - lean)), clip(predictions + reach * (1 + lean))

    def _lean(self, predictions: Floats) -> Floats:
        """Ratings bunch toward the nearer end of the scale."""
        scale = self.scale
        return self.rules.lean * (2 * (predictions - scale.low) / (scale.width or 1.0) - 1)

    def _user_scores(self, metric: str) -> Floats:
        needed = self.rules.horizon(self.length)
        place = np.arange(len(self.episode)) - np.searchsorted(self.episode, self.episode)
        counted = self._losses(metric) * (place < needed[self.episode])
        means = np.bincount(self.episode, counted, len(needed)) / needed
        if metric == "error_rate":
            return means
        return (np.sqrt(means) if metric == "rmse" else means) / self.typical

    def user_bound(self, metric: str, m: int, typical: float, delta: float) -> tuple[float, int]:
        """A bound on the error of the next `rules.horizon(m)` ratings, and its peers."""

        def of_band(band: int) -> tuple[float, Indices]:
            peers = self._peers(
                band, self._hidden >= self.rules.horizon(self.length), self.rules.enough[1]
            )
            scores = self._memo.get(("scores", metric), lambda: self._user_scores(metric))
            return conformal_quantile(scores[peers], 1 - delta), peers

        factor, users = self._by_length(("user", metric, delta), m, of_band)
        return factor * (1.0 if metric == "error_rate" else typical), users

    def _per_user(self, values: Floats, among: Flags) -> Floats:
        """Each whole episode's mean over the chosen ratings, where it has any."""
        among = among & self.whole[self.episode]
        counts = np.bincount(self.episode[among], minlength=len(self.user))
        totals = np.bincount(self.episode[among], values[among], len(self.user))
        return totals[counts > 0] / counts[counts > 0]

    def population_bound(self, metric: str, delta: float) -> float:
        """A bound on the mean over users of each one's mean loss, in the metric's units."""

        def compute() -> float:
            ceiling = loss_range(metric, self.scale)
            means = self._per_user(self._losses(metric), np.ones(len(self.episode), bool))
            shares = np.minimum(means / (ceiling or 1.0), 1)
            return to_metric(metric, ceiling * mean_upper_bound(shares, delta))

        return self._memo.get(("population", metric, delta), compute)

    def risk_threshold(self, risk: float, delta: float) -> float:
        """Learn-then-Test: the lowest margin above which the share of dislikes is controlled.

        The share is each user's own, averaged over the users who have such an item. It is not
        monotone in the threshold, so every threshold is tested, at δ over their number.
        """

        def compute() -> float:
            margin = risk_margin(self.prediction, self.error_scale, self.scale)
            disliked = 1.0 - self.scale.likes(self.rating)
            for threshold in self.rules.thresholds:
                shares = self._per_user(disliked, margin >= threshold)
                if mean_is_below(shares, risk, delta / len(self.rules.thresholds)):
                    return threshold
            return math.inf

        return self._memo.get(("risk", risk, delta), compute)


def risk_margin(predictions: Floats, error_scale: Floats, scale: Scale) -> Floats:
    """How many error scales above the like threshold. Lists must filter on what was calibrated."""
    return (predictions - scale.like_threshold) / error_scale
