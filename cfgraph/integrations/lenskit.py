"""cfgraph as a scorer component of LensKit 2026 or later."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from lenskit.data import Dataset, ItemList, QueryInput, RecQuery
from lenskit.pipeline import Component
from lenskit.training import Trainable, TrainingOptions

from cfgraph.answers.scores import predicted_ratings, relevance_scores
from cfgraph.base.errors import CfgraphError, require_choice
from cfgraph.base.notices import muted
from cfgraph.ratings.read import read_ratings
from cfgraph.serving.audience import Histories, merged
from cfgraph.training.fit import fit
from cfgraph.training.model import Model
from cfgraph.training.plan import FitOptions, make_plan

__all__ = ["GraphConfig", "GraphScorer"]


@dataclass(kw_only=True)
class GraphConfig:
    """`score` is "relevance" for top-N lists, or "rating". The rest is as in `Recommender`."""

    score: Literal["relevance", "rating"] = "relevance"
    learner: str = "auto"
    graph: str = "ratings"
    settings: dict[str, Any] = field(default_factory=dict)
    feedback: str = "auto"
    select: str = "auto"
    seed: int = 0


class GraphScorer(Component[ItemList], Trainable):
    """Scores items from the query's history, or else from the user's training rows."""

    config: GraphConfig
    _model: Model | None = None

    def is_trained(self) -> bool:
        return self._model is not None

    def train(self, data: Dataset, options: TrainingOptions | None = None) -> None:
        if self.is_trained() and options is not None and not options.retrain:
            return
        config, frame = self.config, data.interactions().pandas(ids=True)
        require_choice("score", config.score, ("relevance", "rating"))
        columns = [name for name in ("user_id", "item_id", "rating", "timestamp") if name in frame]
        feedback = (
            "ratings" if config.score == "rating" and config.feedback == "auto" else config.feedback
        )
        chosen = FitOptions(
            learner=config.learner, graph=config.graph, settings=config.settings,
            select=config.select, calibrate=False, seed=config.seed,
        )  # fmt: skip
        with muted():
            ratings = read_ratings(frame[columns], feedback=feedback)
            if config.score == "rating" and not ratings.is_rated:
                raise CfgraphError('score="rating" needs ratings. Use score="relevance".')
            model = fit(ratings, make_plan(chosen, ratings.feedback))
        self._model = model.completed() if config.score == "relevance" else model

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        if self._model is None:
            raise CfgraphError("This GraphScorer is not trained. Train its pipeline first.")
        model, query = self._model, RecQuery.create(query)
        row = -1 if query.user_id is None else int(model.ratings.users.find([query.user_id])[0])
        history = _history(model, row, query.query_items)
        score = predicted_ratings if self.config.score == "rating" else relevance_scores
        targets = model.ratings.items.find(items.ids().tolist())
        return ItemList(items, scores=score(model, row, history, targets).astype(np.float32))


def _history(model: Model, row: int, given: ItemList | None) -> Histories:
    ratings = model.ratings
    own = Histories.of(ratings).take(np.array([row]))
    if given is None:
        return own
    items, values = ratings.items.find(given.ids().tolist()), given.field("rating")
    if values is None or not ratings.is_rated:
        values = np.full(len(items), np.nan if ratings.is_rated else 1.0)
    known = items >= 0
    history = merged(
        1, np.zeros(known.sum(), int), items[known], values[known].astype(float), None, False
    )
    # The pipeline's own lookup gives a user's training items, whose counts and dates are known.
    same = np.array_equal(history.items, own.items)
    return (
        own
        if same and (not ratings.is_rated or np.allclose(history.values, own.values))
        else history
    )
