"""What a check looks at, and what it yields."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from cfgraph.bounds.bound import Bound
from cfgraph.bounds.formulas.losses import from_distance, loss_range
from cfgraph.data.query.query import Query
from cfgraph.data.scale import Scale
from cfgraph.model.engine import Engine
from cfgraph.ranking.backtest.splits import Split

ALL_USERS = "all users"
ESTIMATE = "estimate"  # the status of what is checked, and was never promised
_ROUNDING = 1e-9
_ROWS_PER_SAMPLE = 100_000  # whose fit takes about three times as long as the least sample


class Depth(IntEnum):
    """How much is checked. Each includes those before it."""

    UPDATE = 0  # the main promises, which the track record follows
    MONITOR = 1  # and those about a shop's segments, or the caller's rules
    AUDIT = 2  # and every metric, length of history and group of items
    PROOFS = 3  # and the proved bounds, which take refits


class Check(NamedTuple):
    """One promise for one group. Observations with equal checks are pooled."""

    learner: str
    split: str
    bound: str  # or "interval", or "chance"
    scope: str
    metric: str
    side: str
    group: str
    status: str
    allowed: float  # the violation rate that was promised
    gates: bool  # whether anything was promised for this very group
    promise: str = ""  # its name in `monitor` and the track record
    about: str = ""  # what is observed, in words
    is_main: bool = False  # about everyone, so that the track record follows it

    @property
    def is_on_mean(self) -> bool:
        """Whether it limits an average, and not how often a bound of each user or rating fails."""
        return self.scope in ("population", "list")


class Observation(NamedTuple):
    """One trial of a promise, or arrays of them.

    Every promise is brought into one form: `loss` lies in [0, 1], and is on average at most
    `limit`. The fields after those two are only shown.
    """

    check: Check
    user: Any
    loss: Any
    limit: Any
    value: Any  # of the bound
    realised: Any  # what it is a bound on; for an average, this user's part in it
    vacuous: Any
    weight: Any = 1.0

    @classmethod
    def join(cls, parts: list["Observation"]) -> "Observation":
        """With arrays in every field."""
        columns = (np.broadcast_arrays(*map(np.atleast_1d, part[1:])) for part in parts)
        return cls(parts[0].check, *map(np.concatenate, zip(*columns, strict=True)))


@dataclass(frozen=True, eq=False)
class ModelReplay(ABC):
    """A model, and the test rows of a split, which it has not seen."""

    engine: Engine
    split: Split
    query: Query  # the rules of the lists, and the levels. Its own users play no part
    depth: Depth
    seed: int = 0

    @abstractmethod
    def observe(self) -> Iterator[Observation]:
        """Runs every check that its kind of feedback has at this depth."""

    def make_check(self, bound: Bound, group: str, gates: bool = True, **shown: Any) -> Check:
        """`shown` are the fields of a check that `monitor` and the track record read."""
        model = self.engine.model.learner.name, self.split.kind
        claim = bound.bound, bound.scope, bound.metric, bound.side
        gates = gates and bound.status != "heuristic"
        return Check(*model, *claim, group, bound.status, bound.delta, gates, **shown)

    def size_sample(self, least: int) -> int:
        """The users of a costly check. They grow with the rows, as the time of the fit does."""
        return least * (1 + len(self.split.train) // _ROWS_PER_SAMPLE)


def observe_error(check: Check, bound: Bound, user: int, error: float, limit: float) -> Observation:
    """Of a bound on one user's error, which may fail for a share `limit` of the users."""
    has_failed = error > bound.value + _ROUNDING
    return Observation(check, user, has_failed, limit, bound.value, error, bound.vacuous)


def observe_losses(
    check: Check, bound: Bound, users: Any, losses: Any, scale: Scale
) -> Observation:
    """Of a bound on the average over users, given each one's mean loss."""
    ceiling = loss_range(bound.metric, scale) or 1.0
    value: Any = bound.value
    limit = from_distance(bound.metric, value) / ceiling
    return Observation(check, users, losses / ceiling, limit, value, losses, bound.vacuous)
