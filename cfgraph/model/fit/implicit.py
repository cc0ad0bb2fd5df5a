"""Fitting on purchases or clicks: the learner, the re-rankers, and the record behind floors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.orders.availability import stopped_items
from cfgraph.data.orders.fees import fees_among
from cfgraph.data.orders.numbering import sequence_of
from cfgraph.data.ratings import Ratings
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.leave_out import sample_of
from cfgraph.model.fit.job import FitJob
from cfgraph.model.fit.pipeline import (
    BuiltPeriod,
    PipelineTrainer,
    build_period,
    describe_data,
    keep_rounding_fixed,
)
from cfgraph.model.model import Implicit
from cfgraph.plugin import Learner
from cfgraph.ranking.backtest.splitter import choose_splitter
from cfgraph.ranking.new_items import unsold_items
from cfgraph.ranking.reasons import lift_table
from cfgraph.ranking.reranker.tuning import TuningFolds, tune, without_dates
from cfgraph.ranking.tasks import LATER
from cfgraph.ranking.unavailable import backtest_filter
from cfgraph.shop.floors.record import HitRecord, record_backtest, record_file

_LARGE_DATA = 200_000  # pairs, beyond which a graph just for tuning costs more than all the rest
# On dated orders the built-in learner is not tuned: the blend adds popularity, and weighs the rest.
_FOR_THE_BLEND = {"ridge": 60.0, "half_life": 120.0, "popularity": 0.0, "dormant_season": 0.5}


class Range(NamedTuple):
    graph: ItemGraph
    items: Indices  # the index of each of its items in the whole graph

    @classmethod
    def of(cls, graph: ItemGraph) -> "Range":
        """The sold items, and at most as many unsold ones.

        Those with the most links to sold items are the likeliest candidates, so they stay.
        """
        content = graph.config.content
        is_unsold = unsold_items(graph).copy()
        if graph.rows.ratings.guests is not None:  # the graph leaves out their longest orders
            is_unsold[graph.rows.ratings.guests.item] = False
        unsold = np.flatnonzero(is_unsold)
        sold = graph.size - len(unsold)
        if content is None or graph.config.supplied is not None or len(unsold) <= sold:
            return cls.whole(graph)
        by_links = unsold[np.argsort(-content.degrees[unsold], kind="stable")]
        kept = np.delete(np.arange(graph.size), by_links[sold:])
        config = replace(graph.config, content=content.take(kept))
        return cls(build_graph(_with_items(sample_of(graph), kept), config), kept)

    @classmethod
    def whole(cls, graph: ItemGraph) -> "Range":
        return cls(graph, np.arange(graph.size))

    def widen(self, record: HitRecord | None) -> HitRecord | None:
        """A record of these items' lists, with the whole graph's indices."""
        if record is None or self.items[-1] == len(self.items) - 1:
            return record
        users = np.arange(len(self.graph.rows.ratings.users))
        return replace(record.carried_over(users, self.items), source=record.source)


def _with_items(ratings: Ratings, kept: Indices) -> Ratings:
    items = ratings.items.take(kept)
    place = np.full(len(ratings.items), -1, np.int32)
    place[kept] = np.arange(len(kept))
    assert ratings.table is not None
    rows = ratings.table.items.find(items.texts)
    rows = np.sort(rows[rows >= 0])
    ratings = replace(ratings, table=ratings.table.over(ratings.table.items.take(rows), rows))
    return ratings.renumbered(ratings.users, np.arange(len(ratings.users)), items, place)


def learn_implicit(graph: ItemGraph, job: FitJob) -> Implicit:
    """Chooses the learner's settings, backtests and trains the pipeline, and records its hits."""
    with keep_rounding_fixed(job.config.pipeline):
        return _learn(graph, job)


def _learn(graph: ItemGraph, job: FitJob) -> Implicit:
    config = job.config
    ratings = graph.rows.ratings
    tried = Range.whole(graph) if job.holds_out else Range.of(graph)
    rows = _sort_by_user(ratings if job.holds_out else sample_of(tried.graph))
    if config.fixed.get("weight") == "count":
        _warn_of_huge_counts(ratings)
    fees = find_fees(ratings)
    tried_fees = np.flatnonzero(np.isin(tried.items, fees))
    splitter = choose_splitter(rows, config.horizon)
    built: dict[int, BuiltPeriod] = {}
    if job.holds_out:
        built[0] = build_period(splitter, rows, graph.config, 0)
        graph = built[0][1] or graph  # the served model then never sees the calibration rows
        tried = Range.whole(graph)
    learner = job.chosen.learner or config.untuned
    shape = describe_data(rows, splitter, config.graph, learner)
    settings = config.pipeline if job.purpose.tuning else replace(config.pipeline, preset="fast")
    is_blended = shape.is_shop and shape.is_dated and settings.preset != "fast"
    if is_blended and not shape.has_plugin_learner:  # whatever was once tuned without the blend
        learner = config.untuned.with_settings(**_FOR_THE_BLEND | config.fixed)
    elif job.chosen.learner is None and job.tunes and splitter.task == LATER:
        reuses = len(rows) > _LARGE_DATA and not splitter.hides_later_rows and not job.holds_out
        if reuses:
            built[0] = build_period(splitter, rows, tried.graph.config, 0)
        learner = _tune(learner, job, tried.graph, built[0] if reuses else None, tried_fees)

    trainer = PipelineTrainer(
        learner, settings, splitter, shape, rows, tried.graph, tried_fees, job.tunes, job.calibrates
    )
    pipeline, data, lists = trainer.train(graph, built)
    if rows.times is not None and not splitter.has_chances(splitter.task):
        notice(
            "Too few customers come back to measure what they take later, so their lists have no "
            "chances and no floor."
        )
        lists.pop(LATER, None)  # hidden pairs say nothing about what comes next
    stopped = stopped_items(ratings)
    record = None
    if job.calibrates and job.calibrate_on is not None:
        offered = backtest_filter(ratings, fees, stopped)
        record = record_file(pipeline, ratings, job.calibrate_on, offered)
    elif job.calibrates:
        source = "held out" if job.holds_out else "refit"
        record = tried.widen(record_backtest(source, lists, splitter, shape))
    lifts = None if settings.preset == "fast" else lift_table(data)
    return Implicit(pipeline, record, fees, np.flatnonzero(stopped), lifts)


def find_fees(ratings: Ratings) -> Indices:
    """The items that are charges, such as postage, and not products."""
    return np.flatnonzero(fees_among(ratings.items, ratings.titles, ratings.matrix))


def _sort_by_user(ratings: Ratings) -> Ratings:
    """With each user's dated rows together, which spares every period several sorts."""
    if ratings.events is None or ratings.times is None:
        return ratings
    return replace(ratings, events=ratings.events.take(sequence_of(ratings.events)))


def _tune(
    start: Learner, job: FitJob, graph: ItemGraph, reused: BuiltPeriod | None, fees: Indices
) -> Learner:
    """Tunes the learner's settings. Large data reuses the backtest's latest period and graph."""
    config = job.config
    if reused is not None and reused[1] is not None:
        known, *new = reused[0].folds
        # The last users of a fold are not among those whose lists are recorded.
        known = without_dates(known.take(np.arange(known.size)[::-1]))
        return tune(start, config.fixed, TuningFolds(reused[0].train, known, new), reused[1], fees)
    rows = sample_of(graph)
    folds = TuningFolds.hide(rows, rows.meaning.taken_from, config.graph.seed)
    return tune(start, config.fixed, folds, build_graph(folds.train, graph.config), fees)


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
