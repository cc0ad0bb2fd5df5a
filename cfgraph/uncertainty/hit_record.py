"""Calibration for interactions: where hidden items stood in their users' lists."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data.cases import Cases
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.implicit import top_unseen
from cfgraph.uncertainty.formulas import hits
from cfgraph.uncertainty.formulas.betting import mean_lower_bound
from cfgraph.uncertainty.hidden_errors import renumbered

DEPTH = 100
BASKETS = (1, 3, 10)
HIT_METRICS = {"hit_rate": hits.hit_rate, "recall": hits.recall}


@dataclass(frozen=True, kw_only=True, eq=False)
class HitRecord:
    source: str  # as for `Calibration`
    hidden: str  # what was hidden of known users, in words
    baskets: tuple[int, ...] = BASKETS  # the lengths that new users were tried with
    days: float = math.nan  # the length of the hidden period, where there was one
    is_legacy: bool = False  # from format version 1
    user: Indices
    basket: Indices  # how many items of a new user were shown; 0 for a known user
    hits: Flags  # cases × DEPTH
    relevant: Indices

    @classmethod
    def of(
        cls, trained: TrainedLearner, groups: Mapping[int, Cases], source: str, hidden: str
    ) -> "HitRecord":
        every = groups.values()
        return cls(
            source=source,
            hidden=hidden,
            user=np.concatenate([cases.users for cases in every]),
            basket=np.repeat(list(groups), [len(cases.users) for cases in every]),
            hits=np.vstack(
                [cases.hits(top_unseen(trained, cases.given, DEPTH)) for cases in every]
            ),
            relevant=np.concatenate([cases.relevant for cases in every]),
        )

    def carried_over(self, users: Indices, items: Indices) -> "HitRecord":
        """To an updated model, given each user's and item's index there."""
        user, stays = renumbered(self.user, users)
        kept = {name: getattr(self, name)[stays] for name in ("basket", "hits", "relevant")}
        return replace(self, source="stale", user=user[stays], **kept)

    @property
    def users(self) -> int:
        return len(np.unique(self.user))

    def lower_bounds(self, n: int, delta: float, basket: int) -> dict[str, float]:
        """A list longer than DEPTH does at least as well as its top, so these still hold."""
        among = self.basket == basket
        top, relevant = self.hits[among, :n], self.relevant[among]
        return {
            name: mean_lower_bound(metric(top, relevant), delta)
            for name, metric in HIT_METRICS.items()
        }
