"""Floors beside what happened, for everyone and for each segment that a shop might mail."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats
from cfgraph.bounds.bound import Bound
from cfgraph.data.query.query import Query
from cfgraph.model.engine import Engine
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import Outcomes, replay
from cfgraph.ranking.new_items import unsold_items
from cfgraph.shop.floors.bands import band_name
from cfgraph.shop.floors.guarantees import ImplicitGuarantees

_FEWEST_BY_CHANCE = 90  # lists, for thirds of them to say anything


class CheckedLists(NamedTuple):
    """A fold's lists that were not empty."""

    fold: Fold
    outcomes: Outcomes
    engine: Engine
    query: Query

    @classmethod
    def of(cls, engine: Engine, fold: Fold, query: Query) -> "CheckedLists":
        fold = fold.where(fold.users.histories.lengths > 0)
        fold = fold.without_items(engine.unavailable.fees)
        outcomes = replay(engine.ranker, fold, query)
        is_sent = outcomes.items[:, 0] >= 0
        sent = Outcomes._make(column[is_sent] for column in outcomes)
        return cls(fold.where(is_sent), sent, engine, query)

    @property
    def expected(self) -> Floats:
        """Each list's summed chances, as its floor reads them."""
        items, _, chances, _ = self.outcomes
        counts = (items >= 0) & ~(unsold_items(self.engine.model.graph)[items] & (chances >= 0))
        return np.where(counts, chances, 0).sum(axis=1)

    def floors(self, metric: str) -> tuple[Bound, Floats, dict[str, Flags]]:
        """What the lists' rows share, each one's floor, and the segments by name."""
        guarantees = self.engine.guarantees
        assert isinstance(guarantees, ImplicitGuarantees)
        (promised,) = guarantees.promised(self.fold.users, self.expected, self.query, metric)
        days = promised.bound.horizon
        segments = {
            band_name(band, promised.question, days): promised.bands == band
            for band in np.unique(promised.bands).tolist()
        }
        return promised.bound, promised.values, segments | dict(self._by_chance())

    def _by_chance(self) -> Iterator[tuple[str, Flags]]:
        expected = self.expected
        if len(expected) >= _FEWEST_BY_CHANCE and not np.isnan(expected).any():
            thirds = 3 * expected.argsort().argsort() // len(expected)
            for at, name in enumerate(("low", "middle", "high")):
                yield f"{name} chance", thirds == at

    def realised(self, metric: str) -> tuple[Flags, Floats]:
        """The lists that a metric is about, and each list's value."""
        found = self.outcomes.hits.sum(axis=1)
        relevant = self.outcomes.relevant
        if metric == "recall":
            return relevant > 0, found / np.maximum(relevant, 1)
        counts = relevant > 0 if metric == "returning_hit_rate" else np.ones(len(found), bool)
        return counts, (found > 0).astype(float)
