"""The bounds on one user's unrated items: their values, and the status that premises earn."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, stream
from cfgraph.base.errors import PluginError
from cfgraph.base.memo import Memo
from cfgraph.base.threads import once
from cfgraph.bounds import wording
from cfgraph.bounds.bound import Bound, Value
from cfgraph.bounds.formulas import rademacher
from cfgraph.bounds.formulas.losses import (
    METRICS,
    lipschitz,
    loss_range,
    losses,
    measure,
    to_metric,
    trivial,
)
from cfgraph.bounds.formulas.rademacher import counting_bound
from cfgraph.bounds.formulas.sequential import sequential_bound
from cfgraph.bounds.formulas.stability import HeldOut, held_out_limit, served_error, stability_slack
from cfgraph.bounds.proved import premises
from cfgraph.bounds.proved.references import Reference, References, Refitter
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.learners.registry import registry
from cfgraph.plugin import BoundMethod

# These limit the work, and every bound holds for any number of them.
_DRAWS = 32  # of signs, for the Rademacher bound
_COMPLEXITY_DRAWS = 8  # for the complexity, which is only shown
_SPLITS = 8
_ORDERS = 8
_SAMPLING_SHARE = 0.1  # of δ, for the supremum's estimate, which gains little from more
# For one user, more held-out ratings shrink the slack faster than they worsen the refits.
_HELD_OUT_SHARE = 0.8


class Evidence:
    """One user's served predictions on X. It needs at least one rated and one unrated item."""

    def __init__(self, user: UserPredictor) -> None:
        self.user = user
        self.trained = user.trained
        self.scale = user.task.graph.scale
        self.unrated = user.task.unrated
        self.sizes = user.length, len(self.unrated)
        self.task = user.task.about(np.concatenate([user.task.rated, self.unrated]))

    @once
    def predictions(self) -> Floats:
        return self.user.predict(self.task.targets)

    @property
    def on_unrated(self) -> Floats:
        return self.predictions[self.user.length :]

    def carried_from(self, other: "Evidence", found: Value) -> Value:
        """A bound on another predictor's error, plus its distance from this one on U."""
        if other is self:
            return found
        apart = measure(found.metric, self.on_unrated, other.on_unrated, self.scale)
        return found._replace(value=found.value + apart)

    def training_loss(self, metric: str) -> float:
        on_rated = self.predictions[: len(self.task.rated)]
        return float(losses(metric, on_rated, self.task.ratings, self.scale).mean())

    def _declared(self, method: str, shape: tuple[int, ...] = (), sign: int = 1) -> Floats | None:
        result = self.trained.ask(method, self.task, shape)
        if result is not None and (sign * np.asarray(result) < 0).any():
            who = f"The learner '{self.trained.learner.name}'"
            raise PluginError(f"{who} returned {result} from {method}(): wrong sign.")
        return result

    def _with_slack(self, metric: str, slack: float, complexity: float) -> Value:
        return Value(metric, to_metric(metric, self.training_loss(metric) + slack), complexity)

    def uniform_stability(self, delta: float) -> Iterator[Value]:
        score = self._declared("stability")
        if score is None:
            return
        for metric in ("rmse", "mae"):
            beta = float(score) * lipschitz(metric, self.scale)
            slack = stability_slack(beta, loss_range(metric, self.scale), *self.sizes, delta)
            yield self._with_slack(metric, slack, beta)

    def rademacher(self, delta: float) -> Iterator[Value]:
        m, u = self.sizes
        scale = self.scale
        chance = rademacher.sign_probability(m, u)
        ball = self._declared("norm_ball", (2,))
        if ball is not None:
            complexity = rademacher.ball_supremum(ball[0], ball[1], 0.5) / (m + u)
            for metric in ("rmse", "mae"):
                # Contraction: clipping and the loss stretch the supremum by at most this much.
                top = lipschitz(metric, scale) * rademacher.ball_supremum(ball[0], ball[1], chance)
                slack = rademacher.rademacher_slack(top, loss_range(metric, scale), m, u, delta)
                yield self._with_slack(metric, slack, complexity)
        labelled = self._labelling_supremum(chance, delta)
        if labelled is not None:
            top, complexity, left = labelled
            # The loss is (1 - yq)/2 and the signs are symmetric, so the labels y drop out.
            slack = rademacher.rademacher_slack(top / 2, 1.0, m, u, left)
            yield self._with_slack("error_rate", slack, complexity)

    def _labelling_supremum(self, chance: float, delta: float) -> tuple[float, float, float] | None:
        """E sup σᵀq or a limit on it, R(H|G), and the δ that this leaves."""
        task = self.task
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

    def plugged(self, method: BoundMethod, delta: float) -> list[Value]:
        with method.blamed("bounding"):
            found = method.bound(self.task, self.predictions.copy(), delta)
            values = [Value(metric, float(value)) for metric, value in found.items()]
        if not all(metric in METRICS and 0 <= value < np.inf for metric, value, _ in values):
            raise PluginError(f"The bound '{method.name}' must give finite values for {METRICS}.")
        return values

    def measured_stability(self, reference: Reference, delta: float) -> Iterator[Value]:
        """From refits on a fifth of the ratings. `reference` must be free of this user."""
        m, u = self.sizes
        scale = self.scale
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
        for metric in METRICS:
            value = sequential_bound(metric, prefixes, self.on_unrated, self.scale, delta)
            yield Value(metric, value)


