"""A model without users: fitted again so that nothing in it is a row of one."""

from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import muted
from cfgraph.data.users import Users
from cfgraph.engine import Engine
from cfgraph.graph.rows import TrainingRows
from cfgraph.model import Explicit, Model
from cfgraph.training.update import refitted
from cfgraph.uncertainty.calibration import Calibration
from cfgraph.uncertainty.hit_record import HitRecord
from cfgraph.uncertainty.references import References

_FEW_ITEMS = 1000


def exported(model: Model) -> Model:
    if model.is_exported:
        return model
    _require_no_rows(model)
    with muted():
        fitted = refitted(_without_rows_in_its_parts(model), model.ratings, False, None)
    ratings, learned = fitted.ratings, fitted.learned
    empty = ratings.without_users_and_rows()
    trained = replace(
        learned.trained, graph=replace(learned.trained.graph, source=TrainingRows.of(empty))
    )
    learned = learned.with_trained(trained)
    parts: dict[str, Any] = {}
    if isinstance(learned, Explicit):
        parts["references"] = References(learned.references.untuned)
        parts["calibration"] = learned.calibration and _anonymous_errors(learned.calibration)
    else:
        parts["calibration"] = learned.calibration and _anonymous_hits(learned.calibration)
    return replace(
        fitted,
        users=Users(empty, bool(learned.pipeline.groups) and not empty.is_explicit),
        learned=replace(learned, **parts),
        links=Engine(fitted).similar_items.to_keep(),
        track=model.track,
    )


def _require_no_rows(model: Model) -> None:
    builder = model.config.graph.builder
    for each in (model.learned.trained, *model.learned.pipeline.further):
        if not each.is_built_in and each.learner.for_export() is None:
            raise CfgraphError(
                f"The learner '{each.learner.name}' reads the users' rows, and may keep them, so "
                "it cannot be exported. Fit with a built-in learner."
            )
    if builder is not None and builder.name != "als":
        raise CfgraphError(
            f"The graph '{builder.name}' may hold a column for each user, so it cannot be "
            "exported. Fit with the default graph."
        )


def _without_rows_in_its_parts(model: Model) -> Model:
    """The same settings, but for those that make a learner or a kernel keep the users' rows."""
    graph, learned = model.config.graph, model.learned
    is_small = model.graph.backend_name == "dense" and model.graph.size <= _FEW_ITEMS
    settings = replace(graph.settings, form="dense" if is_small else "lowrank")
    config = replace(model.config, graph=replace(graph, settings=settings, may_hold_users=False))
    first = learned.pipeline.learner
    first = replace(first, learner=first.learner.for_export() or first.learner)
    learned = replace(learned, pipeline=replace(learned.pipeline, learner=first))
    return replace(model, config=config, learned=learned)


def _anonymous_errors(calibration: Calibration) -> Calibration:
    """The errors name neither items nor users. The replayed lists do, so they go."""
    errors = calibration.errors
    return replace(
        calibration, lists=None, errors=replace(errors, user=np.full_like(errors.user, -1))
    )


def _anonymous_hits(record: HitRecord) -> HitRecord:
    """Only at which places the lists had hits."""
    lists = {}
    for question, each in record.lists.items():
        shuffled = np.random.default_rng(0).permutation(int(each.user.max(initial=0)) + 1)
        user = -1 - np.unique(shuffled[each.user], return_inverse=True)[1]
        lists[question] = replace(each, user=user, items=np.minimum(each.items, 0))
    return replace(record, has_items=False, lists=lists)
