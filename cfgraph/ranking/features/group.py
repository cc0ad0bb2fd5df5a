"""`FeatureGroup`: the interface of a group of features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.threads import once
from cfgraph.data.ratings import Ratings
from cfgraph.graph.cooccurrence.together import OrderTable
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ranking.context import Context
from cfgraph.ranking.tasks import QUESTIONS, DataShape

Tables: TypeAlias = Mapping[str, Any]  # arrays, sparse matrices and JSON values
Columns: TypeAlias = dict[str, Floats]  # by the feature's name, a value for each pair


@dataclass(frozen=True, eq=False)
class Material:
    """What tables are built from."""

    graph: ItemGraph  # of all rows
    ratings: Ratings  # all of them, or on very large data a sample of the users
    shape: DataShape

    @once
    def orders(self) -> OrderTable:
        return OrderTable.of(self.ratings, may_hold_users=self.graph.config.may_hold_users)


class Pairs(NamedTuple):
    """Each user's candidates, end to end. An item may be there twice."""

    indptr: Indices
    items: Indices
    users: Indices


class FeatureGroup:
    name: str
    questions: tuple[str, ...] = QUESTIONS  # that it helps to answer

    def tables(self, material: Material) -> Tables | None:
        """What it needs at serving time, which a model saves. None if it does not suit the data."""
        return {}

    def signals(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        """Features whose size varies between users and fits, such as sums over a history.

        The pipeline divides each by its mean over the user's best items.
        """
        return {}

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        """Features that mean the same for every user."""
        return {}

    def scorers(self, tables: Tables, question: str) -> dict[str, int]:
        """The simple rules that it offers, and how many candidates each contributes."""
        return {}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        """users × items by one of those rules, or a single row that holds for all users."""
        raise NotImplementedError

    def fits(self, tables: Tables, items: int) -> bool:
        """Whether tables from a file have the shapes that the compiled loops trust."""
        for table in tables.values():
            if isinstance(table, csr_array) and table.shape != (items, items):
                return False
            if isinstance(table, np.ndarray) and len(table) != items:
                return False
        return True
