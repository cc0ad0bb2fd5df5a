"""cfgraph as a scorer component of LensKit 2026 or later."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from lenskit.data import Dataset, ItemList, QueryInput, RecQuery
from lenskit.pipeline import Component
from lenskit.training import Trainable, TrainingOptions

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError, require_choice
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.histories import merged
from cfgraph.data.rows import Rows
from cfgraph.data.times import UNDATED
from cfgraph.data.users import UserBatch
from cfgraph.integrations.training import train_for_host
from cfgraph.model.engine import Engine
from cfgraph.model.fit.declared import FitOptions
from cfgraph.model.fit.fit import FitInputs
from cfgraph.model.fit.job import Purpose
from cfgraph.model.model import Model

__all__ = ["GraphConfig", "GraphScorer"]


@dataclass(kw_only=True)
class GraphConfig:
    """The settings of a `GraphScorer`, which also takes them as keywords.

    Attributes:
        score: "relevance" for top-N lists, or "rating" for predicted ratings.
        learner: The learner's name. "auto" is the default for the kind of feedback.
        graph: The name of the way that the item graph is built.
        settings: Settings to fix instead of tuning them, such as `{"ridge": 0.5}`.
        feedback: "ratings", "likes", "interactions", or "auto" to tell from the values.
        select: How settings are chosen, as in `cfgraph.Recommender`.
        seed: Seeds every random choice.
    """

    score: Literal["relevance", "rating"] = "relevance"
    learner: str = "auto"
    graph: str = "ratings"
    settings: dict[str, Any] = field(default_factory=dict)
    feedback: str = "auto"
    select: str = "auto"
    seed: int = 0


class GraphScorer(Component[ItemList], Trainable):
    """Scores items from the query's history, or else from the user's training rows.

    Its session items and context items are added to that history. For purchases and clicks, they
    are the visit in progress. A query's `query_source` names the only items to use.
    """

    config: GraphConfig
    _engine: Engine | None = None

    def is_trained(self) -> bool:
        return self._engine is not None

    def train(self, data: Dataset, options: TrainingOptions | None = None) -> None:
        if self.is_trained() and options is not None and not options.retrain:
            return
        config = self.config
        frame = data.interactions().pandas(ids=True)
        require_choice("score", config.score, ("relevance", "rating"))
        columns = [name for name in ("user_id", "item_id", "rating", "timestamp") if name in frame]
        feedback = config.feedback
        if config.score == "rating" and feedback == "auto":
            feedback = "ratings"
        chosen = FitOptions(
            learner=config.learner,
            graph=config.graph,
            settings=config.settings,
            select=config.select,
            seed=config.seed,
        )
        if config.score == "rating" and feedback == "interactions":
            raise CfgraphError('score="rating" needs ratings. Use score="relevance".')
        purpose = Purpose(lists=config.score == "relevance", intervals=False)
        inputs = FitInputs(frame[columns], ReadOptions(feedback=feedback))
        self._engine = train_for_host(inputs, chosen, purpose)

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        if self._engine is None:
            raise CfgraphError("This GraphScorer is not trained. Train its pipeline first.")
        engine = self._engine
        user = _user(engine.model, RecQuery.create(query))
        score = engine.ratings if self.config.score == "rating" else engine.scores
        targets = engine.model.catalogue.ids.find(items.ids().tolist())
        return ItemList(items, scores=score(user, targets).astype(np.float32))


def _user(model: Model, query: RecQuery) -> UserBatch:
    row = np.array([-1])
    if query.user_id is not None:
        row = model.users.ids.find([query.user_id])
    user = model.users.batch(row)
    if query.query_source is not None:
        return _with_history(model, user, query.query_items)
    user = _with_history(model, user, query.history_items)
    recent = [each for each in (query.session_items, query.context_items) if each is not None]
    rows = _rows(model, recent)
    if not len(rows.item):
        return user
    is_dated = model.graph.now is not None
    if not model.feedback.is_explicit:
        return user.extended(None, rows, model.feedback.adds_up, is_dated)
    if is_dated:
        rows = rows._replace(time=np.full(len(rows.item), UNDATED))
    return user.extended(rows, None, model.feedback.adds_up)


def _rows(model: Model, lists: list[ItemList]) -> Rows:
    """One user's rows of the known items."""
    items = model.catalogue.ids.find([item for each in lists for item in each.ids().tolist()])
    values = np.ones(len(items))
    if model.feedback.is_explicit:
        values = np.array([rating for each in lists for rating in _ratings(each)], float)
    return Rows(np.zeros(len(items), int), items, values, None).take(items >= 0)


def _ratings(given: ItemList) -> Floats:
    ratings = given.field("rating")
    return np.full(len(given), np.nan) if ratings is None else ratings


def _with_history(model: Model, user: UserBatch, given: ItemList | None) -> UserBatch:
    if given is None:
        return user
    own = user.histories
    history = merged(_rows(model, [given]), 1, add=False)
    # The pipeline's own lookup gives a user's training items, whose counts and dates are known.
    same = np.array_equal(history.items, own.items)
    if same and (model.feedback.adds_up or np.allclose(history.values, own.values)):
        return user
    return user._replace(histories=history, orders=None)
