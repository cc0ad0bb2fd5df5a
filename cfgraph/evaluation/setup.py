"""What `evaluate`, `audit` and `report` start from: a split, and models fitted on one side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Any, TypeAlias

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.options import options_of, pick
from cfgraph.data.formats.dates import parse_moment
from cfgraph.data.formats.options import ReadOptions, read_options
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.inputs import RatingsSource
from cfgraph.evaluation.splits import Hiding, Protocol, choose_protocol
from cfgraph.graph.building import build_graph
from cfgraph.learners.registry import compared_learners
from cfgraph.model.engine import Engine
from cfgraph.model.fit.declared import FitFiles, FitOptions, LearnerChoice
from cfgraph.model.fit.fit import FitInputs, fit_graph
from cfgraph.model.fit.job import EVERYTHING, Chosen, FitJob, Purpose
from cfgraph.model.fit.options import make_config
from cfgraph.model.fit.supplied import Supplied, joined, read_supplied
from cfgraph.model.frames.query import resolve
from cfgraph.model.model import FitConfig
from cfgraph.model.promises.observations import Depth, ModelReplay
from cfgraph.model.promises.verdicts import start_replay
from cfgraph.ranking.backtest.splits import Split

Learners: TypeAlias = "LearnerChoice | Sequence[LearnerChoice] | None"


@dataclass(frozen=True, eq=False)
class Experiment:
    """All rows, and the learners to try on splits of them."""

    ratings: Ratings
    configs: Sequence[FitConfig]
    hiding: Hiding
    supplied: Supplied | None = None
    calibrate_on: Ratings | None = None

    @property
    def seed(self) -> int:
        return self.configs[0].graph.seed

    def make_trial(self, splits: Sequence[Split], seed: int) -> "Trial":
        """Items that only the test rows have cannot be offered, so they count as misses."""
        graph = replace(self.configs[0].graph, seed=seed)
        train, graph = joined(splits[0].train, graph, self.supplied)

        def align(rows: Ratings) -> Ratings:
            items = train.items.find(rows.items.texts)
            return rows.renumbered(train.users, np.arange(len(train.users)), train.items, items)

        if train is not splits[0].train:
            splits = [replace(s, train=align(s.train), test=align(s.test)) for s in splits]
        is_unknown = np.bincount(train.matrix.indices, minlength=len(train.items)) == 0
        if train.guests is not None:
            is_unknown[train.guests.item] = False
        if graph.listed is not None:
            is_unknown &= ~graph.listed
        configs = [replace(config, graph=graph) for config in self.configs]
        main = replace(splits[0], train=train)
        return Trial(main, configs, np.flatnonzero(is_unknown), splits[1:], self.calibrate_on)

    def make_audit_trial(self, hiding: Hiding, seed: int) -> "Trial":
        protocol = choose_protocol(self.ratings)
        splits = protocol.split_for_audit(self.ratings, hiding, seed, self.configs[0].horizon)
        return self.make_trial(splits, seed)


def prepare_experiment(
    ratings: RatingsSource,
    learner: Learners,
    arguments: Mapping[str, Any],
    test: RatingsSource | None,
    split_at: str | date | None,
    rivals: Sequence[str] = (),
) -> Experiment:
    """Without `learner` it tries the default one, the built-in `rivals` and any plugins."""
    cutoff = parse_cutoff(split_at)
    options = FitOptions(**pick(arguments, options_of(FitOptions)))
    reading = read_options(pick(arguments, options_of(ReadOptions)))
    inputs = FitInputs(ratings, reading, **pick(arguments, options_of(FitFiles)))
    rows = inputs.read()
    configs = _make_configs(learner, rivals, options, rows.feedback)
    supplied = read_supplied(configs[0].graph, inputs.edges, inputs.similarity, inputs.features)
    hiding = Hiding(test=inputs.further(test, rows), cutoff=cutoff)
    return Experiment(rows, configs, hiding, supplied, inputs.further(inputs.calibrate_on, rows))


def parse_cutoff(split_at: str | date | None) -> int | None:
    return None if split_at is None else parse_moment(str(split_at), "split_at")


def _make_configs(
    named: Any, rivals: Sequence[str], options: FitOptions, feedback: str
) -> list[FitConfig]:
    """A setting goes to the learners that have it. One that none has is refused."""
    if isinstance(named, str) or not isinstance(named, Sequence):
        named = [] if named is None else [named]
    compared = compared_learners(named, feedback, rivals)
    owned = [{field.name for field in fields(learner.Settings)} for learner in compared]
    given = {key.replace("-", "_"): value for key, value in (options.settings or {}).items()}
    configs = []
    for learner, own in zip(compared, owned, strict=True):
        others = set().union(*owned) - own
        settings = {key: value for key, value in given.items() if key not in others}
        configs.append(make_config(replace(options, learner=learner, settings=settings), feedback))
    return configs


@dataclass(frozen=True, eq=False)
class Trial:
    """Learners to try on one split. They share a graph, and for ratings an affinity."""

    split: Split
    configs: Sequence[FitConfig]
    unknown_items: Indices
    further: Sequence[Split] = ()  # other test rows, which the training rows lack too
    calibrate_on: Ratings | None = None
    fitted: Sequence[Engine] = ()  # where they are fitted already

    @property
    def seed(self) -> int:
        return self.configs[0].graph.seed

    @property
    def protocol(self) -> Protocol:
        return choose_protocol(self.split.train)

    def engines(self, purpose: Purpose = EVERYTHING) -> Iterator[Engine]:
        if self.fitted:
            yield from self.fitted
            return
        graph = build_graph(self.split.train, self.configs[0].graph)
        shared = Chosen()
        for config in self.configs:
            model = fit_graph(graph, FitJob(config, self.calibrate_on, purpose, shared))
            if config.refit:
                graph = model.graph
            shared = Chosen(affinity=model.learned.pipeline)
            yield Engine(model)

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

    def start_replays(self, engine: Engine, request: Request) -> list[ModelReplay]:
        """A proof is about a random draw, which only the main split can stand for."""
        query = self.query(engine, request)
        seed = self.seed + 1  # not the order that calibration used
        further = [start_replay(engine, each, query, Depth.AUDIT, seed) for each in self.further]
        return [*further, start_replay(engine, self.split, query, Depth.PROOFS, seed)]
