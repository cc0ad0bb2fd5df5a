"""What the engine asks about uncertainty. Explicit and implicit feedback each have an answer."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar, NamedTuple

from cfgraph.base.arrays import Floats
from cfgraph.data.users import UserBatch
from cfgraph.ranking.filters import ItemFilter
from cfgraph.ranking.ranker import Criteria, Ranked, RecommendOptions
from cfgraph.uncertainty.bound import Bound, Levels


class Promise(NamedTuple):
    """The lists that a question is about, and how sure the answer must be."""

    options: RecommendOptions
    filter: ItemFilter
    levels: Levels


class Guarantees(ABC):
    users_per_job: ClassVar[int]  # when certifying

    @abstractmethod
    def criteria(self, promise: Promise) -> Criteria:
        """What a ranker needs to make such lists. Refuses options that the data cannot support."""

    @abstractmethod
    def intervals(self, ranked: Ranked, promise: Promise) -> tuple[Floats, Floats]:
        """The lower and upper end for each listed item."""

    @abstractmethod
    def headlines(self, ranked: Ranked, promise: Promise) -> list[Bound]:
        """The one bound that stands beside each list that is not empty."""

    @abstractmethod
    def certify(
        self, users: UserBatch, promise: Promise, kinds: Collection[str] | None
    ) -> list[list[Bound]]:
        """Each user's bounds of the named kinds, or of all."""
