"""What the engine asks of a ranker. There is one for explicit feedback and one for implicit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import require_choice, require_count, require_share
from cfgraph.data.histories import Histories
from cfgraph.data.users import UserBatch
from cfgraph.prediction.error_scale import ErrorShape
from cfgraph.prediction.explanation import Part
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.prediction.user import UserPredictor
from cfgraph.ranking.filters import ItemFilter
from cfgraph.ranking.signals import rows_at_once

ORDERS = ("relevance", "rating", "lower")


@dataclass(frozen=True, kw_only=True)
class RecommendOptions:
    """What kind of list is wanted."""

    n: int = 10
    rank_by: str = "relevance"
    max_risk: float | None = None
    with_bound: bool = False
    because: bool = False
    in_words: bool = False  # each bound as a sentence too

    def __post_init__(self) -> None:
        require_count("n", self.n)
        require_choice("rank_by", self.rank_by, ORDERS)
        if self.max_risk is not None:
            require_share("max_risk", self.max_risk)


class RiskLimit(NamedTuple):
    """How to keep the share of dislikes on a list low."""

    pool: int
    shape: ErrorShape
    least_margin: Callable[[int, Flags | None], float]  # by length of history and allowed items


class Criteria(NamedTuple):
    """What a list must satisfy. The functions take a user, items and their predictions."""

    options: RecommendOptions
    filter: ItemFilter
    lower_end: Callable[[UserPredictor, Indices, Floats], Floats] | None = None
    is_safe: Callable[[UserPredictor, Indices, Floats], Flags] | None = None  # format version 1
    risk: RiskLimit | None = None

    @property
    def first_filter(self) -> ItemFilter:
        """What applies to the signals. Under a limit on the risk, the rest applies to the pool."""
        return (
            self.filter if self.risk is None else ItemFilter(include_seen=self.filter.include_seen)
        )


class Ranked(NamedTuple):
    """Some users' lists, end to end."""

    users: UserBatch
    lengths: Indices
    items: Indices
    scores: Floats
    predictions: Floats  # NaN for interactions
    predictor: UserPredictor | None = None  # for ratings, where each list comes on its own


class Ranker(ABC):
    users_per_job: ClassVar[int]

    def __init__(self, affinity: TrainedLearner) -> None:
        self.affinity = affinity
        self.rows_at_once = rows_at_once(affinity)

    @abstractmethod
    def signals(self, histories: Histories, options: RecommendOptions) -> Floats:
        """users × items: a score for every item, before any filter."""

    @abstractmethod
    def rank(
        self, users: UserBatch, signals: Iterable[Floats], criteria: Criteria
    ) -> Iterator[Ranked]:
        """The lists. Signals come a few users at a time, with minus infinity for no candidate."""

    @abstractmethod
    def reasons(self, ranked: Ranked) -> Indices:
        """For each listed item, the entry of the user's history that did most for it, or -1."""

    @abstractmethod
    def scores(self, user: UserBatch, items: Indices) -> Floats:
        """What lists are ranked by, for one user and the given items. An unknown item is -1."""

    @abstractmethod
    def explain(self, user: UserBatch, item: int) -> list[Part]:
        """The parts of one user's prediction, or else of their score."""

    def gains_from_threads(self, users: UserBatch) -> bool:
        return True
