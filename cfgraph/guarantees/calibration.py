"""`Calibration`: errors on hidden ratings, from which the calibrated bounds follow.

It keeps the errors themselves, not quantiles, so any coverage or δ can be asked for later.
An episode is one user predicted from one history.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.threads import once
from cfgraph.bounds.betting import mean_is_below, mean_upper_bound
from cfgraph.bounds.conformal import conformal_quantile
from cfgraph.bounds.losses import loss_range, losses, to_metric
from cfgraph.ratings.scale import Scale

BANDS = np.array([0, 1, 2, 3, 5, 10, 20, 26, 35, 50, 150])  # the shortest history of each band
_ENOUGH_FOR_INTERVALS, _ENOUGH_FOR_USERS = 200, 80  # users in a band
# Thresholds on `risk_margin`. Fixed, since δ is split among them.
_RISK_THRESHOLDS = (-2.0, -1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0, 1.3, 1.7)
EPISODE_FIELDS = ("user", "length", "whole", "typical")
RATING_FIELDS = ("episode", "prediction", "rating", "spread")


def further_ratings(m: Any) -> Any:
    """How many further ratings a user's calibrated bound is about."""
    return np.clip(m // 4, 10, 50) if isinstance(m, np.ndarray) else min(max(m // 4, 10), 50)


def band_of(m: Any) -> Any:
    return BANDS.searchsorted(m, side="right") - 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration:
    scale: Scale
    source: str  # "refit", "held out", "file", or "stale": a file's, from before an update
    user: Indices  # by episode: the row in the ratings; users unknown to the model are below 0
    length: Indices
    whole: Flags  # the history was not cut short to fill a band
    typical: Floats  # the root mean square spread over a fixed sample of items
    episode: Indices  # by hidden rating, in a random order within each episode
    prediction: Floats
    rating: Floats
    spread: Floats
    _known: dict[Any, Any] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.scale, self.source, self.arrays())

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in (*EPISODE_FIELDS, *RATING_FIELDS)}

    def keeping(self, episodes: Flags) -> "Calibration":
        kept = episodes[self.episode]
        parts = {name: getattr(self, name)[episodes] for name in EPISODE_FIELDS}
        parts |= {name: getattr(self, name)[kept] for name in RATING_FIELDS}
        parts["episode"] = (np.cumsum(episodes) - 1)[parts["episode"]]
        return replace(self, **parts)

    @property
    def users(self) -> int:
        return int(self.whole.sum())

    def _remember(self, key: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    @once
    def _hidden(self) -> Indices:
        return np.bincount(self.episode, minlength=len(self.user))

    def _losses(self, metric: str) -> Floats:
        return losses(metric, self.prediction, self.rating, self.scale)

    def _peers(self, band: int, usable: Flags, enough: int) -> Indices:
        """The episodes that speak for a band, one per user.

        The longest histories are too few for bands of their own, so they share the highest band
        that has enough.
        """
        bands = band_of(self.length)
        counts = np.bincount(bands[usable], minlength=len(BANDS))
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
            found = [of_band(band) for band in range(len(BANDS))]
            known = {
                float(np.median(self.length[peers])): value
                for value, peers in found
                if value < math.inf
            }
            return [(value, len(peers)) for value, peers in found], np.transpose(
                sorted(known.items())
            )

        def compute() -> tuple[float, int]:
            bands, anchors = self._remember(key, every_band)
            value, users = bands[band_of(m)]
            return (max(value, float(np.interp(m, *anchors))) if len(anchors) else value), users

        return self._remember((*key, m), compute)

    def interval_factor(self, m: int, coverage: float) -> float:
        """Half an interval's width, in spreads."""

        def of_band(band: int) -> tuple[float, Indices]:
            peers = self._peers(band, self._hidden > 0, _ENOUGH_FOR_INTERVALS)
            kept = np.isin(self.episode, peers)
            error, lean = (
                (self.rating - self.prediction)[kept],
                _lean(self.prediction[kept], self.scale),
            )
            scores = np.abs(error) / (self.spread[kept] * (1 + np.sign(error) * lean))
            return conformal_quantile(scores, coverage, self.episode[kept]), peers

        return self._by_length(("interval", coverage), m, of_band)[0]

    def _user_scores(self, metric: str) -> Floats:
        needed = further_ratings(self.length)
        place = np.arange(len(self.episode)) - np.searchsorted(self.episode, self.episode)
        counted = self._losses(metric) * (place < needed[self.episode])
        means = np.bincount(self.episode, counted, len(needed)) / needed
        if metric == "error_rate":
            return means
        return (np.sqrt(means) if metric == "rmse" else means) / self.typical

    def user_bound(self, metric: str, m: int, typical: float, delta: float) -> tuple[float, int]:
        """A bound on the error of `further_ratings(m)` ratings, and the users it rests on."""

        def of_band(band: int) -> tuple[float, Indices]:
            peers = self._peers(
                band, self._hidden >= further_ratings(self.length), _ENOUGH_FOR_USERS
            )
            scores = self._remember(("scores", metric), lambda: self._user_scores(metric))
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

        return self._remember(("population", metric, delta), compute)

    def risk_threshold(self, risk: float, delta: float) -> float:
        """Learn-then-Test: the lowest margin above which the share of dislikes is controlled.

        The share is each user's own, averaged over the users who have such an item. It is not
        monotone in the threshold, so every threshold is tested, at δ over their number.
        """

        def compute() -> float:
            margin = risk_margin(self.prediction, self.spread, self.scale)
            disliked = 1.0 - self.scale.likes(self.rating)
            for threshold in _RISK_THRESHOLDS:
                shares = self._per_user(disliked, margin >= threshold)
                if mean_is_below(shares, risk, delta / len(_RISK_THRESHOLDS)):
                    return threshold
            return math.inf

        return self._remember(("risk", risk, delta), compute)


def risk_margin(predictions: Floats, spread: Floats, scale: Scale) -> Floats:
    """How many spreads above the like threshold. Lists must filter on what was calibrated."""
    return (predictions - scale.like_threshold) / spread


def _lean(predictions: Floats, scale: Scale) -> Floats:
    """Ratings bunch toward the nearer end of the scale, so an interval reaches further that way."""
    return 0.25 * (2 * (predictions - scale.low) / (scale.width or 1.0) - 1)


def _rebuild(scale: Scale, source: str, arrays: dict[str, Array]) -> Calibration:
    return Calibration(scale=scale, source=source, **arrays)


def intervals(
    calibration: Calibration | None, m: int, coverage: float, predictions: Floats, spread: Floats,
    scale: Scale,
) -> tuple[Floats, Floats]:  # fmt: skip
    """Without enough calibration, the whole scale."""
    factor = math.inf if calibration is None else calibration.interval_factor(m, coverage)
    # Widened by a rounding error, so that a rating exactly on the edge stays inside.
    reach = factor * spread * (1 + 1e-12)
    lean = _lean(predictions, scale)
    return scale.clip(predictions - reach * (1 - lean)), scale.clip(
        predictions + reach * (1 + lean)
    )
