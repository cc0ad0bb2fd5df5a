"""From observations to verdicts, by one statistic: a bet against each promise.

Users are the independent units. If their mean loss is within the limit, the bet multiplies its
stake by at most 1 on average, so a gain of 1/α has a probability of at most α. Unlike a p-value,
it may be continued night after night.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from cfgraph.bounds.calibrated.track import FALSE_ALARM, TrackEntry, TrackRecord, is_off
from cfgraph.bounds.formulas.betting import log_evidence_above
from cfgraph.bounds.formulas.losses import to_metric
from cfgraph.data.query.query import Query
from cfgraph.data.ratings import Ratings
from cfgraph.model.engine import Engine, InteractionsEngine, RatingsEngine
from cfgraph.model.promises.lists import ListReplay
from cfgraph.model.promises.observations import ESTIMATE, Check, Depth, ModelReplay, Observation
from cfgraph.model.promises.ratings import RatingReplay
from cfgraph.ranking.backtest.replay import clustered_mean
from cfgraph.ranking.backtest.splits import Split, continued

HOLDS = "holds"
SUSPECT = "suspect"  # short, but chance can explain it among so many checks
VIOLATED = "violated"
STRAINED = "strained"  # short, in a group or an estimate that had no promise of its own

_DOUBTFUL = math.log(3)  # a gain that a promise which just holds gives a few times in a hundred
_TAIL = 0.025  # of the interval that is shown, on each side
_TINY = 1e-9
_FEWEST_USERS = 10  # twice what an exported model asks for, as it keeps the track record


class Figures(NamedTuple):
    """What `audit` shows of a check."""

    violation_rate: float
    ci_low: float
    ci_high: float
    value: float
    realised: float
    realised_se: float
    tightness: float
    vacuous: float
    trials: int
    users: int


class Finding(NamedTuple):
    check: Check
    figures: Figures
    evidence: float  # ln of what the bet against the promise was multiplied by
    verdict: str

    @property
    def promised(self) -> float:
        """An estimated total, a promised average, or the share of trials that were to hold."""
        if self.check.status == ESTIMATE:
            return self.figures.value * self.figures.users
        return self.figures.value if self.check.is_on_mean else 1 - self.check.allowed

    @property
    def observed(self) -> float:
        if self.check.status == ESTIMATE:
            return round(self.figures.realised * self.figures.users, 6)
        return self.figures.realised if self.check.is_on_mean else 1 - self.figures.violation_rate

    @property
    def side(self) -> str:
        """How `observed` was to stand to `promised`."""
        if not self.check.is_on_mean:
            return "at least"
        return {"upper": "at most", "lower": "at least", "both": "about"}[self.check.side]


def judge(observations: Iterable[Observation], track: TrackRecord | None = None) -> list[Finding]:
    """With a model's `track`, the bets against its main promises go on from earlier batches.

    All other checks share one chance of a false alarm.
    """
    by_check: dict[Check, list[Observation]] = defaultdict(list)
    for each in observations:
        if np.size(each.realised):
            by_check[each.check].append(each)
    sharing = sum(check.gates and (track is None or not check.is_main) for check in by_check)
    findings = []
    for check, parts in by_check.items():
        seen = Observation.join(parts)
        evidence, is_short = _bet(seen)
        wealth = evidence - math.log(max(sharing, 1))
        if track is not None and check.is_main:
            wealth = track.continue_bet(check.promise, evidence)
        verdict = HOLDS
        if check.gates and is_short and wealth >= -math.log(FALSE_ALARM):
            verdict = VIOLATED
        elif evidence >= _DOUBTFUL:
            verdict = SUSPECT if check.gates else STRAINED
        elif check.status == ESTIMATE and is_off(seen.value.sum(), seen.realised.sum()):
            verdict = STRAINED
        findings.append(Finding(check, _describe(seen, parts), evidence, verdict))
    return findings


def _bet(seen: Observation) -> tuple[float, bool]:
    """The evidence against the promise, and whether the users fell short of it at all."""
    user = np.unique(seen.user, return_inverse=True)[1]
    trials = np.bincount(user)
    losses = np.bincount(user, np.clip(seen.loss, 0, 1)) / trials
    limit = max(float(np.mean(np.bincount(user, seen.limit) / trials)), _TINY)
    if limit >= 1:
        return 0.0, False
    return log_evidence_above(losses, limit), bool(losses.mean() > limit)


def _describe(seen: Observation, parts: list[Observation]) -> Figures:
    check = seen.check
    users = len(np.unique(seen.user))
    realised, realised_se = clustered_mean(seen.realised, seen.user)
    if check.is_on_mean:  # it holds or fails once in each split
        trials = len(parts)
        rate = float(np.mean([np.mean(part.loss) > np.mean(part.limit) for part in parts]))
        size = float(trials)
        value = float(seen.value.mean())
        realised = to_metric(check.metric, realised)
        if check.metric == "rmse" and realised:
            realised_se /= 2 * realised
    else:
        trials = len(seen.user)
        rate, error = clustered_mean(seen.loss.astype(float), seen.user, seen.weight)
        size = float(users)
        if error > _TINY:
            size = float(np.clip(rate * (1 - rate) / error**2, users, trials))
        middle = np.mean if check.bound == "interval" else np.median
        value = float(middle(seen.value))
        realised = float(middle(seen.realised))
    # Clopper-Pearson limits, for the effective sample size.
    events = rate * size
    others = size - events
    low = betaincinv(events, others + 1, _TAIL) if events > _TINY else 0.0
    high = betaincinv(events + 1, others, 1 - _TAIL) if others > _TINY else 1.0
    return Figures(
        violation_rate=rate,
        ci_low=float(low),
        ci_high=float(high),
        value=value,
        realised=realised,
        realised_se=realised_se,
        tightness=value / realised if realised else 0.0,
        vacuous=float(seen.vacuous.mean()),
        trials=trials,
        users=users,
    )


def start_replay(
    engine: Engine, split: Split, query: Query, depth: Depth, seed: int = 0
) -> ModelReplay:
    if isinstance(engine, RatingsEngine):
        return RatingReplay(engine, split, query, depth, seed)
    assert isinstance(engine, InteractionsEngine)
    return ListReplay(engine, split, query, depth, seed)


def check_new_rows(engine: Engine, new: Ratings, query: Query, depth: Depth) -> list[Finding]:
    """An audit of a saved model, whose test rows are those that came after it."""
    split = continued(engine.model.ratings, new)
    return judge(start_replay(engine, split, query, depth).observe(), engine.model.track)


def record_findings(track: TrackRecord, findings: Iterable[Finding], date: str) -> TrackRecord:
    """Nothing in a track record is about a single user, so a batch of very few is left out."""
    checked = []
    for finding in findings:
        check = finding.check
        users = finding.figures.users
        if check.is_main and (check.gates or check.status == ESTIMATE) and users >= _FEWEST_USERS:
            outcome = finding.promised, finding.observed, users, finding.verdict
            checked.append((TrackEntry(date, check.promise, *outcome), finding.evidence))
    return track.add_batch(checked)
