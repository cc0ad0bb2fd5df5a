"""Learning from ratings or likes: the predictor, its calibration, and the affinity."""

from dataclasses import replace

from cfgraph.bounds.proved.references import References
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.choice_training import ChoiceExamples
from cfgraph.learners.predict.leave_out import LeaveUserOut
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.model.fit.affinity import learn_affinity
from cfgraph.model.fit.calibrating import Calibrator, held_out_users
from cfgraph.model.fit.job import FitJob
from cfgraph.model.fit.tuning import tuned
from cfgraph.model.model import Explicit


def learn_explicit(graph: ItemGraph, job: FitJob) -> Explicit:
    config, ratings, held = job.config, graph.rows.ratings, None
    if job.holds_out:
        held = held_out_users(ratings, config.graph.seed)
        graph = build_graph(ratings.without_users(held), config.graph)
    learner, choices = job.chosen.learner or config.untuned, job.chosen.choices
    others = LeaveUserOut(TrainedLearner.of(graph, learner))
    if job.tunes and job.chosen.learner is None:
        learner, choices = tuned(others, config)
    served, examples = _with_choice(others.trained(learner), others, job)
    calibration = None
    pipeline = learn_affinity(served.graph, job)
    if job.calibrates:
        calibrator = Calibrator(
            served, pipeline.learner if job.purpose.risk else None, others, examples, config.is_fast
        )
        if job.calibrate_on is not None:
            calibration = calibrator.on_file(job.calibrate_on)
        elif held is not None:
            calibration = calibrator.on_held_out(ratings, held)
        else:
            calibration = calibrator.on_training_users()
    untuned = config.untuned if choices > 1 else served.learner
    references = (
        References.of(served, untuned, others) if job.purpose.proofs else References(untuned)
    )
    return Explicit(served, pipeline, calibration, references, choices)


def _with_choice(
    trained: TrainedLearner, others: LeaveUserOut, job: FitJob
) -> tuple[TrainedLearner, ChoiceExamples | None]:
    """With the choice term, for a learner that has the setting `choice`."""
    config, learner, weight = job.config, trained.learner, None
    # The term's directions can be single users' rows.
    if trained.offers("leave_one_out") and config.graph.may_hold_users:
        weight = getattr(learner.settings, "choice", None)
    tunes = job.tunes and job.chosen.learner is None and "choice" not in config.fixed
    tunes = tunes and config.select == "error" and not config.is_fast
    if weight is None or not (weight or tunes):
        return trained, None
    if (examples := ChoiceExamples.of(trained, others.sample)) is None:
        return trained, None
    if not (weight := examples.best_weight() if tunes else weight):
        return trained, None
    learner = learner.with_settings(choice=weight)
    return replace(trained, learner=learner, choice=examples.term(weight)), examples
