"""Learning from interactions: the first stage, the second, and the record of their hits."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.cases import extended_items
from cfgraph.data.ratings import Ratings
from cfgraph.data.splits import Split
from cfgraph.data.times import DAY, show_moment
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.model import Implicit
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.second_stage import SecondStage
from cfgraph.training.job import FitJob
from cfgraph.training.rehearsing import Serving, hit_record
from cfgraph.training.second_stage import StageTrainer, held_out, same_rounding
from cfgraph.training.validation import Validation
from cfgraph.training.windows import Rehearsal, Window, window_of
from cfgraph.uncertainty.hit_record import DEPTH, HitRecord
from cfgraph.uncertainty.leave_out import sample_of

_FILE_USERS = 4000
_LARGE = 200_000  # pairs


def learn_implicit(graph: ItemGraph, job: FitJob) -> Implicit:
    with same_rounding(job.chosen.learner or job.config.untuned):
        return _learned(graph, job)


def _learned(graph: ItemGraph, job: FitJob) -> Implicit:
    config, ratings = job.config, graph.rows.ratings
    learner, rows = (
        job.chosen.learner or config.untuned,
        ratings if job.holds_out else sample_of(graph),
    )
    if config.fixed.get("weight") == "count":
        _warn_of_huge_counts(ratings)
    rehearsal, tuning_rows = Rehearsal.of(rows, config.horizon), rows
    if ratings.times is not None and not rehearsal.is_dated:
        _warn_of_stray_dates(ratings)
    windows: Iterator[tuple[Window, ItemGraph]] = (
        (window, build_graph(window.train, config.graph))
        for window in rehearsal.windows(rows, config.graph.seed)
    )
    tunes = job.tunes and job.chosen.learner is None
    # On large data, tuning shares the rehearsal's graph, which costs more than all the rest.
    shares = tunes and not rehearsal.has_repeats and len(rows) > _LARGE
    if (job.holds_out or shares) and (latest := next(windows, None)) is not None:
        windows = chain([latest], windows)
        if job.holds_out:
            tuning_rows, graph = latest[0].train, latest[1]
        else:
            teaching = ~held_out(latest[0], config.graph.seed)
            learner, tunes = (
                Validation.of_window(*latest, teaching).tuned(learner, config.fixed),
                False,
            )
        del latest
    if tunes:
        learner = Validation.of(tuning_rows, config.graph, graph.feedback.taken_from).tuned(
            learner, config.fixed
        )
    trainer = StageTrainer.of(learner, config.graph, rows, rehearsal, job.tunes)
    shape = trainer.shape if job.purpose.tuning else None
    trainer = replace(trainer, shape=shape, refits=not job.holds_out)
    calibrates = job.calibrates and job.calibrate_on is None
    served, learned = trainer.rehearse(windows if calibrates or trainer.shape else ())
    stage, trained, record = trainer.stage(graph, learned), TrainedLearner.of(graph, learner), None
    trained = replace(trained, graph=replace(trained.graph))  # without what was cached on it
    if calibrates:
        about = HitRecord(
            source="held out" if job.holds_out else "refit",
            hidden=rehearsal.hidden,
            days=rehearsal.days,
        )
        record = hit_record(served, stage, about, rehearsal.has_repeats)
    elif job.calibrates and job.calibrate_on is not None:
        record = _record_on_file(trained, stage, ratings, job.calibrate_on)
    if record is not None and record.is_dated:
        record = replace(record, sales=_sales(rows, record.days))
    return Implicit(trained, record, stage)


def _sales(ratings: Ratings, days: float) -> Floats:
    rows = ratings.rows()
    assert rows.time is not None
    ages, taken = (rows.time.max() - rows.time) / DAY, rows.value >= ratings.meaning.taken_from
    spans = 3 * days, min(max(days / 4, 7), days)
    counts = np.array(
        [np.bincount(rows.item, taken & (ages < span), len(ratings.items)) for span in spans]
    )
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _warn_of_stray_dates(ratings: Ratings) -> None:
    assert ratings.times is not None
    usual, last = np.quantile(ratings.times, [0.995, 1], method="lower")
    if last - usual > 30 * DAY:
        notice(
            f"A few rows are dated up to {show_moment(int(last))[:10]}, long after the others end "
            "on "
            f"{show_moment(int(usual))[:10]}. Too few users come back in that last period, so the "
            "model has no chances, and its floors are not about the future. Correct those dates."
        )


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


def _record_on_file(
    trained: TrainedLearner, stage: SecondStage | None, ratings: Ratings, further: Ratings
) -> HitRecord:
    """Items that the model lacks are wanted too, and no list can hold them."""
    every, items = extended_items(ratings.items, further.items)
    users = ratings.users.find(further.users.texts)
    later = further.renumbered(ratings.users, users, every, items)
    window = window_of(
        Split(ratings, later, "file", ""), None, _FILE_USERS, trained.graph.config.seed
    )
    serving = Serving(
        trained, stage.sources if stage else None, stage.candidates if stage else DEPTH, True
    )
    served = serving.serve(window, np.arange(window.users.size))
    if not served.relevant[0].any():
        raise CfgraphError(
            "The calibration file has no known user with an item that is new to them. "
            "Calibrate on a later period than the training rows."
        )
    days = math.nan
    if (
        ratings.times is not None
        and later.times is not None
        and later.times.min() >= ratings.times.max()
    ):
        days = max(math.ceil((int(later.times.max()) - int(ratings.times.max())) / DAY), 1)
    about = HitRecord(
        source="file", hidden="the user's rows in a file like the calibration file", days=days
    )
    served = served if stage is None else served.with_chances(stage.trees)
    return hit_record([served], stage, about, with_own=True)
