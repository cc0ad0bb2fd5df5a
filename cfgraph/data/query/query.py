"""`Query`: a request in a model's own terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.request import Levels, Request
from cfgraph.data.users import UserBatch


@dataclass(frozen=True, eq=False)
class Query:
    users: UserBatch
    request: Request = field(default_factory=Request)
    filter: ItemFilter = field(default_factory=ItemFilter)  # the request's rules, on indices
    labels: Any = None  # the users' ids, as results show them
    titles: Mapping[str, str] = field(default_factory=dict)
    columns: tuple[str, ...] = ()  # to show, as the catalogue spells them

    @property
    def levels(self) -> Levels:
        return self.request.levels

    def about(self, users: UserBatch, labels: Any = None) -> "Query":
        """The same question about other users."""
        return replace(self, users=users, labels=labels)

    def asking(self, **options: Any) -> "Query":
        """With other values of options that the filter does not hold, such as `n`."""
        return replace(self, request=replace(self.request, **options))
