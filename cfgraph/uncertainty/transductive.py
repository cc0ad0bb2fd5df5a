"""The values of the bounds about one user's unrated items. `proved` gives them a status."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, stream
from cfgraph.base.errors import PluginError
from cfgraph.base.threads import once
from cfgraph.graph.view import GraphView
from cfgraph.plugin import BoundMethod, Task
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.prediction.user import UserPredictor
from cfgraph.uncertainty.formulas import rademacher
from cfgraph.uncertainty.formulas.counting import counting_bound
from cfgraph.uncertainty.formulas.losses import METRICS, lipschitz, loss_range, losses, to_metric
from cfgraph.uncertainty.formulas.sequential import sequential_bound
from cfgraph.uncertainty.formulas.stability import stability_slack

_DRAWS = 32
_COMPLEXITY_DRAWS = 8
_LONGEST_PREFIX = 1500
_STAGE_CELLS = 4_000_000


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

    def _training_loss(self, metric: str) -> float:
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

    def stability(self, delta: float) -> Iterator[Value]:
        score, scale = self._declared("stability"), self.task.graph.scale
        for metric in ("rmse", "mae") if score is not None else ():
            beta = float(score) * lipschitz(metric, scale)  # type: ignore[arg-type]
            slack = stability_slack(beta, loss_range(metric, scale), *self.sizes, delta)
            yield Value(metric, to_metric(metric, self._training_loss(metric) + slack), beta)

    def rademacher(self, delta: float) -> Iterator[Value]:
        (m, u), scale = self.sizes, self.task.graph.scale
        chance = rademacher.sign_probability(m, u)
        if (ball := self._declared("norm_ball", (2,))) is not None:
            complexity = rademacher.ball_supremum(ball[0], ball[1], 0.5) / (m + u)
            for metric in ("rmse", "mae"):
                # Contraction: clipping and the loss stretch the supremum by at most this much.
                top = lipschitz(metric, scale) * rademacher.ball_supremum(ball[0], ball[1], chance)
                slack = rademacher.rademacher_slack(top, loss_range(metric, scale), m, u, delta)
                yield Value(
                    metric, to_metric(metric, self._training_loss(metric) + slack), complexity
                )
        if (labelled := self._labelling_supremum(chance, delta)) is not None:
            top, complexity, left = labelled
            # The loss is (1 - yq)/2 and the signs are symmetric, so the labels y drop out.
            slack = rademacher.rademacher_slack(top / 2, 1.0, m, u, left)
            yield Value("error_rate", self._training_loss("error_rate") + slack, complexity)

    def _labelling_supremum(self, chance: float, delta: float) -> tuple[float, float, float] | None:
        """E sup σᵀq or a limit on it, R(H|G), and the δ that this leaves."""
        task, ask, n = self.about_all, self.trained.ask, sum(self.sizes)
        if (exact := ask("expected_maximum", task, (), chance)) is not None:
            return float(exact), float(ask("expected_maximum", task, (), 0.5)) / n, delta
        if not self.trained.offers("maximise"):
            return None
        random = stream(task.seed, "signs", task.rated)
        thin = rademacher.draw_signs(random, _DRAWS, n, chance)
        signs = np.vstack([thin, rademacher.draw_signs(random, _COMPLEXITY_DRAWS, n, 0.5)])
        if (maxima := ask("maximise", task, (len(signs),), signs)) is None:
            return None
        top = rademacher.sampled_supremum(maxima[:_DRAWS], n, chance, delta / 10)
        return top, float(maxima[_DRAWS:].mean()) / n, 0.9 * delta

    def counting(self, delta: float) -> Iterator[Value]:
        if (log_prior := self._declared("log_prior", sign=-1)) is not None:
            m, u = self.sizes
            errors = round(self._training_loss("error_rate") * m)
            value = counting_bound(errors, m, u, float(log_prior), delta)
            yield Value("error_rate", value, -float(log_prior))

    def plugged(self, method: BoundMethod, delta: float) -> Iterator[Value]:
        with method.blamed("bounding"):
            found = method.bound(self.about_all, self.predictions.copy(), delta)
            values = [Value(metric, float(value)) for metric, value in found.items()]
        if not all(metric in METRICS and 0 <= value < np.inf for metric, value, _ in values):
            raise PluginError(f"The bound '{method.name}' must give finite values for {METRICS}.")
        return iter(values)

    def sequential(
        self, reference: TrainedLearner, view: GraphView, delta: float
    ) -> Iterator[Value]:
        """`reference` and `view` give the prefix predictors, and must be free of this user."""
        task, scale = self.task, view.scale
        # Seeded by S as well: one fixed shuffle of a sorted list is not a random order.
        order = stream(task.seed, "order", task.rated).permutation(len(task.rated))
        rated, ratings = task.rated[order], scale.clip(task.ratings[order])
        targets = np.concatenate([rated, self.unrated])
        prior = view._moments.prior(targets)
        # Having a time would tell which items are in S.
        shuffled = replace(task.about(targets).keeping(order), times=None, ages=None)
        residuals = ratings - prior[: len(rated)]
        ordered = replace(
            shuffled, graph=view, ratings=ratings, residuals=residuals, universe=task.items
        )
        lengths, stages = _prefixes(reference, ordered)
        stages += prior
        np.clip(stages, scale.low, scale.high, out=stages)
        for metric in METRICS:
            value = sequential_bound(
                metric, lengths, stages, ratings, self.on_unrated, scale, delta
            )
            yield Value(metric, value)


def _prefixes(trained: TrainedLearner, task: Task) -> tuple[Indices, Floats]:
    """Every prefix where the learner can do that at once and memory allows; else a few refits."""
    m, size = min(len(task.rated), _LONGEST_PREFIX), len(task.targets)
    count = int(np.clip(_STAGE_CELLS // size, 16, 128))
    lengths = np.unique((np.linspace(0, 1, count) ** 2 * (m - 1)).astype(int))
    lengths = np.arange(m) if m <= count else lengths
    stages = trained.ask("prefixes", task.keeping(slice(m - 1)), (len(lengths), size), lengths)
    if stages is None:
        lengths = np.unique((np.array([0, 1, 2, 4, 8, 12, 16, 24]) * m) // 32)
        stages = np.array(
            [trained.ask("complete", task.keeping(slice(t)), (size,)) for t in lengths]
        )
    return lengths, stages
