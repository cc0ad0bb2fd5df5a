"""Every bound for one user, with the status that its premises earn."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.bounds.losses import METRICS, loss_range, to_metric, trivial
from cfgraph.bounds.record import Bound
from cfgraph.guarantees.calibration import Calibration, further_ratings
from cfgraph.guarantees.episodes import typical_spread
from cfgraph.guarantees.outside import Outside
from cfgraph.guarantees.transductive import Evidence, Value
from cfgraph.plugin import BoundMethod, Learner, Task
from cfgraph.registry import registry
from cfgraph.serving.fitted import Fitted, all_ratings

_PICKED = "the candidates omit items that this user rated, so these are no random draw from them"
REFITTED = {
    "refit": "the model was refitted after calibration",
    "stale": "the model was updated after calibration",
}
TOO_FEW = "too little data to calibrate, so this is the trivial bound"


@dataclass(frozen=True, eq=False)
class Question:
    """What is being certified for one user."""

    task: Task
    picked: bool  # the candidates do not contain S, so they may have been chosen from it
    delta: float

    @classmethod
    def of(cls, task: Task, candidates: Indices | None, delta: float) -> "Question":
        picked = candidates is not None and not np.isin(task.rated, candidates).all()
        return cls(task, picked, delta)


@dataclass(frozen=True, eq=False)
class Certifier:
    served: Fitted
    outside: Outside
    untuned: Learner | None  # the learner with only the settings that the user fixed
    choices: int  # the size of the grid that the other settings were chosen from
    calibration: Calibration | None

    def bounds(self, question: Question, wanted: Collection[str] | None = None) -> Iterator[Bound]:
        """`wanted` names the kinds of bound to compute; None is all."""
        evidence = Evidence(self.served, question.task)
        if not len(evidence.unrated):
            return
        if wanted is None or set(wanted) - {"calibrated"}:
            yield from self._transductive(question, evidence, wanted)
        if wanted is None or "calibrated" in wanted:
            for metric in METRICS:
                yield self.user_bound(question, metric, evidence.on_unrated)
            for metric in METRICS:
                yield self.population_bound(question, metric)

    def _premises(self, question: Question) -> tuple[str, list[str]]:
        """The three premises in words, and the reasons why one is known to fail."""
        scale = question.task.graph.scale
        pool = "the catalogue" if question.task.universe is None else "candidates fixed beforehand"
        origin = "" if scale.declared else " (inferred; declare it with --scale)"
        premises = (
            f"the rated items were a random draw from {pool}; the graph and settings do not depend "
            f"on this user's ratings; unseen ratings lie in {scale}{origin}"
        )
        faults = [_PICKED] if question.picked else []
        return premises, faults + self._scale_faults(question, must_be_free=True)

    def _scale_faults(self, question: Question, must_be_free: bool) -> list[str]:
        view, scale = question.task.graph, question.task.graph.scale
        if scale.outside(all_ratings(question.task)[1]).any():
            return ["this user has ratings outside the inferred scale (declare it with --scale)"]
        if must_be_free and not scale.declared and not view._moments.spans_scale:
            return ["the inferred scale may rest on this user's ratings (declare it with --scale)"]
        return []

    def _transductive(
        self, question: Question, evidence: Evidence, wanted: Collection[str] | None
    ) -> Iterator[Bound]:
        user, delta, (m, u) = question.task.graph._user, question.delta, evidence.sizes
        premises, faults = self._premises(question)

        def row(name: str, found: Value, status: str, faults: list[str], note: str = "") -> Bound:
            ceiling = trivial(found.metric, evidence.on_unrated, self.served.graph.scale)
            assumes = premises + note
            if faults:
                status, assumes = (
                    "heuristic",
                    f"not a guarantee: {'; '.join(faults)}. It needs: {assumes}",
                )
            vacuous = bool(found.value >= ceiling)
            return Bound(
                name, "user", found.metric, "upper", found.value, found.complexity, delta, status,
                vacuous, m, u, assumes,
            )  # fmt: skip

        if not m:
            for metric in METRICS if wanted is None or "sequential" in wanted else ():
                found = Value(metric, trivial(metric, evidence.on_unrated, self.served.graph.scale))
                yield row("sequential", found, "proved", faults, "; no ratings, so it is trivial")
            return

        leaks = [f"{self.served.leak} saw this user's ratings"] if user and self.served.leak else []
        # Settings chosen with this user's help are one of a fixed grid: δ is shared over it.
        share = self.choices if user else 1
        note = f"; δ is shared over {share:,} settings" if share > 1 else ""
        status = "proved" if self.served.is_built_in else "claimed"
        note += "" if self.served.is_built_in else "; what the plugin declares is true"
        for name in ("stability", "rademacher", "counting"):
            if wanted is None or name in wanted:
                for found in getattr(evidence, name)(delta / share):
                    yield row(name, found, status, faults + leaks, note)
        if wanted is None or "sequential" in wanted:
            free = self.outside.free_of(user, self.served, self.untuned if user else None)
            for found in self._sequential(evidence, free, delta):
                yield row("sequential", found, "proved", faults)
        for name, (kind, _) in registry.all(BoundMethod).items():
            if wanted is None or name in wanted:
                for found in evidence.plugged(kind(), delta / share):
                    claim = f"; the plugin's bound is correct. {kind.assumes}".rstrip(". ")
                    yield row(name, found, "claimed", faults + leaks, claim)

    def _sequential(self, evidence: Evidence, free: tuple, delta: float) -> Iterator[Value]:
        scale = self.served.graph.scale
        if not scale.width:
            return (Value(metric, loss_range(metric, scale)) for metric in METRICS)
        return evidence.sequential(free[0], free[1], delta)

    def _calibrated(
        self, question: Question, scope: str, found: Value, ceiling: float, about: str
    ) -> Bound:
        task = question.task
        source = "held out" if self.calibration is None else self.calibration.source
        caveats = [REFITTED[source]] if source in REFITTED else []
        if task.graph._user and self.served.leak and source != "file" and not caveats:
            caveats = [f"{self.served.leak} saw this user's ratings, but no calibration user's"]
        status = "approximate" if caveats else "calibrated"
        assumes = "; ".join([about, *caveats])
        faults = self._scale_faults(question, must_be_free=False)
        faults += [_PICKED] if question.picked and scope != "population" else []
        if faults:
            status, assumes = "heuristic", f"not a guarantee: {'; '.join(faults)}. It is {assumes}"
        value = found.value
        if not math.isfinite(value):
            value, assumes = ceiling, f"{TOO_FEW}; {assumes}"
        m = len(task.rated)
        size = (
            np.count_nonzero(task.graph._in_catalogue)
            if task.universe is None
            else len(task.universe)
        )
        return Bound(
            "calibrated", scope, found.metric, "upper", value, 0.0, question.delta, status,
            bool(value >= ceiling), m, int(size) - m, assumes,
        )  # fmt: skip

    def user_bound(self, question: Question, metric: str, predictions: Floats) -> Bound:
        """`predictions` stand for the items that the user may rate, and decide vacuity."""
        task, scale = question.task, self.served.graph.scale
        m, value, peers = len(task.rated), math.inf, 0
        if self.calibration is not None:
            typical = typical_spread(self.served, task)
            value, peers = self.calibration.user_bound(metric, m, typical, question.delta)
        about = (
            f"about {further_ratings(m)} further ratings {self._kind_of_ratings()}, if this user "
            f"is like the {peers:,} calibration users with about as long a history; it holds on "
            "average over such users, not for each one, and tastes may drift"
        )
        worst = to_metric(metric, loss_range(metric, scale))
        ceiling = trivial(metric, predictions, scale) if math.isfinite(value) else worst
        return self._calibrated(question, "user", Value(metric, value), ceiling, about)

    def can_calibrate(self, question: Question, metric: str) -> bool:
        calibration, m = self.calibration, len(question.task.rated)
        return (
            calibration is not None
            and calibration.user_bound(metric, m, 1.0, question.delta)[0] < math.inf
        )

    def _kind_of_ratings(self) -> str:
        from_file = self.calibration is not None and self.calibration.source in ("file", "stale")
        return (
            "like the calibration file's" if from_file else "like those users chose to give so far"
        )

    def population_bound(self, question: Question, metric: str) -> Bound:
        users = 0 if self.calibration is None else self.calibration.users
        value = math.inf
        if self.calibration is not None and users:
            value = self.calibration.population_bound(metric, question.delta)
        about = (
            f"about the average over users of their error on ratings {self._kind_of_ratings()}, "
            f"if they are like the {users:,} calibration users"
        )
        ceiling = to_metric(metric, loss_range(metric, self.served.graph.scale))
        return self._calibrated(question, "population", Value(metric, value), ceiling, about)

    def risk_bound(self, question: Question, risk: float) -> Bound:
        about = (
            f"about the share of dislikes among ratings {self._kind_of_ratings()} that pass the "
            "risk filter, averaged over users like the calibration users; the top of a list is a "
            "further selection"
        )
        passes = (
            self.calibration and self.calibration.risk_threshold(risk, question.delta) < math.inf
        )
        found = Value("error_rate", risk if passes else math.inf)
        return self._calibrated(question, "list", found, 1.0, about)
