"""Predictions of hidden ratings beside the truth.

They are kept as they are, not as quantiles, so that any coverage or δ can be asked for later.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.bounds.formulas.losses import losses
from cfgraph.data.scale import Scale

_BY_RATING = ("episode", "prediction", "rating", "error_scale")


@dataclass(frozen=True, kw_only=True, eq=False)
class HiddenErrors:
    user: Indices  # by episode: the row in the ratings; users unknown to the model are below 0
    length: Indices  # of the histories that the episode speaks for
    kind: Indices  # OWN, CUT or LATER
    is_drawn: Flags  # the user was drawn at random, and not to fill a band
    typical: Floats  # the root mean square error scale over typical items
    episode: Indices  # by hidden rating, in the order that they came
    prediction: Floats
    rating: Floats
    error_scale: Floats

    def for_users(self, new_rows: Indices) -> "HiddenErrors":
        """After an update that renumbers the users. Those who were forgotten go."""
        user, stays = renumbered(self.user, new_rows)
        kept, moved = stays[self.episode], replace(self, user=user)
        parts = {
            each.name: getattr(moved, each.name)[kept if each.name in _BY_RATING else stays]
            for each in fields(self)
        }
        return HiddenErrors(**parts | {"episode": (np.cumsum(stays) - 1)[parts["episode"]]})

    @property
    def hidden(self) -> Indices:
        """The number of hidden ratings in each episode."""
        return np.bincount(self.episode, minlength=len(self.user))

    def mean_losses(self, metric: str, scale: Scale, counts: Indices) -> Floats:
        """Each episode's mean loss over its first so many hidden ratings, or all it has."""
        place = np.arange(len(self.episode)) - np.searchsorted(self.episode, self.episode)
        counted = losses(metric, self.prediction, self.rating, scale) * (
            place < counts[self.episode]
        )
        totals = np.bincount(self.episode, counted, len(self.user))
        return totals / np.maximum(np.minimum(counts, self.hidden), 1)

    def user_scores(self, metric: str, scale: Scale, counts: Indices) -> Floats:
        """Each episode's error over the error that was expected of it."""
        means = self.mean_losses(metric, scale, counts)
        if metric == "error_rate":
            return means
        return (np.sqrt(means) if metric == "rmse" else means) / self.typical

    def rating_scores(self, scale: Scale, lean: float) -> Floats:
        """The smallest factor at which `intervals` would hold each rating."""
        error, toward = self.rating - self.prediction, _leaning(self.prediction, scale, lean)
        return np.abs(error) / (self.error_scale * (1 + np.sign(error) * toward))


def renumbered(rows: Indices, new_rows: Indices) -> tuple[Indices, Flags]:
    """The new rows, and which of the users are still there."""
    known = rows >= 0
    rows = np.where(known, new_rows[np.maximum(rows, 0)], rows)
    return rows, ~known | (rows >= 0)


def intervals(
    predictions: Floats, reach: Floats, scale: Scale, lean: float
) -> tuple[Floats, Floats]:
    # Widened by a rounding error, so that a rating exactly on the edge stays inside.
    reach, toward = reach * (1 + 1e-12), _leaning(predictions, scale, lean)
    return scale.clip(predictions - reach * (1 - toward)), scale.clip(
        predictions + reach * (1 + toward)
    )


def _leaning(predictions: Floats, scale: Scale, lean: float) -> Floats:
    """Ratings bunch toward the nearer end of the scale."""
    return lean * (2 * (predictions - scale.low) / (scale.width or 1.0) - 1)
