"""`FeatureGroup`: the interface of a group of features."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats
from cfgraph.ranking.candidates import NO_FEATURES, FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.tasks import DataShape
from cfgraph.ranking.training_data import TrainingData

Tables: TypeAlias = Mapping[str, Any]  # arrays, sparse matrices and JSON values

# What a feature is to the blend. The trees read these features, and all others too.
SHARE = "share"  # a part of a distribution over the items, which joins the mixture
GATE = "gate"  # a number about the user, which raises or lowers some shares' weights
TILT = "tilt"  # is added to the log of the mixture, with a weight
CLUE = "clue"  # a number about the user, which moves all their chances alike


class BlendTerm(NamedTuple):
    """How the blend, the re-ranker's log-linear model, uses one feature."""

    role: str
    prior: float = 0.0  # the weight that it has without labels; for a share, its logarithm
    gate: str = ""  # of a share


class Source(NamedTuple):
    """A way to score all items, whose best become candidates."""

    candidates: int
    prior: float | None = None  # as a share of the blend, in a task about orders; None is no share


class FeatureGroup:
    name: str

    def suits(self, shape: DataShape, task: str) -> bool:
        """Whether the group is used for this task on data of this shape."""
        return True

    def tables(self, data: TrainingData) -> Tables | None:
        """What it needs at serving time, which a model saves. None if the data lacks that."""
        return {}

    def sources(self, tables: Tables, shape: DataShape, task: str) -> dict[str, Source]:
        """The sources of candidates that the group adds, by name. `score` computes them."""
        return {}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        """users × items by one of its sources, or a single row that holds for all users."""
        raise NotImplementedError

    def signals(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        """Features whose size varies between users and fits, such as sums over a history.

        The pipeline divides each by its mean over the user's best items. A task about orders has
        shares in their place.
        """
        return NO_FEATURES

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        """Features that mean the same for every user."""
        return NO_FEATURES

    def terms(self, tables: Tables, task: str) -> dict[str, BlendTerm]:
        """Those of its features that the blend reads."""
        return {}

    def fits(self, tables: Tables, items: int) -> bool:
        """Whether tables from a file have the shapes that the compiled loops trust."""
        for table in tables.values():
            if isinstance(table, csr_array) and table.shape != (items, items):
                return False
            if isinstance(table, np.ndarray) and len(table) != items:
                return False
        return True


class PreparedGroup(NamedTuple):
    """A group of features, with the tables that it computed from the training rows."""

    group: FeatureGroup
    tables: Tables
