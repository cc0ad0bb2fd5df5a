"""A model's promises beside what happened, and the corrections that follow from that.

Nothing here is about a single user: a batch with too few of them is not recorded.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.bounds.formulas.betting import log_evidence_above

INTERVALS, USER_BOUND, POPULATION, FLOOR, CHANCES = (
    "intervals",
    "user_bound",
    "population_bound",
    "floor",
    "chances",
)
EVERYONE = "all"
FEWEST_USERS = 10
_FALSE_ALARM = 0.01  # for each promise, over a model's whole life
_STEP, _HALF_STEP_AT = 0.4, 40  # γ, and the number of users at which it is halved
_NOISE = 0.9  # a level within this share of its target is left alone
_MOST_SEGMENTS = 10  # that share one more such chance in each batch
_LONGEST = 1000  # entries


class Finding(NamedTuple):
    """One promise, checked on one batch of rows."""

    promise: str
    metric: str
    side: str  # "at least", "at most" or "about"
    promised: float
    observed: float
    users: int
    about: str
    status: str  # of the promise; "estimate" where it is none
    evidence: float = 0.0  # ln of what a bet against the promise was multiplied by
    group: str = EVERYONE  # or a segment, which is judged on this batch alone and not recorded


class Entry(NamedTuple):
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
    entries: tuple[Entry, ...] = ()
    corrections: Corrections = Corrections()
    wealth: tuple[tuple[str, float], ...] = ()  # ln of the running bet against each promise
    batches: int = 0

    def _wealth_after(self, finding: Finding) -> float:
        """A new bet starts with every batch, the k-th with 1/(k(k + 1)) of the capital.

        Their sum is a supermartingale while the promise holds, so by Ville's inequality it may be
        read after every batch.
        """
        stake = -math.log((self.batches + 1) * (self.batches + 2))
        return (
            float(np.logaddexp(dict(self.wealth).get(finding.promise, -math.inf), stake))
            + finding.evidence
        )

    def verdict(self, finding: Finding) -> str:
        gap = finding.observed - finding.promised
        if finding.status == "estimate":
            return "off" if _is_off(finding) else "holds"
        if finding.status == "heuristic":
            return "no promise"
        if (gap if finding.side == "at most" else -gap) <= 0:
            return "holds"
        wealth = self._wealth_after(finding)
        if finding.group != EVERYONE:
            wealth = finding.evidence - math.log(_MOST_SEGMENTS)
        is_refuted = wealth >= -math.log(_FALSE_ALARM)
        return "violated" if is_refuted else "within chance"

    def after(self, findings: Sequence[Finding], date: str) -> "TrackRecord":
        findings = [f for f in findings if f.users >= FEWEST_USERS and f.status != "heuristic"]
        findings = [f for f in findings if f.group == EVERYONE]
        if not findings:
            return self
        entries, corrections, wealth = list(self.entries), self.corrections, dict(self.wealth)
        for each in findings:
            verdict = self.verdict(each)
            entries.append(
                Entry(date, each.promise, each.promised, each.observed, each.users, verdict)
            )
            corrections = _corrected(corrections, each)
            wealth[each.promise] = self._wealth_after(each)
            if wealth[each.promise] >= -math.log(_FALSE_ALARM):
                del wealth[each.promise]  # the corrected promise is a new one
        return TrackRecord(
            tuple(entries[-_LONGEST:]), corrections, tuple(wealth.items()), self.batches + 1
        )


def against(values: Floats, limit: float, calibration_users: float = math.inf) -> float:
    """The evidence that the mean of one value in [0, 1] for each user is above a limit.

    A calibrated rate is itself an estimate, so the limit is two of its standard errors wider.
    """
    limit += 2 * (limit * (1 - limit) / calibration_users) ** 0.5
    return log_evidence_above(values, limit) if 0 < limit < 1 else 0.0


def _is_off(finding: Finding) -> bool:
    """Hits come in bunches, so they scatter about twice as much as a Poisson count."""
    gap = abs(finding.observed - finding.promised)
    return gap > max(3 * (2 * finding.promised + 1) ** 0.5, 0.2 * finding.promised)


def _corrected(old: Corrections, found: Finding) -> Corrections:
    """Adaptive conformal inference (Gibbs and Candès, 2021): α ← α + γ (target - observed)."""
    step = _STEP * found.users / (found.users + _HALF_STEP_AT)
    if found.promise in (INTERVALS, USER_BOUND):
        name = "misses" if found.promise == INTERVALS else "failures"
        level = getattr(old, name) + step * (1 - (1 - found.observed) / (1 - found.promised))
        return old._replace(**{name: min(level, 1.1)})
    if found.promise == CHANCES and (_is_off(found) or old.odds != 1):
        ratio = (found.observed + 10) / (found.promised + 10)
        return old._replace(odds=float(np.clip(old.odds * ratio**step, 0.1, 2.0)))
    return old
