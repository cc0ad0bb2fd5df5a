"""What `evaluate`, `audit` and `report` start from: a split, and models fitted on one side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Any, TypeAlias

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.options import options_of, pick
from cfgraph.base.threads import once
from cfgraph.data.formats.dates import parse_moment
from cfgraph.data.formats.options import ReadOptions, read_options
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.inputs import RatingsSource
from cfgraph.evaluation.protocols import Protocol, choose_protocol
from cfgraph.evaluation.splits import Hiding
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
from cfgraph.ranking.backtest.splits import Split, continued

Learners: TypeAlias = "LearnerChoice | Sequence[LearnerChoice] | None"


@dataclass(frozen=True, eq=False)
class Experiment:
    """All rows, and the learners to try on splits of them."""

    ratings: Ratings
    configs: Sequence[FitConfig]
    protocol: Protocol
    supplied: Supplied | None = None
    calibrate_on: Ratings | None = None

    @property
    def seed(self) -> int:
        return self.configs[0].graph.seed

    def make_trial(self, split: Split, seed: int) -> "Trial":
        graph = replace(self.configs[0].graph, seed=seed)
        train, graph = joined(split.train, graph, self.supplied)
        if train is not split.train:
            items = train.items.find(split.test.items.texts)
            users = np.arange(len(train.users))
            test = split.test.renumbered(train.users, users, train.items, items)
            split = replace(split, train=train, test=test)
        configs = [replace(config, graph=graph) for config in self.configs]
        return Trial(split, configs, self.protocol, self.calibrate_on)

    def make_audit_trial(self, hiding: Hiding, seed: int) -> "Trial":
        split = self.protocol.split_for_audit(self.ratings, hiding, seed, self.configs[0].horizon)
        return self.make_trial(split, seed)


def prepare_experiment(
    ratings: RatingsSource,
    learner: Learners,
    arguments: Mapping[str, Any],
    test: RatingsSource | None,
    split_at: str | date | None,
    rivals: Sequence[str] = (),
) -> tuple[Experiment, Hiding]:
    """Without `learner` it tries the default one, the built-in `rivals` and any plugins."""
    cutoff = parse_cutoff(split_at)
    options = FitOptions(**pick(arguments, options_of(FitOptions)))
    reading = read_options(pick(arguments, options_of(ReadOptions)))
    inputs = FitInputs(ratings, reading, **pick(arguments, options_of(FitFiles)))
    rows = inputs.read()
    configs = _make_configs(_as_list(learner), rivals, options, rows.feedback)
    experiment = Experiment(
        rows,
        configs,
        choose_protocol(rows),
        read_supplied(configs[0].graph, inputs.edges, inputs.similarity, inputs.features),
        inputs.further(inputs.calibrate_on, rows),
    )
    return experiment, Hiding(test=inputs.further(test, rows), cutoff=cutoff)


def parse_cutoff(split_at: str | date | None) -> int | None:
    return None if split_at is None else parse_moment(str(split_at), "split_at")


def _as_list(learner: Learners) -> list[Any]:
    if learner is None:
        return []
    if isinstance(learner, Sequence) and not isinstance(learner, str):
        return list(learner)
    return [learner]


def _make_configs(
    named: Sequence[LearnerChoice], rivals: Sequence[str], options: FitOptions, feedback: str
) -> list[FitConfig]:
    """A setting goes to the learners that have it. One that none has is refused."""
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
    protocol: Protocol
    calibrate_on: Ratings | None = None
    fitted: Sequence[Engine] = ()  # where they are fitted already

    @property
    def seed(self) -> int:
        return self.configs[0].graph.seed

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

    @property
    def unknown_items(self) -> Indices:
        """Items that only the test rows have. They cannot be offered, so they count as misses."""
        train = self.split.train
        is_unknown = np.bincount(train.matrix.indices, minlength=len(train.items)) == 0
        if train.guests is not None:
            is_unknown[train.guests.item] = False
        is_listed = self.configs[0].graph.listed
        if is_listed is not None:
            is_unknown &= ~is_listed
        return np.flatnonzero(is_unknown)

    @once
    def fees(self) -> Indices:
        return self.protocol.find_fees(self.split.train)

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


class _SavedTrial(Trial):
    @property
    def unknown_items(self) -> Indices:
        return np.zeros(0, np.int32)  # they lie beyond the model's, and so cannot be listed


def make_saved_trial(engine: Engine, test: Ratings) -> Trial:
    """Of a model that is fitted already. Ids that only the test rows have follow its own."""
    ratings = engine.model.ratings
    split = continued(ratings, test)
    return _SavedTrial(split, [engine.model.config], choose_protocol(ratings), fitted=[engine])
