"""The results of the library that are not a single frame."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from cfgraph.base.arrays import Array, Floats
from cfgraph.base.threads import once


class TopN(NamedTuple):
    """One user's list, best first. What the model cannot give, as ratings for orders, is NaN.

    Attributes:
        items: The items' ids.
        scores: What the list is ordered by.
        predictions: The expected ratings.
        lower: The lower ends of their intervals.
        upper: The upper ends.
        chances: For orders, the probability that the user takes each item within the horizon.
    """

    items: Array
    scores: Floats
    predictions: Floats
    lower: Floats
    upper: Floats
    chances: Floats


class Completion:
    """The result of `complete` and `rerank`.

    Attributes:
        predictions: A row per user and item.
        bounds: The rows of `certify` for them, computed when first read.
    """

    def __init__(self, predictions: pd.DataFrame, bounds: Callable[[], pd.DataFrame]) -> None:
        self.predictions = predictions
        self._certify = bounds

    @once
    def bounds(self) -> pd.DataFrame:
        return self._certify()

    def __getstate__(self) -> dict[str, Any]:
        return {"predictions": self.predictions, "bounds": self.bounds}

    def __repr__(self) -> str:
        return f"Completion; its error bounds are in .bounds\n{self.predictions!r}"

    def _repr_html_(self) -> str:
        note = "<p>Predictions. Their error bounds are in <code>.bounds</code>.</p>"
        return note + self.predictions.to_html(max_rows=10, float_format="{:.3f}".format)
