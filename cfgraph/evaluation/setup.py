"""What evaluations and audits start from: a split, and models fitted on its training side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import CfgraphError, require_choice, require_share
from cfgraph.base.spelling import option
from cfgraph.base.threads import once
from cfgraph.data.orders.fees import fees_among
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.ratings import Ratings
from cfgraph.evaluation.leaks import without_leaks
from cfgraph.graph.building import build_graph
from cfgraph.learners.registry import compared_learners
from cfgraph.model.engine import Engine
from cfgraph.model.fit.declared import FitOptions, LearnerChoice
from cfgraph.model.fit.fit import FitInputs, fit_graph
from cfgraph.model.fit.job import EVERYTHING, Chosen, FitJob, Purpose
from cfgraph.model.fit.options import make_config
from cfgraph.model.fit.supplied import Supplied, joined, read_supplied
from cfgraph.model.frames.query import resolve
from cfgraph.model.model import Explicit, FitConfig
from cfgraph.ranking.backtest.splits import (
    Split,
    end_split,
    given_split,
    last_order_split,
    last_split,
    latest_period,
    random_split,
    time_split,
    user_split,
)

SPLITS = ("random", "time", "users", "last")
_LAST = 10


class Hiding(NamedTuple):
    """Which rows to test on. With none of the first three, the caller's default."""

    kind: str | None = None
    test: Ratings | None = None
    cutoff: int | None = None
    share: float = 0.2


def default_split(ratings: Ratings, share: float) -> str:
    """Forward in time wherever the rows allow it, since that is how a model is used."""
    if ratings.is_ordered:
        return "last"
    latest = latest_period(ratings, share)
    return "time" if latest is not None and len(latest.test) else "random"


def make_split(ratings: Ratings, hiding: Hiding, seed: int) -> Split:
    kind, test, cutoff, share = hiding
    require_share("test_share", share)
    if (test is not None and (kind or cutoff is not None)) or (
        cutoff is not None and kind not in (None, "time")
    ):
        raise CfgraphError(
            f"Give only one of {option('test')}, {option('split')} and {option('split_at')}."
        )
    kind = kind or (default_split(ratings, share) if cutoff is None else "time")
    require_choice("split", kind, SPLITS)
    if test is not None:
        split = without_leaks(given_split(ratings, test))
    elif kind == "time":
        split = time_split(ratings.with_returned(), share, cutoff)
    elif kind == "last" and ratings.is_ordered:
        split = end_split(ratings, seed)
    elif kind == "last":
        split = (
            last_split(ratings, _LAST, seed)
            if ratings.events is None
            else last_order_split(ratings)
        )
    else:
        split = (random_split if kind == "random" else user_split)(ratings, share, seed)
    if not len(split.train) or not len(split.test):
        period = ratings.summary().get("period") if kind == "time" else None
        remedy = (
            f"The data runs from {period[0]} to {period[1]}." if period else "It needs more rows."
        )
        side = "test" if len(split.train) else "training"
        raise CfgraphError(f"With {split.description}, no {side} rows are left. {remedy}")
    return split


def _configs(
    learners: Sequence[LearnerChoice], options: FitOptions, feedback: str
) -> list[FitConfig]:
    """A setting goes to the learners that have it. One that none has is refused."""
    compared = compared_learners(learners, feedback)
    owned = [{field.name for field in fields(learner.Settings)} for learner in compared]
    given = {key.replace("-", "_"): value for key, value in (options.settings or {}).items()}
    configs = []
    for learner, own in zip(compared, owned, strict=True):
        others = set().union(*owned) - own
        settings = {key: value for key, value in given.items() if key not in others}
        configs.append(make_config(replace(options, learner=learner, settings=settings), feedback))
    return configs


@dataclass(frozen=True, eq=False)
class Experiment:
    """All rows, and the learners to try on splits of them."""

    ratings: Ratings
    configs: Sequence[FitConfig]
    supplied: Supplied | None = None
    calibrate_on: Ratings | None = None

    @classmethod
    def of(
        cls, inputs: FitInputs, options: FitOptions, learners: Sequence[LearnerChoice]
    ) -> "Experiment":
        ratings = inputs.read()
        configs = _configs(learners, options, ratings.feedback)
        supplied = read_supplied(configs[0].graph, inputs.edges, inputs.similarity, inputs.features)
        return cls(ratings, configs, supplied, inputs.further(inputs.calibrate_on, ratings))

    @property
    def seed(self) -> int:
        return self.configs[0].graph.seed

    def trial(self, split: Split, seed: int | None = None) -> "Trial":
        graph = replace(self.configs[0].graph, seed=self.seed if seed is None else seed)
        train, graph = joined(split.train, graph, self.supplied)
        if train is not split.train:
            items = train.items.find(split.test.items.texts)
            test = split.test.renumbered(
                train.users, np.arange(len(train.users)), train.items, items
            )
            split = replace(split, train=train, test=test)
        configs = [replace(config, graph=graph) for config in self.configs]
        return Trial(split, configs, self.calibrate_on)


@dataclass(frozen=True, eq=False)
class Trial:
    """Learners to try on one split. They share a graph, and for ratings an affinity."""

    split: Split
    configs: Sequence[FitConfig]
    calibrate_on: Ratings | None = None
    fitted: Sequence[Engine] = ()  # where they are fitted already

    @property
    def seed(self) -> int:
        return self.configs[0].graph.seed

    def engines(self, purpose: Purpose = EVERYTHING) -> Iterator[Engine]:
        return iter(self.fitted) if self.fitted else self._fit(purpose)

    def _fit(self, purpose: Purpose) -> Iterator[Engine]:
        graph, chosen = build_graph(self.split.train, self.configs[0].graph), Chosen()
        for config in self.configs:
            model = fit_graph(graph, FitJob(config, self.calibrate_on, purpose, chosen))
            graph = model.graph if config.refit else graph
            if isinstance(model.learned, Explicit):
                chosen = Chosen(affinity=model.learned.pipeline)
            yield Engine(model)

    @property
    def relevant_from(self) -> float:
        train = self.split.train
        return train.scale.like_threshold if train.is_explicit else train.meaning.taken_from

    @property
    def unknown_items(self) -> Indices:
        """Items that only the test rows have. They cannot be offered, so they count as misses."""
        train, declared = self.split.train, self.configs[0].graph.listed
        unknown = np.bincount(train.matrix.indices, minlength=len(train.items)) == 0
        if train.guests is not None:
            unknown[train.guests.item] = False
        return np.flatnonzero(unknown if declared is None else unknown & ~declared)

    @once
    def fees(self) -> Indices:
        """They count for nobody: neither as hits, nor on a baseline's list."""
        train = self.split.train
        if train.is_explicit:
            return np.zeros(0, np.int32)
        return np.flatnonzero(fees_among(train.items, train.titles, train.matrix))

    def query(self, engine: Engine, request: Request) -> Query:
        """About nobody yet, and with what every list of the engine obeys."""
        query = resolve(engine, replace(request, users=[]))
        if query.filter.is_by_user:
            raise CfgraphError(
                "An audit takes one list of items for all users. Drop the user column."
            )
        denied = self.unknown_items
        if isinstance(query.filter.deny, np.ndarray):
            denied = np.union1d(query.filter.deny, denied)
        return replace(query, filter=replace(query.filter, deny=denied if len(denied) else None))