# Each bound of the papers, with the method of `Evidence` that gives its values.
_OF_THE_PAPERS = {
    "uniform-stability": Evidence.uniform_stability,
    "rademacher": Evidence.rademacher,
    "counting": Evidence.counting,
}


class _Found(NamedTuple):
    """A bound's values, and what they rest on beyond the premises that all these bounds share."""

    name: str
    values: list[Value]
    status: str = "proved"
    note: str = ""
    faults: Sequence[str] = ()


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
        every = [found for found in self._find(evidence, delta, kinds) if found.values]
        known = [*faults, *premises.find_faults(user, user.task.graph)]
        if every and not known:
            known = premises.own_draw_faults(user, self.references)
        return (row for found in every for row in _make_rows(found, evidence, delta, known))

    def _find(
        self, evidence: Evidence, delta: float, kinds: Collection[str] | None
    ) -> Iterator[_Found]:
        served = evidence.trained
        scale = evidence.scale
        held = evidence.task.graph._user
        if not evidence.user.length:
            if is_wanted("sequential", kinds):
                values = [Value(m, trivial(m, evidence.on_unrated, scale)) for m in METRICS]
                yield _Found("sequential", values, note="; no ratings, so it is trivial")
            return
        status, trust = premises.trust_in(served)
        leaks = (
            [f"{served.leak} saw this user's ratings"] if served.leak and held is not None else []
        )
        # Settings chosen with this user's help are one of a fixed grid: δ is shared over it.
        settings = 1 if held is None else self.choices

        if is_wanted("stability", kinds) and scale.width:
            # A plugin is refitted itself, so that the bound is about the plugin's own stability.
            find = self.references.free_of if served.is_trusted else self.references.own
            values = list(evidence.measured_stability(find(held, served), delta))
            yield _Found("stability", values, status, trust, [] if served.is_trusted else leaks)

        names = [name for name in _OF_THE_PAPERS if is_wanted(name, kinds)]
        if names:
            shared = f"; δ is shared over {settings:,} settings" if settings > 1 else ""
            plain = self.references.plain(evidence.user)
            about = evidence if plain is evidence.user else Evidence(plain)
            for name in names:
                found = _OF_THE_PAPERS[name](about, delta / settings)
                values = [evidence.carried_from(about, value) for value in found]
                yield _Found(name, values, status, shared + trust, leaks)

        if is_wanted("sequential", kinds):
            values = [Value(metric, loss_range(metric, scale)) for metric in METRICS]
            if scale.width:
                values = list(evidence.sequential(self.references.free_of(held, served), delta))
            yield _Found("sequential", values)

        for name, (kind, _) in registry.all(BoundMethod).items():
            if is_wanted(name, kinds):
                values = evidence.plugged(kind(), delta / settings)
                note = f"; the plugin's bound is correct. {kind.assumes}".rstrip(". ")
                yield _Found(name, values, "claimed", note, leaks)


def _make_rows(
    found: _Found, evidence: Evidence, delta: float, known_faults: list[str]
) -> Iterator[Bound]:
    m, u = evidence.sizes
    pool = premises.describe_pool(evidence.user.candidates is not None)
    faults = [*known_faults, *found.faults]
    needs = (
        f"the rated items were a random draw from {pool}; the graph and settings do not depend on "
        f"this user's ratings; {premises.on_the_scale(evidence.scale)}{found.note}"
    )
    for value in found.values:
        worst = trivial(value.metric, evidence.on_unrated, evidence.scale)
        bound = value.as_bound(found.name, "user", found.status, delta, worst)
        bound = wording.judge_premises(bound._replace(m=m, u=u), needs, faults)
        error = wording.predicted(value.metric, value.value, f"their {u:,} unrated items")
        claim = (
            f"if this user's rated items were a random draw from {pool}, then with "
            f"{wording.confidence(delta)} confidence {error}"
        )
        yield wording.in_words(bound, claim, faults, [wording.NOT_THE_BEST])
