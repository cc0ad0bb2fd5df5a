"""A trial of a model that is fitted already."""

from dataclasses import dataclass, replace

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.data.cases import Cases
from cfgraph.data.ids import Vocabulary
from cfgraph.data.ratings import Ratings
from cfgraph.data.splits import Split
from cfgraph.engine import Engine
from cfgraph.evaluation.setup import Trial
from cfgraph.ranking.filters import ItemFilter
from cfgraph.ranking.query import Query


@dataclass(frozen=True, eq=False)
class SavedTrial(Trial):
    """The model's ids keep their indices, and those that only the test rows have follow them."""

    @classmethod
    def of(cls, engine: Engine, test: Ratings) -> "SavedTrial":
        train = engine.model.ratings
        (users, user), (items, item) = (
            _extended(train.users, test.users),
            _extended(train.items, test.items),
        )
        train = train.renumbered(
            users, np.arange(len(train.users)), items, np.arange(len(train.items))
        )
        split = Split(
            train,
            replace(test, guests=None).renumbered(users, user, items, item),
            "file",
            "a test file",
        )
        return cls(split, [engine.model.config], fitted=[engine])

    @property
    def unknown_items(self) -> Indices:
        return np.arange(len(self.fitted[0].model.catalogue), len(self.split.train.items))

    def query(self, engine: Engine, cases: Cases, new: bool, include_seen: bool = False) -> Query:
        users = engine.model.users
        batch = users.batch(np.where(cases.users < len(users), cases.users, -1))
        return Query(batch, filter=ItemFilter(include_seen=include_seen, returned=engine.returned))


def _extended(known: Vocabulary, further: Vocabulary) -> tuple[Vocabulary, Indices]:
    at = known.find(further.texts)
    texts = np.append(known.texts, further.texts[at < 0])
    at[at < 0] = np.arange(len(known), len(texts))
    return Vocabulary(texts), at
