"""The measurements that the page shows."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.bounds.bound import Bound
from cfgraph.data.query.request import Levels, Request
from cfgraph.data.reading.inputs import TableSource
from cfgraph.evaluation.accuracy import measure_accuracy
from cfgraph.evaluation.api import read_compared
from cfgraph.evaluation.audit import observe_trial, tabulate
from cfgraph.evaluation.report.flaws import Flaws, find_flaws
from cfgraph.evaluation.report.uses import Use, measure_uses
from cfgraph.evaluation.setup import Experiment
from cfgraph.evaluation.splits import Hiding
from cfgraph.model.engine import Engine, InteractionsEngine
from cfgraph.model.fit.fit import fit
from cfgraph.model.fit.job import FitJob
from cfgraph.model.frames.columns import collect
from cfgraph.model.frames.frames import recommendations
from cfgraph.model.frames.query import about_rows, resolve
from cfgraph.model.model import Implicit, Model
from cfgraph.model.promises.list_cases import KNOWN, ListCases
from cfgraph.model.promises.observations import Depth, ModelReplay
from cfgraph.model.update.refresh import refresh
from cfgraph.model.update.update import chosen_by

LIST_LENGTH = 10  # as `recommend` gives by default
_CHANCE_GROUPS = 5  # points on the chart
_FEWEST_IN_A_GROUP = 10  # listed items, to have a standard error
_WHOLE_HORIZON = 0.95  # of its days: a shop may have been closed on the last


@dataclass(frozen=True, eq=False)
class Findings:
    model: Model  # the saved one, or else the first learner with all the rows
    is_refreshed: bool  # it learned without the hidden rows, and so has no floors
    split: str
    uses: list[Use]  # none for ratings
    horizon: float  # of the tested model, in days
    days: float  # of the hidden rows that count. NaN unless they follow the others
    evaluation: pd.DataFrame  # of the largest group of users
    next_orders: pd.DataFrame | None  # the same with repurchases
    audited: pd.DataFrame
    later: pd.DataFrame | None  # for dated ratings, the audit on the latest period
    chances: pd.DataFrame | None  # for groups of listed items: chance, taken and its error
    flaws: Flaws
    examples: pd.DataFrame
    coverage: float
    unrated: list[Bound]  # the selection-stability bounds
    is_rated: bool

    @property
    def learner(self) -> str:
        return self.model.learner.name

    @property
    def is_unchecked(self) -> bool:
        """Whether the hidden rows do not follow the others, and so cannot judge a floor."""
        promised = self.audited.query("status != 'heuristic'")
        of_known = promised[promised["group"] == KNOWN]
        return not (self.is_rated or of_known.empty or of_known["gates"].any())


def find_row(frame: pd.DataFrame | None, **wanted: str) -> Any:
    found = [] if frame is None else frame.itertuples()
    return next(
        (row for row in found if all(getattr(row, k) == v for k, v in wanted.items())), None
    )


def investigate(
    experiment: Experiment,
    hiding: Hiding,
    compare: Mapping[str, TableSource] | None,
    levels: Levels,
    saved: Engine | None = None,
) -> Findings:
    """Every figure is measured by fitting again without some rows, also for a saved model."""
    if compare and not hiding.is_given:
        raise CfgraphError(
            f"{option('compare')} needs {option('test')} or {option('split_at')}: the rows that "
            "the other system had not seen when it made its file."
        )
    ratings = experiment.ratings
    first = replace(experiment, configs=experiment.configs[:1])
    promise = Request(n=LIST_LENGTH, levels=levels)
    earlier: list[Hiding] = []
    if not hiding.is_given:
        *earlier, hiding = map(Hiding, experiment.protocol.choose_audits(ratings))

    # One fit serves the audit and every measurement of accuracy.
    trial = experiment.make_audit_trial(hiding, experiment.seed)
    trial = replace(trial, fitted=list(trial.engines()))
    audited = tabulate(
        observe_trial(replace(trial, fitted=trial.fitted[:1]), promise, Depth.PROOFS)
    )
    uses = []
    days = math.nan
    chances = None
    tested = trial.fitted[0]
    if isinstance(tested, InteractionsEngine):
        query = trial.query(tested, promise)
        replayed = ModelReplay(tested, trial.split, query, Depth.AUDIT, trial.seed + 1)
        cases = ListCases(replayed, tested.guarantees)
        uses = list(measure_uses(cases, trial.query(tested, replace(promise, include_seen=True))))
        days = cases.days
        chances = _check_chances(cases)
    trial = replace(trial, split=experiment.protocol.restrict_for_accuracy(trial.split))
    compared = read_compared(trial, compare, {})
    evaluation = measure_accuracy(trial, LIST_LENGTH, compared=compared, main_group_only=True)
    next_orders = None
    with suppress(CfgraphError):  # nobody may have come back
        if ratings.events is not None and trial.split.kind != "random":
            next_orders = measure_accuracy(trial, LIST_LENGTH, include_seen=True, compared=compared)
    later = None
    for each in earlier:
        with suppress(CfgraphError):  # the latest period may hold nobody to check a bound on
            further = first.make_audit_trial(each, first.seed)
            later = tabulate(observe_trial(further, promise, Depth.AUDIT))

    engine = saved or Engine(_add_hidden_rows(tested.model, first))
    request = Request(
        users=[], n=LIST_LENGTH, with_bound=True, because=True, in_words=True, levels=levels
    )
    query = about_rows(resolve(engine, request), engine.model, _choose_example_users(engine.model))
    return Findings(
        engine.model,
        saved is None and isinstance(tested, InteractionsEngine),
        trial.split.description,
        uses,
        tested.horizon,
        days,
        evaluation[evaluation["group"] == evaluation["group"].iloc[0]],
        next_orders,
        audited,
        later,
        chances,
        find_flaws(engine, LIST_LENGTH),
        collect(recommendations(engine, query)),
        levels.coverage,
        engine.under_selection(request),
        experiment.protocol.predicts_ratings,
    )


def _add_hidden_rows(tested: Model, experiment: Experiment) -> Model:
    if isinstance(tested.learned, Implicit):
        # Only lists are shown of it. Its floors were for the hidden days, and not the coming ones.
        without_floors = replace(tested, learned=replace(tested.learned, calibration=None))
        return refresh(without_floors, experiment.ratings)
    # The page gives this model's bound on unrated items, so it must be the one that `fit` makes.
    job = FitJob(experiment.configs[0], experiment.calibrate_on, chosen=chosen_by(tested))
    return fit(experiment.ratings, job, experiment.supplied)


def _check_chances(cases: ListCases) -> pd.DataFrame | None:
    if not (cases.served and cases.days >= _WHOLE_HORIZON * cases.replay.engine.horizon):
        return None
    items, hits, chances, _ = cases.served[0].outcomes
    listed = pd.DataFrame({"chance": chances[items >= 0], "taken": hits[items >= 0]}).dropna()
    if len(listed) < _FEWEST_IN_A_GROUP * _CHANCE_GROUPS or not listed["taken"].any():
        return None
    groups = listed.groupby(
        pd.qcut(listed["chance"].rank(method="first"), _CHANCE_GROUPS), observed=True
    )
    return groups.mean().assign(error=groups["taken"].sem())


def _choose_example_users(model: Model) -> Indices:
    """A light, a typical and a heavy user."""
    lengths = model.users.histories.lengths
    open_ = np.flatnonzero((lengths > 0) & (lengths < len(model.catalogue)))
    by_length = open_[np.argsort(lengths[open_], kind="stable")]
    places = np.unique((np.array([0.1, 0.5, 0.9]) * len(by_length)).astype(int))
    return by_length[places[: len(by_length)]]
