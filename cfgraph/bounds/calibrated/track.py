"""A model's promises beside what happened, and the corrections that follow from that."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

INTERVALS = "intervals"
USER_BOUND = "user_bound"
POPULATION = "population_bound"
FLOOR = "floor"
CHANCES = "chances"

FALSE_ALARM = 0.01  # for each promise, over a model's whole life
_STEP = 0.4  # γ: a lasting change is corrected within about four batches
_HALF_STEP_AT = 40  # users, so that a small batch moves little
_NOISE = 0.9  # a level within this share of its target is left alone
_LONGEST = 1000  # entries: about a year of nights


class TrackEntry(NamedTuple):
    date: str  # of the batch's last row, or empty
    promise: str
    promised: float
    observed: float
    users: int
    verdict: str


class Corrections(NamedTuple):
    misses: float = 1.0  # intervals are asked at this share of the wanted miss rate
    failures: float = 1.0  # and bounds per user at this share of δ
    odds: float = 1.0  # a factor on the odds of every chance

    @property
    def applied(self) -> "Corrections":
        """Promises are only ever made more careful."""
        misses, failures = (1.0 if level > _NOISE else level for level in self[:2])
        return self._replace(misses=max(misses, 0.0), failures=max(failures, 0.25))


class TrackRecord(NamedTuple):
    entries: tuple[TrackEntry, ...] = ()
    corrections: Corrections = Corrections()
    wealth: tuple[tuple[str, float], ...] = ()  # ln of the running bet against each promise
    batches: int = 0

    def continue_bet(self, promise: str, evidence: float) -> float:
        """ln of the wealth after a batch that multiplies it by exp(evidence).

        A new bet starts with every batch, the k-th with 1/(k(k + 1)) of the capital. Their sum is a
        supermartingale while the promise holds, so by Ville's inequality it may be read after
        every batch.
        """
        stake = -math.log((self.batches + 1) * (self.batches + 2))
        return float(np.logaddexp(dict(self.wealth).get(promise, -math.inf), stake)) + evidence

    def add_batch(self, checked: Sequence[tuple[TrackEntry, float]]) -> "TrackRecord":
        """Each entry comes with the evidence against its promise."""
        if not checked:
            return self
        corrections = self.corrections
        wealth = dict(self.wealth)
        for entry, evidence in checked:
            corrections = _correct(corrections, entry)
            wealth[entry.promise] = self.continue_bet(entry.promise, evidence)
            if wealth[entry.promise] >= -math.log(FALSE_ALARM):
                del wealth[entry.promise]  # the corrected promise is a new one
        entries = (*self.entries, *(entry for entry, _ in checked))
        return TrackRecord(
            entries[-_LONGEST:], corrections, tuple(wealth.items()), self.batches + 1
        )


def is_off(expected: float, hits: float) -> bool:
    """Hits come in bunches, so they scatter about twice as much as a Poisson count."""
    return abs(hits - expected) > max(3 * (2 * expected + 1) ** 0.5, 0.2 * expected)


def _correct(old: Corrections, found: TrackEntry) -> Corrections:
    """Adaptive conformal inference (Gibbs and Candès, 2021): α ← α + γ (target - observed)."""
    step = _STEP * found.users / (found.users + _HALF_STEP_AT)
    if found.promise in (INTERVALS, USER_BOUND):
        name = "misses" if found.promise == INTERVALS else "failures"
        level = getattr(old, name) + step * (1 - (1 - found.observed) / (1 - found.promised))
        return old._replace(**{name: min(level, 1.1)})
    if found.promise == CHANCES and (is_off(found.promised, found.observed) or old.odds != 1):
        ratio = (found.observed + 10) / (found.promised + 10)
        return old._replace(odds=float(np.clip(old.odds * ratio**step, 0.1, 2.0)))
    return old
