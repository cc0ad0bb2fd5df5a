"""Reading format version 2.

Its re-ranker read features by position, and its floors were one number for everybody. Neither can
be carried over, so both are learned again. An exported model has no rows for that: it answers
with its first stage, and promises no floor.
"""

import numpy as np

from cfgraph.model import Model
from cfgraph.storage import version3
from cfgraph.storage.ratings import rows_of_version_2
from cfgraph.storage.relearning import relearned
from cfgraph.storage.values import Tree


def model_of(tree: Tree) -> Model:
    # A model of version 1 kept its calibration when it was saved again.
    is_too_hopeful = bool((tree.get("calibration") or {}).get("legacy_thresholds"))
    model = carried_over(tree | {"calibration": None} if is_too_hopeful else tree)
    is_whole = model.feedback.is_explicit and tree["second_stage"] is None and not is_too_hopeful
    return model if is_whole or model.is_exported else relearned(model, is_too_hopeful)


def carried_over(tree: Tree) -> Model:
    """All that needs no learning."""
    fit = tree["fit"]
    is_explicit = tree["feedback"]["kind"] != "interactions"
    first_stage = tree["affinity"] if is_explicit else tree["trained"]
    learner = first_stage["learner"]
    pipeline = {"preset": "fast", "signals": ""}  # only the default learner had any more
    if learner["name"] == "diffusion":
        pipeline = {name: learner["settings"][name] for name in pipeline}
        learner = learner | {"settings": _without_signals(learner["settings"])}
        fit = fit | {"fixed_for_affinity": _without_signals(fit["fixed_for_affinity"])}
        fit = fit if is_explicit else fit | {"fixed": _without_signals(fit["fixed"])}
    else:
        pipeline["preset"] = "auto"
    nothing = np.zeros(0, np.int32)
    changed: Tree = {
        "fit": fit | {"pipeline": pipeline},
        "pipeline": {
            "learner": first_stage | {"learner": learner},
            "further": [],
            "groups": [],
            "rerankers": {},
            "question": "later",
            "visit_question": None,
            "depth": 120,
            "reads_time": False,
        },
        "hits": None,
        "fees": nothing,
        "stopped": nothing,
        "lifts": None,
    }
    return version3.model_of(tree | rows_of_version_2(tree) | changed)


def _without_signals(settings: Tree) -> Tree:
    return {name: value for name, value in settings.items() if name != "signals"}
