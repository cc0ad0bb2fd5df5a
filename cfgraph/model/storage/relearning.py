"""What a model of an earlier format cannot carry over is learned again from its stored rows."""

from dataclasses import replace

from cfgraph.base.notices import muted, notice
from cfgraph.graph.building import build_graph
from cfgraph.model.fit.affinity import learn_affinity
from cfgraph.model.fit.calibrating import Calibrator
from cfgraph.model.fit.fit import fit_graph
from cfgraph.model.fit.job import Chosen, FitJob
from cfgraph.model.fit.supplied import with_content
from cfgraph.model.model import Explicit, Model


def relearned(model: Model, calibrates: bool) -> Model:
    """With today's ranking, and if `calibrates` a new calibration. Predicted ratings stay."""
    notice(
        "An earlier cfgraph saved this model, so its ranking and its promises are learned again "
        "from its rows each time it is opened. Update it, or load and save it, to keep them."
    )
    with muted():
        if isinstance(model.learned, Explicit):
            return replace(model, learned=_of_ratings(model, model.learned, calibrates))
        config = replace(model.config, graph=with_content(model.config.graph, model.ratings))
        job = FitJob(config, chosen=Chosen(model.learner))
        fitted = fit_graph(build_graph(model.ratings, config.graph), job)
    return replace(fitted, applied=model.applied, track=model.track, ancestor=model.ancestor)


def _of_ratings(model: Model, learned: Explicit, calibrates: bool) -> Explicit:
    job = FitJob(model.config, chosen=Chosen(affinity=learned.affinity.learner))
    learned = replace(learned, pipeline=learn_affinity(model.graph, job))
    if not (calibrates and model.config.calibrate):
        return learned
    calibrator = Calibrator.for_served(learned.trained, model.config.is_fast)
    return replace(learned, calibration=calibrator.on_training_users())
