"""Learning from interactions: the first stage, the re-rankers, and the record of their hits."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.orders.availability import stopped_items
from cfgraph.data.orders.fees import fees_among
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.leave_out import sample_of
from cfgraph.model.fit.job import FitJob
from cfgraph.model.fit.pipeline import PipelineTrainer, same_rounding
from cfgraph.model.model import Implicit
from cfgraph.plugin import Learner
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.splits import continued
from cfgraph.ranking.backtest.splitter import Period, Splitter
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.reasons import lift_table
from cfgraph.ranking.reranker.first_stage import TuningFolds, tuned, without_dates
from cfgraph.ranking.tasks import CART, LATER, NEXT
from cfgraph.ranking.unavailable import backtest_filter
from cfgraph.shop.floors.cart_sizes import going_on
from cfgraph.shop.floors.changes import recent_change, unusual_surge
from cfgraph.shop.floors.hit_record import HitRecord, ReplayedLists
from cfgraph.shop.floors.level import fall_in_newcomers, last_years_changes
from cfgraph.shop.floors.recording import replayed

_FILE_USERS = 4000
_LARGE = 200_000  # pairs, beyond which a graph of its own for tuning costs more than all the rest

_Periods = Iterator[tuple[Period, ItemGraph]]


def learn_implicit(graph: ItemGraph, job: FitJob) -> Implicit:
    with same_rounding(job.config.pipeline):
        return _learned(graph, job)


def _learned(graph: ItemGraph, job: FitJob) -> Implicit:
    config = job.config
    ratings = graph.rows.ratings
    rows = ratings if job.holds_out else sample_of(graph)
    if config.fixed.get("weight") == "count":
        _warn_of_huge_counts(ratings)
    fees = np.flatnonzero(fees_among(ratings.items, ratings.titles, ratings.matrix))
    splitter = Splitter.of(rows, config.horizon)
    periods: _Periods = (
        (period, build_graph(period.train, config.graph))
        for period in splitter.periods(rows, config.graph.seed)
    )
    if job.holds_out and (latest := next(periods, None)) is not None:
        graph = latest[1]
        periods = chain([latest], periods)
    learner = job.chosen.learner or config.untuned
    if job.tunes and job.chosen.learner is None and splitter.question == LATER:
        learner, periods = _tuned(learner, job, sample_of(graph), splitter, periods, fees)

    settings = config.pipeline if job.purpose.tuning else replace(config.pipeline, preset="fast")
    trainer = PipelineTrainer.of(learner, settings, config.graph, splitter, rows, fees, job.tunes)
    is_tested = trainer.reranked or job.calibrates
    seasons = last_years_changes(rows, splitter.days) if splitter.is_dated else None
    rerankers, lists = trainer.backtest(periods if is_tested else (), job.calibrates, seasons)
    material = trainer.material(graph)
    pipeline = trainer.served(material, rerankers)
    stopped = stopped_items(ratings)
    record = None
    if job.calibrates:
        record = HitRecord(source="held out" if job.holds_out else "refit", lists=lists)
        if CART in lists:
            record = replace(record, going_on=going_on(rows))
        if splitter.is_dated:
            level = min(pipeline.reranker(LATER).levels)
            surge = unusual_surge(rows, splitter.days)
            record = replace(
                record,
                surge=surge,
                newcomers=fall_in_newcomers(rows, splitter.days, splitter.ages),
                doubt=recent_change(rows, splitter.days, level, surge),
            )
    if record is not None and job.calibrate_on is not None:
        offered = backtest_filter(ratings, fees, stopped)
        on_file = _on_file(pipeline, ratings, job.calibrate_on, offered)
        record = HitRecord(source="file", lists={pipeline.question: on_file})
    lifts = None if settings.preset == "fast" else lift_table(material)
    return Implicit(pipeline, record, fees, np.flatnonzero(stopped), lifts)


def _tuned(
    start: Learner, job: FitJob, rows: Ratings, splitter: Splitter, periods: _Periods, fees: Indices
) -> tuple[Learner, _Periods]:
    """Also the periods again, since large data lends tuning the first one's graph."""
    config = job.config
    shares = len(rows) > _LARGE and not splitter.has_repeats(LATER) and not job.holds_out
    if shares and (latest := next(periods, None)) is not None:
        period, graph = latest
        known, *new = period.folds
        # The last users of a fold are not among those whose lists are recorded.
        known = without_dates(known.take(np.arange(known.size)[::-1]))
        folds = TuningFolds(period.train, known, new)
        return tuned(start, config.fixed, folds, graph, fees), chain([latest], periods)
    folds = TuningFolds.of(rows, rows.meaning.taken_from, config.graph.seed)
    return tuned(start, config.fixed, folds, build_graph(folds.train, config.graph), fees), periods


def _warn_of_huge_counts(ratings: Ratings) -> None:
    """The graph sums products of counts, so their squares decide."""
    squares = np.sort(np.square(ratings.matrix.data))
    if len(squares) >= 100 and squares[-len(squares) // 100 :].sum() > 0.9 * squares.sum():
        largest = ratings.items.texts[ratings.matrix.indices[ratings.matrix.data.argmax()]]
        notice(
            f"With {option('weight', 'count')}, a few huge quantities swamp all others: the "
            f"largest is {squares[-1] ** 0.5:,.0f} of item {quoted(largest)}, and the median "
            f"{np.median(squares) ** 0.5:g}. Use {option('weight', 'log')}, or leave it out."
        )


def _on_file(
    pipeline: Pipeline, ratings: Ratings, further: Ratings, offered: ItemFilter
) -> ReplayedLists:
    """Items that the model lacks are in the truth too, and no list can hold them."""
    split = continued(ratings, further)
    seed = pipeline.learner.graph.config.seed
    if pipeline.question == NEXT:
        fold = queries.next_items(split, _FILE_USERS, seed)
        fold = replace(
            fold, owner=np.where(fold.owner < len(ratings.users), fold.owner, -1 - fold.owner)
        )
        return replayed(pipeline, fold, offered, Splitter(NEXT))
    fold = queries.known_users(split, _FILE_USERS, seed)
    if not fold.relevant(offered).any():
        raise CfgraphError(
            "The calibration file has no known user with an item that is new to them. "
            "Calibrate on a later period than the training rows."
        )
    is_dated = ratings.times is not None and further.times is not None
    if is_dated and np.min(np.asarray(further.times)) >= np.max(np.asarray(ratings.times)):
        span = int(np.max(np.asarray(further.times))) - int(np.max(np.asarray(ratings.times)))
        return replayed(pipeline, fold, offered, Splitter(days=max(math.ceil(span / DAY), 1)))
    lists = replayed(pipeline, fold, offered, Splitter(by_order=True))
    return replace(lists, hidden="the user has in a file like the calibration file")
