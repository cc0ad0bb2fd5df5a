"""`Model`: everything that a fit produces. Parts that an answer may not need are made on demand."""

from dataclasses import dataclass
from typing import Any

from cfgraph.base.threads import once
from cfgraph.graph.blend import LeftOut
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.guarantees.calibration import Calibration
from cfgraph.guarantees.certify import Certifier
from cfgraph.guarantees.hit_record import HitRecord
from cfgraph.guarantees.outside import Outside, own_row
from cfgraph.plugin import Learner
from cfgraph.ratings.data import Ratings
from cfgraph.registry import default_learner
from cfgraph.serving.fitted import Fitted
from cfgraph.serving.relevance import as_ties, piece_of_ties
from cfgraph.training.plan import Plan
from cfgraph.training.ranked import Validation


@dataclass(kw_only=True, eq=False)
class Model:
    ratings: Ratings  # every user's history; the graph's may lack what calibration held out
    plan: Plan
    fitted: Fitted
    choices: int = 1  # the size of the grid that the settings were chosen from
    calibration: Calibration | None = None
    relevance: Learner | None = None  # the ranker of ratings, where its settings are known
    applied: tuple[str, ...] = ()  # fingerprints of what went in, unless that is just `ratings`

    def restore(self, **parts: Any) -> "Model":
        vars(self).update(parts)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_lock")}

    @property
    def graph(self) -> ItemGraph:
        return self.fitted.graph

    def completed(self) -> "Model":
        """With the parts that are otherwise made on demand."""
        _ = self.ranker, self.hits, self.graph.now, self.graph.form_name
        return self

    def own(self, row: int) -> LeftOut | None:
        """What the graph holds of a user."""
        return own_row(self.graph.ratings if self.graph.is_whole else self.ratings, row)

    @once
    def certifier(self) -> Certifier:
        untuned = self.plan.untuned if self.choices > 1 else None
        return Certifier(self.fitted, Outside(self.graph), untuned, self.choices, self.calibration)

    @once
    def ranker(self) -> Fitted:
        """The learner of interactions that ranks: for ratings, the default one on their ties."""
        if not self.ratings.is_rated:
            return self.fitted
        ties = ItemGraph(as_ties(self.graph.ratings), self.plan.blueprint)
        ties.restore(
            data=self.graph.data.map(piece_of_ties, self.ratings.scale),
            geometry=self.graph.geometry,
            is_whole=self.graph.is_whole,
        )
        learner = self.relevance
        if learner is None:
            fixed = {"weight": "count"} | self.plan.relevance
            learner = default_learner("interactions")(**fixed)
            if self.plan.select != "none":
                validation = Validation.of(Outside(ties).sample, self.plan.blueprint, 1.0)
                learner = validation.tuned(learner, fixed)
        return ready(ties, learner)

    @once
    def hits(self) -> HitRecord | None:
        """The calibration of a model of interactions."""
        if self.ratings.is_rated or not self.plan.calibrate:
            return None
        validation = Validation.of(Outside(self.graph).sample, self.plan.blueprint, 0.0)
        return validation.record(self.fitted.learner, "refit")


def ready(graph: ItemGraph, learner: Learner) -> Fitted:
    """A learner of interactions with all that serving reads, and without the scaffolding."""
    fitted = Fitted.of(graph, learner).warm()
    _ = graph.popularity, graph.form_name
    graph.release()
    return fitted
