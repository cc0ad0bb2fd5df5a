"""`evaluate` and `audit`, as the library and the commands of those names offer them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import product
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from cfgraph.base.errors import CfgraphError, listed, quoted, require_count
from cfgraph.base.options import pick, taking
from cfgraph.base.spelling import option
from cfgraph.base.threads import using_threads
from cfgraph.data.formats.options import FILE_OPTIONS, ReadOptions, read_options
from cfgraph.data.keywords import RuleKeywords
from cfgraph.data.query.request import RULES, Levels, Request
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.inputs import (
    RatingsSource,
    TableSource,
)
from cfgraph.evaluation.accuracy import measure_accuracy
from cfgraph.evaluation.baselines import BASELINES
from cfgraph.evaluation.compared import Compared
from cfgraph.evaluation.setup import Learners, Trial, prepare_experiment
from cfgraph.evaluation.splits import TEST_SHARE, Hiding, make_split
from cfgraph.model.engine import Engine
from cfgraph.model.fit.declared import FitFiles, FitOptions
from cfgraph.model.fit.keywords import ExperimentKeywords
from cfgraph.model.frames.monitoring import read_unseen_rows
from cfgraph.model.promises.observations import ESTIMATE, Observation
from cfgraph.model.promises.verdicts import VIOLATED, judge
from cfgraph.model.storage.files import is_model
from cfgraph.ranking.backtest.splits import continued
from cfgraph.recommender import Recommender, load

_AUDITED_RISK = 0.2  # a limit on dislikes that most data can meet with a list that is not empty
_RIVALS = ("laplacian", "mst")  # of the papers' other learners, one of each family
_DESCRIBED = ("learner", "split", "bound", "scope", "metric", "side", "group", "status", "allowed")


class AuditKeywords(RuleKeywords, ExperimentKeywords):
    pass


@taking(FitOptions, FitFiles, ReadOptions)
def evaluate(
    ratings: RatingsSource | Recommender,
    *,
    learner: Learners = None,
    test: RatingsSource | None = None,
    split: str | None = None,
    split_at: str | date | None = None,
    test_share: float = TEST_SHARE,
    n: int = 20,
    least_items: int = 15,
    include_seen: bool = False,
    compare: Mapping[str, TableSource] | None = None,
    threads: int | None = None,
    **options: Unpack[ExperimentKeywords],
) -> pd.DataFrame:
    """Measure learners and baselines on hidden rows.

    Args:
        ratings: The rows to split. Or a fitted recommender or model file, which is scored on `test`
            as it is.
        learner: A learner, a list, or "all". By default, the main ones and any plugins.
        test: Rows to test on, instead of hiding some.
        split: What to hide: "random", "time" (the latest rows), "last" (each user's latest) or
            "users".
        split_at: Hide everything from this date on.
        test_share: The share to hide.
        n: Items per list.
        least_items: The fewest items of a new user who counts.
        include_seen: Whether to score each user's next order instead, repurchases included.
        compare: Other systems by name, each with a file or frame of its lists or predictions.
        threads: The most threads to use. By default, all cores.
        **options: Arguments of `read_ratings`, `Recommender` and its `fit`.

    Returns:
        A row per learner, group of users and metric, with `learner, group, metric, value,
        standard_error, users`. `difference` and `difference_se` compare with the first learner,
        user by user. Ratings add `bound` and `bound_status` beside the known users' MAE and RMSE:
        the selection-stability bound on their unrated items. Bounds do not rank learners.
    """
    require_count("n", n)
    require_count("least_items", least_items, least=0)
    with using_threads(threads):
        saved = open_saved(ratings)
        if saved is None:
            rows = cast(RatingsSource, ratings)
            experiment = prepare_experiment(rows, learner, options, test, split_at, _RIVALS)
            hiding = experiment.hiding._replace(kind=split, share=test_share)
            if include_seen:
                hiding = _hide_next_orders(experiment.ratings, hiding)
            made = make_split(experiment.ratings, hiding, experiment.seed)
            trial = replace(experiment, calibrate_on=None).make_trial([made], experiment.seed)
        else:
            given = {"learner": learner, "split": split, "split_at": split_at}
            refuse_fitting([*options, *(name for name in given if given[name])])
            trial = _test_saved(saved._engine, test, read_options(options))
            if include_seen:
                _hide_next_orders(trial.split.train, Hiding())
        compared = read_compared(trial, compare, options)
        frame = measure_accuracy(trial, n, least_items, include_seen, compared, with_bounds=True)
    frame.attrs["split"] = trial.split.description
    return frame


def open_saved(source: Any) -> Recommender | None:
    """A recommender, or that of a model file. None for anything else."""
    if isinstance(source, list) and len(source) == 1:
        source = source[0]
    if isinstance(source, str | os.PathLike) and is_model(source):
        return load(source)
    return source if isinstance(source, Recommender) else None


def refuse_fitting(given: Iterable[str]) -> None:
    refused = sorted(set(given) - set(FILE_OPTIONS))
    if refused:
        raise CfgraphError(
            f"{option(refused[0])} only applies when fitting, and this is a saved model. Drop it."
        )


def _test_saved(engine: Engine, test: RatingsSource | None, reading: ReadOptions) -> Trial:
    if test is None:
        raise CfgraphError(
            "A saved model is tested on rows that it has not seen. Give them with "
            f"{option('test')}."
        )
    split = continued(engine.model.ratings, read_unseen_rows(engine.model, test, reading))
    # Items that only the test rows have follow the model's own, and so cannot be listed.
    return Trial(split, [engine.model.config], np.zeros(0, np.int32), fitted=[engine])


def read_compared(
    trial: Trial, compare: Mapping[str, TableSource] | None, arguments: Mapping[str, Any]
) -> list[Compared]:
    if compare is not None and not isinstance(compare, Mapping):
        raise CfgraphError(
            f"compare takes a mapping from names to files or frames, not {quoted(compare)}."
        )
    ours = {config.kind.name for config in trial.configs} | set(BASELINES)
    taken = ours & set(compare or ())
    if taken:
        raise CfgraphError(
            f"{option('compare')} cannot use the name {listed(taken)}, which is taken. Choose "
            "another."
        )
    names = ReadOptions(**pick(arguments, ("user_column", "item_column")))
    return [
        Compared.read(str(name), source, trial.split.train, names)
        for name, source in (compare or {}).items()
    ]


def _hide_next_orders(ratings: Ratings, hiding: Hiding) -> Hiding:
    if not ratings.is_ordered and (ratings.events is None or hiding.kind in ("random", "users")):
        raise CfgraphError(
            f"{option('include_seen')} scores each user's next order, so it needs interactions "
            f"with dates or an {option('order_column')}, and a split forward in time."
        )
    return hiding if hiding.kind or hiding.is_given else hiding._replace(kind="last")


@taking(Request, FitOptions, FitFiles, ReadOptions)
def audit(
    ratings: RatingsSource,
    *,
    learner: Learners = None,
    test: RatingsSource | None = None,
    split: str | Sequence[str] | None = None,
    split_at: str | date | None = None,
    repeats: int = 1,
    delta: float = 0.05,
    coverage: float = 0.9,
    threads: int | None = None,
    **options: Unpack[AuditKeywords],
) -> pd.DataFrame:
    """Hide rows, and check whether each bound held on them and how tight it was.

    Args:
        ratings: The rows to split.
        learner: A learner, a list, or "all". By default, the one that `fit` uses and any plugins.
        test: As in `evaluate`.
        split: One or several kinds of `evaluate`. For dated ratings, the default is "time" and
            "last", on one model that has seen the rows of neither.
        split_at: As in `evaluate`.
        repeats: The number of seeds to pool.
        delta: The probability that a bound may fail.
        coverage: The share of ratings that the intervals should hold.
        threads: As in `evaluate`.
        **options: The rules of the lists to check, as in `Recommender.recommend`, with a
            `max_risk` of 0.2 by default; and the options of `evaluate`.

    Returns:
        A row per learner, split, bound and group of users. Its `verdict` is "violated" where a
        guarantee significantly failed.
    """
    require_count("repeats", repeats)
    rules: dict[str, Any] = {"max_risk": _AUDITED_RISK} | pick(options, RULES)
    request = Request(levels=Levels(delta, coverage), **rules)
    kinds: list[Any] = [split] if isinstance(split, str) else list(dict.fromkeys(split or []))
    with using_threads(threads):
        experiment = prepare_experiment(ratings, learner, options, test, split_at)
        observed: list[Observation] = []
        for kind, seed in product(
            kinds or [None], range(experiment.seed, experiment.seed + repeats)
        ):
            trial = experiment.make_audit_trial(experiment.hiding._replace(kind=kind), seed)
            for engine in trial.engines():
                for replay in trial.start_replays(engine, request):
                    observed += replay.observe()
        return tabulate(observed)


def tabulate(observations: Iterable[Observation]) -> pd.DataFrame:
    """One row per learner, split, bound and group. Several trials of one kind are pooled."""
    rows = [
        {name: getattr(finding.check, name) for name in (*_DESCRIBED, "gates")}
        | finding.figures._asdict()
        | {"verdict": finding.verdict}
        for finding in judge(observations)
        if finding.check.status != ESTIMATE
    ]
    if not rows:
        raise CfgraphError(
            "No user has hidden rows to check a bound on. The audit needs more data."
        )
    return pd.DataFrame(rows)


def count_violated(audited: pd.DataFrame) -> int:
    return int((audited["verdict"] == VIOLATED).sum())
