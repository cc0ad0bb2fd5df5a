"""The bounds on one user's unrated items: their values, and the status that premises earn."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, stream
from cfgraph.base.errors import PluginError
from cfgraph.base.memo import Memo
from cfgraph.base.threads import once
from cfgraph.bounds import wording
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.formulas import rademacher
from cfgraph.bounds.formulas.losses import (
    METRICS,
    lipschitz,
    loss_range,
    losses,
    to_metric,
    trivial,
)
from cfgraph.bounds.formulas.rademacher import counting_bound
from cfgraph.bounds.formulas.sequential import sequential_bound
from cfgraph.bounds.formulas.stability import HeldOut, held_out_limit, served_error, stability_slack
from cfgraph.bounds.proved import premises
from cfgraph.bounds.proved.premises import refute_own_draw
from cfgraph.bounds.proved.references import Reference, References, Refitter
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.learners.registry import registry
from cfgraph.plugin import BoundMethod, Task

# These limit the work, and every bound holds for any number of them.
_DRAWS = 32  # of signs, for the Rademacher bound
_COMPLEXITY_DRAWS = 8  # for the complexity, which is only shown
_SPLITS = 8
_ORDERS = 8
_SAMPLING_SHARE = 0.1  # of δ, for the supremum's estimate, which gains little from more
# For one user, more held-out ratings shrink the slack faster than they worsen the refits.
_HELD_OUT_SHARE = 0.8
PLUGIN_PREMISE = "; what the plugin declares and computes is true"


class Value(NamedTuple):
    metric: str
    value: float
    complexity: float = 0.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """One user's served predictions on X. It needs at least one rated and one unrated item."""

    user: UserPredictor

    @property
    def task(self) -> Task:
        return self.user.task

    @property
    def trained(self) -> TrainedLearner:
        return self.user.trained

    @once
    def unrated(self) -> Indices:
        return self.task.unrated

    @once
    def about_all(self) -> Task:
        return self.task.about(np.concatenate([self.task.rated, self.unrated]))

    @once
    def predictions(self) -> Floats:
        return self.user.predict(self.about_all.targets)

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.task.rated), len(self.unrated)

    @property
    def on_unrated(self) -> Floats:
        return self.predictions[len(self.task.rated) :]

    def carried_from(self, other: "Evidence", found: Value) -> Value:
        """A bound on another predictor's error, plus its distance from this one on U."""
        if other is self:
            return found
        apart = losses(found.metric, self.on_unrated, other.on_unrated, self.task.graph.scale)
        return found._replace(value=found.value + to_metric(found.metric, float(apart.mean())))

    def training_loss(self, metric: str) -> float:
        on_rated = self.predictions[: len(self.task.rated)]
        return float(losses(metric, on_rated, self.task.ratings, self.task.graph.scale).mean())

    def _declared(self, method: str, shape: tuple[int, ...] = (), sign: int = 1) -> Floats | None:
        result = self.trained.ask(method, self.about_all, shape)
        if result is not None and (sign * np.asarray(result) < 0).any():
            name = self.trained.learner.name
            raise PluginError(
                f"The learner '{name}' returned {result} from {method}(): wrong sign."
            )
        return result

    def uniform_stability(self, delta: float) -> Iterator[Value]:
        score = self._declared("stability")
        if score is None:
            return
        scale = self.task.graph.scale
        for metric in ("rmse", "mae"):
            beta = float(score) * lipschitz(metric, scale)
            slack = stability_slack(beta, loss_range(metric, scale), *self.sizes, delta)
            yield Value(metric, to_metric(metric, self.training_loss(metric) + slack), beta)

    def rademacher(self, delta: float) -> Iterator[Value]:
        m, u = self.sizes
        scale = self.task.graph.scale
        chance = rademacher.sign_probability(m, u)
        ball = self._declared("norm_ball", (2,))
        if ball is not None:
            complexity = rademacher.ball_supremum(ball[0], ball[1], 0.5) / (m + u)
            for metric in ("rmse", "mae"):
                # Contraction: clipping and the loss stretch the supremum by at most this much.
                top = lipschitz(metric, scale) * rademacher.ball_supremum(ball[0], ball[1], chance)
                slack = rademacher.rademacher_slack(top, loss_range(metric, scale), m, u, delta)
                yield Value(
                    metric, to_metric(metric, self.training_loss(metric) + slack), complexity
                )
        labelled = self._labelling_supremum(chance, delta)
        if labelled is not None:
            top, complexity, left = labelled
            # The loss is (1 - yq)/2 and the signs are symmetric, so the labels y drop out.
            slack = rademacher.rademacher_slack(top / 2, 1.0, m, u, left)
            yield Value("error_rate", self.training_loss("error_rate") + slack, complexity)

    def _labelling_supremum(self, chance: float, delta: float) -> tuple[float, float, float] | None:
        """E sup σᵀq or a limit on it, R(H|G), and the δ that this leaves."""
        task = self.about_all
        ask = self.trained.ask
        n = sum(self.sizes)
        exact = ask("expected_maximum", task, (), chance)
        if exact is not None:
            return float(exact), float(ask("expected_maximum", task, (), 0.5)) / n, delta
        if not self.trained.offers("maximise"):
            return None
        random = stream(task.seed, "signs", task.rated)
        thin = rademacher.draw_signs(random, _DRAWS, n, chance)
        signs = np.vstack([thin, rademacher.draw_signs(random, _COMPLEXITY_DRAWS, n, 0.5)])
        maxima = ask("maximise", task, (len(signs),), signs)
        if maxima is None:
            return None
        top = rademacher.sampled_supremum(maxima[:_DRAWS], n, chance, _SAMPLING_SHARE * delta)
        return top, float(maxima[_DRAWS:].mean()) / n, (1 - _SAMPLING_SHARE) * delta

    def counting(self, delta: float) -> Iterator[Value]:
        log_prior = self._declared("log_prior", sign=-1)
        if log_prior is not None:
            m, u = self.sizes
            errors = round(self.training_loss("error_rate") * m)
            value = counting_bound(errors, m, u, float(log_prior), delta)
            yield Value("error_rate", value, -float(log_prior))

    def plugged(self, method: BoundMethod, delta: float) -> Iterator[Value]:
        with method.blamed("bounding"):
            found = method.bound(self.about_all, self.predictions.copy(), delta)
            values = [Value(metric, float(value)) for metric, value in found.items()]
        if not all(metric in METRICS and 0 <= value < np.inf for metric, value, _ in values):
            raise PluginError(f"The bound '{method.name}' must give finite values for {METRICS}.")
        return iter(values)

    def measured_stability(self, reference: Reference, delta: float) -> Iterator[Value]:
        """From refits on a fifth of the ratings. `reference` must be free of this user."""
        m, u = self.sizes
        scale = self.task.graph.scale
        k = max(int(_HELD_OUT_SHARE * m), 1)
        splits = Refitter(reference, self.task, self.unrated).splits(k, _SPLITS)
        for metric in METRICS:
            held_out = HeldOut(splits.held_out_losses(metric), k / u)
            limit = held_out_limit(metric, [held_out], k, loss_range(metric, scale), delta)
            value = served_error(metric, limit, splits.gap(metric, self.on_unrated))
            yield Value(metric, value, float(held_out.losses.mean()) - self.training_loss(metric))

    def sequential(
        self, reference: Reference, delta: float, orders: int = _ORDERS
    ) -> Iterator[Value]:
        """`reference` gives the prefix predictors, and must be free of this user."""
        prefixes = Refitter(reference, self.task, self.unrated).prefixes(orders)
        scale = self.task.graph.scale
        for metric in METRICS:
            yield Value(metric, sequential_bound(metric, prefixes, self.on_unrated, scale, delta))


# Each bound of the papers, with the method of `Evidence` that gives its values.
_OF_THE_PAPERS = {
    "uniform-stability": Evidence.uniform_stability,
    "rademacher": Evidence.rademacher,
    "counting": Evidence.counting,
}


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
