"""`Model`: everything that a fit produces, complete and frozen."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Indices
from cfgraph.base.memo import Memo
from cfgraph.bounds.calibrated.calibration import Calibration
from cfgraph.bounds.calibrated.track import TrackRecord
from cfgraph.bounds.proved.references import References
from cfgraph.data.catalogue.table import Catalogue
from cfgraph.data.feedback import Feedback
from cfgraph.data.histories import Histories
from cfgraph.data.ratings import Ratings
from cfgraph.data.users import Users
from cfgraph.graph.item_graph import GraphRecipe, ItemGraph
from cfgraph.learners.predict.correction import Correction
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.model.recent import Bookmark
from cfgraph.plugin import Learner
from cfgraph.ranking.pipeline import Pipeline, PipelineSettings
from cfgraph.shop.floors.record import HitRecord


@dataclass(frozen=True, kw_only=True, eq=False)
class FitConfig:
    """What was asked of a fit, checked. An update asks the same again."""

    kind: type[Learner]
    fixed: dict[str, Any]  # the learner's settings that are not to be tuned
    relevance: dict[str, Any] = field(default_factory=dict)  # the same for the affinity of ratings
    pipeline: PipelineSettings = PipelineSettings()  # noqa: RUF009
    graph: GraphRecipe
    select: str
    calibrate: bool
    refit: bool
    horizon: int | None = None  # in days; None goes by the data

    @property
    def is_fast(self) -> bool:
        """Whether ratings are to be fitted with `preset=fast`."""
        return self.pipeline.preset == "fast"

    @property
    def untuned(self) -> Learner:
        return self.kind(**self.fixed)


@dataclass(frozen=True, eq=False)
class Explicit:
    """What is learned from ratings or likes."""

    trained: TrainedLearner  # predicts ratings
    pipeline: Pipeline  # scores items by who rated what
    calibration: Calibration | None
    references: References
    choices: int  # the size of the grid that the settings were chosen from
    memo: Memo = field(default_factory=Memo, init=False)  # what is built on first use
    reads_orders = False

    @property
    def affinity(self) -> TrainedLearner:
        return self.pipeline.learner

    def describe_settings(self, of_pipeline: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Under the names by which a fit takes them."""
        relevance = of_pipeline | asdict(self.affinity.learner.settings)
        return {"settings": asdict(self.trained.learner.settings), "relevance": relevance}

    def with_trained(self, trained: TrainedLearner) -> "Explicit":
        return replace(self, trained=trained)


@dataclass(frozen=True, eq=False)
class Implicit:
    """What is learned from interactions."""

    pipeline: Pipeline
    calibration: HitRecord | None
    fees: Indices
    stopped: Indices  # items that sold regularly, and do so no longer
    lifts: csr_array | None  # the reasons for each item
    choices = 1  # no bound on interactions pays for a choice of settings

    @property
    def trained(self) -> TrainedLearner:
        return self.pipeline.learner

    @property
    def reads_orders(self) -> bool:
        return bool(self.pipeline.groups)

    def describe_settings(self, of_pipeline: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return {"settings": of_pipeline | asdict(self.trained.learner.settings)}

    def with_trained(self, trained: TrainedLearner) -> "Implicit":
        return replace(self, pipeline=replace(self.pipeline, learner=trained))


class Training(NamedTuple):
    """The rows on which a model's ranker and calibration were learned."""

    pairs: int
    now: int | None

    @classmethod
    def describe(cls, ratings: Ratings) -> "Training":
        is_dated = ratings.times is not None and len(ratings) > 0
        return cls(len(ratings), int(np.max(np.asarray(ratings.times))) if is_dated else None)


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    catalogue: Catalogue
    users: Users  # everyone's history; the graph may lack what calibration held out
    config: FitConfig
    learned: Explicit | Implicit
    training: Training
    applied: tuple[str, ...] = ()  # fingerprints of what went in, unless that is just `ratings`
    ancestor: str = ""  # the `lineage` of the model that this one is an update or export of
    track: TrackRecord = TrackRecord()  # noqa: RUF009
    links: Mapping[str, csr_array] | None = None  # similar items, where the users are gone
    correction: Correction | None = None  # for selection, from answers to random questions
    bookmark: Bookmark = Bookmark()  # noqa: RUF009

    @classmethod
    def of(cls, ratings: Ratings, config: FitConfig, learned: Explicit | Implicit) -> "Model":
        catalogue = Catalogue(ratings.items, dict(ratings.titles), ratings.table)
        has_orders = ratings.events is not None or not len(ratings)
        users = Users(ratings, has_orders and learned.reads_orders)
        training = Training.describe(ratings)
        return cls(
            catalogue=catalogue, users=users, config=config, learned=learned, training=training
        )

    def with_users(self, ratings: Ratings) -> "Model":
        """The same model with more or fewer of its users' rows at hand."""
        return replace(self, users=Users(ratings, self.users.by_order))

    def with_titles(self, titles: Mapping[str, str]) -> "Model":
        ratings = replace(self.ratings, given_titles={**self.users.rows.given_titles, **titles})
        catalogue = replace(self.catalogue, titles=ratings.titles)
        return replace(self.with_users(ratings), catalogue=catalogue)

    @property
    def lineage(self) -> str:
        """A checksum of the first fit's ratings per item, which updates and exports keep."""
        if self.ancestor:
            return self.ancestor
        matrix = self.users.rows.matrix
        totals = np.bincount(matrix.indices, np.round(1000 * matrix.data), matrix.shape[1])
        return hashlib.sha256(np.sort(totals).astype("<i8").tobytes()).hexdigest()[:12]

    @property
    def is_exported(self) -> bool:
        return self.links is not None

    @property
    def graph(self) -> ItemGraph:
        return self.learned.trained.graph

    @property
    def learner(self) -> Learner:
        return self.learned.trained.learner

    @property
    def feedback(self) -> Feedback:
        return self.graph.feedback

    @property
    def ratings(self) -> Ratings:
        """The catalogue and the histories as one table again, to describe or to update."""
        return replace(self.users.rows, table=self.catalogue.table)

    @property
    def in_graph(self) -> Histories:
        """What the graph was built from. Where that is on a cluster, the rows at hand."""
        rows = self.graph.rows
        return Histories.of(rows.ratings) if rows.is_whole else self.users.histories
