"""The proved bounds beside the true errors. X is each user's own items, whose ratings are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, stream
from cfgraph.base.threads import parallel
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.calibrated.holdout import HoldoutUser
from cfgraph.bounds.formulas.losses import METRICS, losses, to_metric
from cfgraph.bounds.proved import asked, premises
from cfgraph.bounds.proved.draw import refutation
from cfgraph.bounds.proved.population import Member, PopulationBounds
from cfgraph.bounds.proved.transductive import Evidence
from cfgraph.data.histories import History
from cfgraph.evaluation.promises.tally import Observed
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.model.model import Model
from cfgraph.ranking.ratings.guarantees import ExplicitGuarantees

_MOST_DRAWS = 400
_SLOW_DRAWS = 60  # for learners without closed forms, on more than `_FEW_ITEMS`
_FEW_ITEMS = 1000
_LONGEST_DRAW = 200
_QUESTIONS = 20


class _Outcome(NamedTuple):
    row: int
    mean_losses: dict[str, float]  # on the hidden ratings, by metric
    bounds: list[Bound]
    member: Member | None
    answers: asked.Answers


@dataclass(frozen=True, eq=False)
class ProvedAudit:
    model: Model
    guarantees: ExplicitGuarantees
    delta: float

    def run(
        self, users: Sequence[HoldoutUser], is_redrawn: bool, seed: int
    ) -> Iterator[tuple[Bound, Observed]]:
        """Unless the histories are redrawn at random, they may well be refuted as a draw."""
        trained = self.guarantees.predictors.trained
        references = self.guarantees.proved.references
        if not trained.graph.scale.width:
            return
        random = stream(seed, "draws")
        is_fast = trained.offers("refits") or trained.graph.size < _FEW_ITEMS
        chosen = random.permutation(len(users))[: _MOST_DRAWS if is_fast else _SLOW_DRAWS]
        draws = [_redrawn(users[at], random) if is_redrawn else users[at] for at in chosen]
        faults = []
        if not is_redrawn and (how := refutation(map(self._predictor, draws), references)):
            faults.append(premises.no_random_draw("the audited users", how))
        population = PopulationBounds(trained, references, None, faults)

        lengths = np.array([len(each.history.items) for each in draws])
        is_threaded = trained.gains_from_threads(lengths)
        found = parallel(lambda u: self._of(u, population), draws, "Auditing bounds", is_threaded)
        outcomes = [outcome for outcome in found if outcome is not None]
        for outcome in outcomes:
            for bound in outcome.bounds:
                error = to_metric(bound.metric, outcome.mean_losses[bound.metric])
                yield bound, Observed.against(bound, outcome.row, error)

        rows = np.array([outcome.row for outcome in outcomes])
        members = [outcome.member for outcome in outcomes if outcome.member]
        answers = [outcome.answers for outcome in outcomes]
        shared = (
            *population.bounds(members, self.delta),
            *asked.population_bounds(answers, self.delta),
        )
        for bound in shared:
            means = np.array([outcome.mean_losses[bound.metric] for outcome in outcomes])
            yield bound, Observed.against(bound, rows, means)

    def _predictor(self, each: HoldoutUser) -> UserPredictor:
        own_items = np.append(each.history.items, each.hidden.items)
        return self.guarantees.predictors.of(each.row, each.history, own_items)

    def _of(self, each: HoldoutUser, population: PopulationBounds) -> _Outcome | None:
        user = self._predictor(each)
        hidden = each.hidden.take(np.isin(each.hidden.items, user.task.items))
        if not (len(hidden.items) and user.length):
            return None
        scale = user.task.graph.scale
        predictions = user.predict(hidden.items)
        mean_losses = {
            metric: float(losses(metric, predictions, hidden.values, scale).mean())
            for metric in METRICS
        }
        ids = self.model.catalogue.ids
        questions = asked.draw_questions(user, str(each.row), hidden.items, ids, _QUESTIONS)
        ratings = _ratings_of(questions, hidden)
        answers = asked.Answers(questions.predictions, ratings, questions.pool)
        bounds = [
            *self.guarantees.proved.of(Evidence(user), self.delta, None, population.faults),
            *asked.user_bounds(answers, self.delta),
        ]
        member = population.member(user, str(each.row))
        return _Outcome(each.row, mean_losses, bounds, member, answers)


def _redrawn(user: HoldoutUser, random: np.random.Generator) -> HoldoutUser:
    """A third of their ratings become the history."""
    every = user.ratings
    size = len(every.items)
    drawn, rest = np.split(random.permutation(size), [min(-(-size // 3), _LONGEST_DRAW)])
    return HoldoutUser(user.row, every.take(drawn), every.take(rest))


def _ratings_of(questions: asked.Questions, hidden: History) -> Floats:
    order = hidden.items.argsort()
    return hidden.values[order[np.searchsorted(hidden.items, questions.items, sorter=order)]]
