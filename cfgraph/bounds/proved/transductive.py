"""The values of the bounds about one user's unrated items. `proved` gives them a status."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, stream
from cfgraph.base.errors import PluginError
from cfgraph.base.threads import once
from cfgraph.bounds.formulas import rademacher
from cfgraph.bounds.formulas.counting import counting_bound
from cfgraph.bounds.formulas.losses import METRICS, lipschitz, loss_range, losses, to_metric
from cfgraph.bounds.formulas.refits import served_error
from cfgraph.bounds.formulas.sequential import sequential_bound
from cfgraph.bounds.formulas.stability import HeldOut, held_out_limit, stability_slack
from cfgraph.bounds.proved.refitting import Reference, Refitter
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.plugin import BoundMethod, Task

# These limit the work, and every bound holds for any number of them.
_DRAWS = 32  # of signs, for the Rademacher bound
_COMPLEXITY_DRAWS = 8  # for the complexity, which is only shown
_SPLITS = 8
_ORDERS = 8
_SAMPLING_SHARE = 0.1  # of δ, for the supremum's estimate, which gains little from more
# For one user, more held-out ratings shrink the slack faster than they worsen the refits.
_HELD_OUT_SHARE = 0.8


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
