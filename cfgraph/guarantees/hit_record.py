"""Calibration for interactions: where hidden items stood in their users' lists."""

from dataclasses import dataclass, replace

import numpy as np

from cfgraph.base.arrays import Array, Flags, Indices
from cfgraph.bounds import hits
from cfgraph.bounds.betting import mean_lower_bound
from cfgraph.serving.cases import Cases
from cfgraph.serving.fitted import Fitted
from cfgraph.serving.top import rank_everyone

DEPTH = 100
HIT_METRICS = {"hit_rate": hits.hit_rate, "recall": hits.recall}


@dataclass(frozen=True, kw_only=True, eq=False)
class HitRecord:
    source: str  # as for `Calibration`
    hidden: str  # what was hidden, in words
    user: Indices
    hits: Flags  # users × DEPTH
    relevant: Indices

    @classmethod
    def of(cls, ranker: Fitted, cases: Cases, source: str, hidden: str) -> "HitRecord":
        found = cases.hits(rank_everyone(ranker, cases.given, DEPTH))
        return cls(
            source=source, hidden=hidden, user=cases.users, hits=found, relevant=cases.relevant
        )

    def arrays(self) -> dict[str, Array]:
        return {"user": self.user, "hits": self.hits, "relevant": self.relevant}

    def keeping(self, users: Flags) -> "HitRecord":
        return replace(self, **{name: array[users] for name, array in self.arrays().items()})  # type: ignore[arg-type]

    @property
    def users(self) -> int:
        return len(self.user)

    def lower_bounds(self, n: int, delta: float) -> dict[str, float]:
        """A list longer than DEPTH does at least as well as its top, so these still hold."""
        top = self.hits[:, :n]
        return {
            name: mean_lower_bound(np.asarray(metric(top, self.relevant)), delta)
            for name, metric in HIT_METRICS.items()
        }
