"""What the engine asks about uncertainty. Explicit and implicit feedback each have an answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import ClassVar

from cfgraph.base.arrays import Floats
from cfgraph.bounds.bound import Bound
from cfgraph.data.query.query import Query
from cfgraph.data.users import UserBatch
from cfgraph.ranking.ranker import Ranked


class Guarantees(ABC):
    users_per_job: ClassVar[int]  # when certifying

    @abstractmethod
    def check(self, query: Query) -> None:
        """Refuses options that the data cannot support."""

    @abstractmethod
    def intervals(self, ranked: Ranked, query: Query) -> tuple[Floats, Floats]:
        """The lower and upper end for each listed item."""

    @abstractmethod
    def headlines(self, ranked: Ranked, query: Query) -> list[Bound]:
        """The one bound that stands beside each list that is not empty."""

    @abstractmethod
    def certify(self, query: Query, kinds: Collection[str] | None) -> list[list[Bound]]:
        """Each user's bounds of the named kinds, or of all."""

    def certifier(
        self, query: Query, kinds: Collection[str] | None, scope: str | None
    ) -> Callable[[UserBatch], list[list[Bound]]]:
        """`certify` for any part of the query's users. Bounds of other scopes may be left out."""
        return lambda users: self.certify(query.about(users), kinds)
