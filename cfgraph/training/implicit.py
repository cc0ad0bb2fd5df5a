"""Learning from interactions: the learner's settings, and the record of its hits."""

from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import stream
from cfgraph.base.errors import CfgraphError
from cfgraph.data.cases import further_cases
from cfgraph.data.ratings import Ratings
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.model import Implicit
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.training.job import FitJob
from cfgraph.training.validation import Validation
from cfgraph.uncertainty.hit_record import HitRecord
from cfgraph.uncertainty.holdout import MOST_USERS
from cfgraph.uncertainty.leave_out import sample_of


def learn_implicit(graph: ItemGraph, job: FitJob) -> Implicit:
    config, ratings, record = job.config, graph.rows.ratings, None
    learner = job.chosen.learner or config.untuned
    tunes = job.tunes and job.chosen.learner is None
    calibrates = job.calibrates and job.calibrate_on is None
    if tunes or calibrates or job.holds_out:
        rows = ratings if job.holds_out else sample_of(graph)
        validation = Validation.of(rows, config.graph, 0.0)
        learner = validation.tuned(learner, config.fixed) if tunes else learner
        if calibrates:
            record = validation.record(learner, "held out" if job.holds_out else "refit")
        graph = validation.graph if job.holds_out else graph
        del validation
    trained = TrainedLearner.of(graph, learner)
    trained = replace(trained, graph=replace(trained.graph))  # without what tuning cached on it
    if job.calibrates and job.calibrate_on is not None:
        record = _record_on_file(trained, ratings, job.calibrate_on)
    return Implicit(trained, record)


def _record_on_file(trained: TrainedLearner, ratings: Ratings, further: Ratings) -> HitRecord:
    cases = further_cases(ratings, further)
    if not len(cases.users):
        raise CfgraphError(
            "The calibration file has no known user with an item that is new to them. "
            "Calibrate on a later period than the training rows."
        )
    order = stream(trained.graph.config.seed, "users").permutation(len(cases.users))
    hidden = "items that are new to them, like the calibration file's"
    return HitRecord.of(trained, {0: cases.take(np.sort(order[:MOST_USERS]))}, "file", hidden)
