"""The constants of a calibration. It is true under no others, so they are saved with it."""

from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np

from cfgraph.learners.predict.error_scale import ErrorShape

# How a calibration case came about. A case is one user, predicted from one history.
OWN = 0  # the user really has about so many ratings
CUT = 1  # a longer history cut short, which stands for users who went on to rate more
# The rest are from a latest period, on a graph of the time before it. There are two periods, and
# each has a kind for its newcomers and the next one for users who came back.
LATER = 2
LATEST_SHARES = (0.15, 0.03)


class Rules(NamedTuple):
    is_dated: bool
    horizons: tuple[int, ...]  # for each band, the number of ratings that a user's bound is about
    bands: tuple[int, ...] = (0, 1, 2, 3, 5, 8, 15, 25, 50, 100, 200)  # each one's shortest history
    long: int = 15  # histories from this length on are not pooled with shorter ones
    enough: int = 80  # users for a band of its own, at the long end
    shape: ErrorShape = ErrorShape()
    typical_items: int = 12
    lean: float = 0.25  # how much further an interval reaches toward the nearer end of the scale

    @classmethod
    def of(cls, is_dated: bool) -> "Rules":
        """The next ratings drift away from the history, so dated horizons stay short."""
        short = (1, 1, 1, 1, 2, 4, 10, 10)
        return cls(is_dated, short + ((10, 10, 10) if is_dated else (15, 25, 50)))

    def band_of(self, m: Any) -> Any:
        if isinstance(m, int):  # for each answer, and NumPy would take ten times as long
            return bisect_right(self.bands, m) - 1
        return np.searchsorted(self.bands, m, side="right") - 1


class ListRules(NamedTuple):
    groups: tuple[int, ...] = (0, 1, 2, 3, 6, 15, 50)  # each one's shortest history
    bands: tuple[int, ...] = (0, 1, 2, 3, 6, 15, 25, 50, 100, 200)  # each can object on its own
    pool: int = 256  # a list with a limit on its risk is drawn from this many items
    thresholds: tuple[float, ...] = tuple((np.arange(-40, 61) / 20).tolist())  # on the margin
    starts: tuple[int, ...] = (*range(29, 74, 4), 81, 91)  # levels where a sequence of tests starts

    def band_of(self, m: Any) -> Any:
        return np.searchsorted(self.bands, m, side="right") - 1

    def group_of(self, m: Any) -> Any:
        return np.searchsorted(self.groups, m, side="right") - 1
