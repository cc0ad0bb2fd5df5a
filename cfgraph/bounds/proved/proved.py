"""The bounds on one user's unrated items, with the status that their premises earn."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cfgraph.base.memo import Memo
from cfgraph.bounds import wording
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.formulas.losses import METRICS, loss_range, trivial
from cfgraph.bounds.proved import premises
from cfgraph.bounds.proved.draw import refute_own_draw
from cfgraph.bounds.proved.references import References
from cfgraph.bounds.proved.transductive import Evidence, Value
from cfgraph.learners.registry import registry
from cfgraph.plugin import BoundMethod

# Each bound of the papers, with the method of `Evidence` that gives its values.
_OF_THE_PAPERS = {
    "uniform-stability": Evidence.uniform_stability,
    "rademacher": Evidence.rademacher,
    "counting": Evidence.counting,
}
PLUGIN_PREMISE = "; what the plugin declares and computes is true"


class _Found(NamedTuple):
    """A value, and what it rests on beyond the premises that all these bounds share."""

    name: str
    value: Value
    status: str = "proved"
    faults: Sequence[str] = ()
    note: str = ""


def is_wanted(name: str, kinds: Collection[str] | None) -> bool:
    return kinds is None or name in kinds


@dataclass(frozen=True, eq=False)
class ProvedBounds:
    references: References
    choices: int  # the size of the grid that the served settings were chosen from
    memo: Memo = field(default_factory=Memo, init=False)  # what holds for every call

    def compute(
        self,
        evidence: Evidence,
        delta: float,
        kinds: Collection[str] | None,
        faults: Sequence[str] = (),
    ) -> Iterator[Bound]:
        """The user must have an unrated item. `faults` are what is known of the whole call."""
        user = evidence.user
        if not user.length:
            every = list(self._without_ratings(evidence, kinds))
        else:
            every = [
                *self._measured(evidence, delta, kinds),
                *self._of_the_papers(evidence, delta, kinds),
                *self._sequential(evidence, delta, kinds),
                *self._of_plugins(evidence, delta, kinds),
            ]
        known = [*faults, *premises.find_faults(user, user.task.graph)]
        if every and not known and (how := refute_own_draw(user, self.references)):
            known.append(premises.no_random_draw("this user", how))
        return (_make_row(found, evidence, delta, known) for found in every)

    def _without_ratings(
        self, evidence: Evidence, kinds: Collection[str] | None
    ) -> Iterator[_Found]:
        for metric in METRICS if is_wanted("sequential", kinds) else ():
            value = Value(metric, trivial(metric, evidence.on_unrated, evidence.task.graph.scale))
            yield _Found("sequential", value, note="; no ratings, so it is trivial")

    def _measured(
        self, evidence: Evidence, delta: float, kinds: Collection[str] | None
    ) -> Iterator[_Found]:
        """A plugin is refitted itself, so that the bound is about the plugin's own stability."""
        served = evidence.trained
        view = evidence.task.graph
        if not (is_wanted("stability", kinds) and view.scale.width):
            return
        if served.is_trusted:
            reference = self.references.free_of(view._user, served)
            for value in evidence.measured_stability(reference, delta):
                yield _Found("stability", value)
        else:
            reference = self.references.own(view._user, served)
            for value in evidence.measured_stability(reference, delta):
                yield _Found("stability", value, "claimed", _find_leaks(evidence), PLUGIN_PREMISE)

    def _settings(self, evidence: Evidence) -> int:
        """Settings chosen with this user's help are one of a fixed grid: δ is shared over it."""
        return 1 if evidence.task.graph._user is None else self.choices

    def _of_the_papers(
        self, evidence: Evidence, delta: float, kinds: Collection[str] | None
    ) -> Iterator[_Found]:
        names = [name for name in _OF_THE_PAPERS if is_wanted(name, kinds)]
        if not names:
            return
        settings = self._settings(evidence)
        note = f"; δ is shared over {settings:,} settings" if settings > 1 else ""
        status = "proved"
        if not evidence.trained.is_trusted:
            status = "claimed"
            note += PLUGIN_PREMISE
        plain = self.references.plain(evidence.user)
        about = evidence if plain is evidence.user else Evidence(plain)
        for name in names:
            for value in _OF_THE_PAPERS[name](about, delta / settings):
                carried = evidence.carried_from(about, value)
                yield _Found(name, carried, status, _find_leaks(evidence), note)

    def _sequential(
        self, evidence: Evidence, delta: float, kinds: Collection[str] | None
    ) -> Iterator[_Found]:
        if not is_wanted("sequential", kinds):
            return
        view = evidence.task.graph
        if view.scale.width:
            reference = self.references.free_of(view._user, evidence.trained)
            values = list(evidence.sequential(reference, delta))
        else:
            values = [Value(metric, loss_range(metric, view.scale)) for metric in METRICS]
        for value in values:
            yield _Found("sequential", value)

    def _of_plugins(
        self, evidence: Evidence, delta: float, kinds: Collection[str] | None
    ) -> Iterator[_Found]:
        for name, (kind, _) in registry.all(BoundMethod).items():
            if is_wanted(name, kinds):
                note = f"; the plugin's bound is correct. {kind.assumes}".rstrip(". ")
                for value in evidence.plugged(kind(), delta / self._settings(evidence)):
                    yield _Found(name, value, "claimed", _find_leaks(evidence), note)


def _find_leaks(evidence: Evidence) -> list[str]:
    leak = evidence.trained.leak
    if leak is None or evidence.task.graph._user is None:
        return []
    return [f"{leak} saw this user's ratings"]


def _make_row(found: _Found, evidence: Evidence, delta: float, known_faults: list[str]) -> Bound:
    metric, value, complexity = found.value
    m, u = evidence.sizes
    scale = evidence.task.graph.scale
    pool = premises.describe_pool(evidence.user.candidates is not None)
    faults = [*known_faults, *found.faults]
    status, assumes = premises.judge_premises(
        found.status,
        f"the rated items were a random draw from {pool}; the graph and settings do not depend on "
        f"this user's ratings; {premises.on_the_scale(scale)}{found.note}",
        faults,
    )
    bound = Bound(
        bound=found.name,
        scope="user",
        metric=metric,
        side="upper",
        value=value,
        complexity=complexity,
        delta=delta,
        status=status,
        vacuous=bool(value >= trivial(metric, evidence.on_unrated, scale)),
        m=m,
        u=u,
        assumes=assumes,
    )
    error = wording.predicted(metric, value, f"their {u:,} unrated items")
    claim = (
        f"if this user's rated items were a random draw from {pool}, then with "
        f"{wording.confidence(delta)} confidence {error}"
    )
    return wording.in_words(bound, claim, faults, [wording.NOT_THE_BEST])
