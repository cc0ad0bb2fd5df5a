"""Learning from ratings or likes: the predictor, its calibration, and the affinity."""

from dataclasses import replace

from cfgraph.bounds.proved.references import References
from cfgraph.data.ratings import Ratings
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.choice_training import ChoiceExamples
from cfgraph.learners.predict.leave_out import LeaveUserOut, user_hash
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.model.fit.affinity import learn_affinity
from cfgraph.model.fit.calibrating import Calibrator, held_out_users
from cfgraph.model.fit.job import FitJob
from cfgraph.model.fit.tuning import tune
from cfgraph.model.model import Explicit

_SCREENED_RATINGS = 200_000  # enough to show a gain from the choice term, where there is one


def learn_explicit(graph: ItemGraph, job: FitJob) -> Explicit:
    config = job.config
    ratings = graph.rows.ratings
    if job.holds_out:
        held = held_out_users(ratings, config.graph.seed)
        graph = build_graph(ratings.without_users(held), config.graph)
    learner = job.chosen.learner or config.untuned
    choices = job.chosen.choices
    others = LeaveUserOut(TrainedLearner.of(graph, learner))
    if job.tunes and job.chosen.learner is None:
        learner, choices = tune(others, config)
    served, examples = _add_choice_term(others.trained(learner), others, job)
    pipeline = learn_affinity(served.graph, job)
    calibration = None
    if job.calibrates:
        calibrator = Calibrator(served, others, examples, config.is_fast)
        if job.calibrate_on is not None:
            affinity = pipeline.learner if job.purpose.lists else None
            calibration = calibrator.on_file(job.calibrate_on, affinity)
        elif job.holds_out:
            calibration = calibrator.on_held_out(ratings)
        else:
            calibration = calibrator.on_training_users()
    untuned = config.untuned if choices > 1 else served.learner
    return Explicit(served, pipeline, calibration, References(untuned), choices)


def _add_choice_term(
    trained: TrainedLearner, others: LeaveUserOut, job: FitJob
) -> tuple[TrainedLearner, ChoiceExamples | None]:
    """For a learner that has the setting `choice`."""
    config = job.config
    weight = getattr(trained.learner.settings, "choice", None)
    # The term's directions can be single users' rows, which an export must not hold.
    if weight is None or not (trained.offers("leave_one_out") and config.graph.may_hold_users):
        return trained, None
    tunes = job.tunes and job.chosen.learner is None and "choice" not in config.fixed
    tunes = tunes and config.select == "error" and not config.is_fast
    if not (weight or (tunes and _may_gain_from_choice(trained, others.sample))):
        return trained, None
    examples = ChoiceExamples.of(trained, others.sample)
    if examples is None:
        return trained, None
    if tunes:
        weight = examples.best_weight()
    if not weight:
        return trained, None
    learner = trained.learner.with_settings(choice=weight)
    return replace(trained, learner=learner, choice=examples.term(weight)), examples


def _may_gain_from_choice(trained: TrainedLearner, ratings: Ratings) -> bool:
    """Whether the term helps a sample of the users. Learning it solves for every one of them."""
    share = _SCREENED_RATINGS / len(ratings)
    if share > 0.5:  # the sample would cost nearly as much
        return True
    is_skipped = user_hash(ratings.users.texts, trained.graph.config.seed, "choice") >= share
    examples = ChoiceExamples.of(trained, ratings, is_skipped)
    return examples is None or examples.gains_clearly()
