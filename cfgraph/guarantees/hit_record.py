"""Calibration for interactions: where hidden items stood in their users' lists."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.bounds import hits
from cfgraph.bounds.betting import mean_lower_bound
from cfgraph.serving.cases import Cases
from cfgraph.serving.fitted import Fitted
from cfgraph.serving.top import rank_everyone

DEPTH = 100
BASKETS = (1, 3, 10)
HIT_METRICS = {"hit_rate": hits.hit_rate, "recall": hits.recall}


@dataclass(frozen=True, kw_only=True, eq=False)
class HitRecord:
    source: str  # as for `Calibration`
    hidden: str  # what was hidden of known users, in words
    user: Indices
    basket: Indices  # how many items of a new user were shown; 0 for a known user
    hits: Flags  # cases × DEPTH
    relevant: Indices

    @classmethod
    def of(
        cls, ranker: Fitted, groups: Mapping[int, Cases], source: str, hidden: str
    ) -> "HitRecord":
        every = groups.values()
        return cls(
            source=source,
            hidden=hidden,
            user=np.concatenate([cases.users for cases in every]),
            basket=np.repeat(list(groups), [len(cases.users) for cases in every]),
            hits=np.vstack(
                [cases.hits(rank_everyone(ranker, cases.given, DEPTH)) for cases in every]
            ),
            relevant=np.concatenate([cases.relevant for cases in every]),
        )

    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("user", "basket", "hits", "relevant")}

    def keeping(self, cases: Flags) -> "HitRecord":
        return replace(self, **{name: array[cases] for name, array in self.arrays().items()})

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
