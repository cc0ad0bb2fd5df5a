"""Calibrations in the current format version, each with the constants that it was made under."""

import numpy as np

from cfgraph.bounds.calibrated.calibration import (
    Calibration,
    CalibrationTable,
    TabulatedCalibration,
)
from cfgraph.bounds.calibrated.hidden_errors import HiddenErrors
from cfgraph.bounds.calibrated.list_record import ListRecord
from cfgraph.bounds.calibrated.rules import ListRules, Rules
from cfgraph.bounds.calibrated.track import Corrections, TrackEntry, TrackRecord
from cfgraph.data.scale import Scale
from cfgraph.learners.predict.correction import TRAITS, AnsweredPairs, Correction, Shift
from cfgraph.learners.predict.error_scale import ErrorShape
from cfgraph.model.storage.values import Tree

# From the key of each array in a file to the field that holds it.
_ERRORS = {
    "users": "user",
    "lengths": "length",
    "kinds": "kind",
    "drawn": "is_drawn",
    "typical_scales": "typical",
    "episodes": "case",
    "predictions": "prediction",
    "ratings": "rating",
    "error_scales": "error_scale",
}
_TABLE = ("levels", "intervals", "by_user", "population", "users", "drawn", "longest")
_SHIFT = ("intercept", "slopes", "low", "high")
_ANSWERS = ("user", "item", "is_top", "raw_errors", "errors")
_LISTS = {
    "users": "user",
    "lengths": "length",
    "kinds": "kind",
    "hidden_counts": "hidden",
    "pool_items": "items",
    "pool_levels": "levels",
    "pool_outcomes": "outcomes",
    "rating_order": "by_rating",
    "margin_order": "by_margin",
}


def calibration_tree(calibration: Calibration) -> Tree:
    rules = calibration.rules
    errors = calibration.errors
    table = None
    if isinstance(calibration, TabulatedCalibration):
        table = {key: getattr(calibration.table, key) for key in _TABLE}
    return {
        "source": calibration.source,
        "rules": {
            "dated": rules.is_dated,
            "horizons": rules.horizons,
            "bands": rules.bands,
            "long": rules.long,
            "enough": rules.enough,
            "error_shape": list(rules.shape),
            "typical_items": rules.typical_items,
            "lean": rules.lean,
        },
        "errors": {key: getattr(errors, name) for key, name in _ERRORS.items()},
        "lists": calibration.lists and _lists_tree(calibration.lists),
        "table": table,
    }


def read_calibration(tree: Tree, scale: Scale) -> Calibration:
    rules = tree["rules"]
    parts: Tree = {
        "scale": scale,
        "source": tree["source"],
        "rules": Rules(
            is_dated=rules["dated"],
            horizons=rules["horizons"],
            bands=rules["bands"],
            long=rules["long"],
            enough=rules["enough"],
            shape=ErrorShape(*rules["error_shape"]),
            typical_items=rules["typical_items"],
            lean=rules["lean"],
        ),
        "errors": HiddenErrors(**{name: tree["errors"][key] for key, name in _ERRORS.items()}),
        "lists": tree["lists"] and _lists(tree["lists"]),
    }
    if tree["table"] is None:
        return Calibration(**parts)
    table = CalibrationTable(**{key: tree["table"][key] for key in _TABLE})
    return TabulatedCalibration(**parts, table=table)


def _lists_tree(record: ListRecord) -> Tree:
    rules = record.rules
    tree = {
        "groups": rules.groups,
        "bands": rules.bands,
        "pool": rules.pool,
        "thresholds": rules.thresholds,
        "starts": rules.starts,
    }
    return tree | {key: getattr(record, name) for key, name in _LISTS.items()}


def _lists(tree: Tree) -> ListRecord:
    rules = ListRules(
        groups=tree["groups"],
        bands=tree["bands"],
        pool=tree["pool"],
        thresholds=tree["thresholds"],
        starts=tree["starts"],
    )
    return ListRecord(rules=rules, **{name: tree[key] for key, name in _LISTS.items()})


def correction_tree(correction: Correction) -> Tree:
    return {
        "shift": {key: getattr(correction.shift, key) for key in _SHIFT},
        "size": correction.size,
        "answers": {key: getattr(correction.answers, key) for key in _ANSWERS},
    }


def read_correction(tree: Tree, shape: tuple[int, int]) -> Correction:
    """`shape` counts the model's users and items."""
    shift = Shift(**{key: tree["shift"][key] for key in _SHIFT})
    answers = AnsweredPairs(**{key: tree["answers"][key] for key in _ANSWERS})
    is_sound = (
        all(part.shape == (TRAITS,) for part in shift[1:])
        and all(part.shape == answers.user.shape == (len(part),) for part in answers)
        and all(np.isfinite(part).all() for part in (*shift, *answers))
        and answers.is_top.dtype == bool
        and np.isin(answers.user, np.arange(shape[0])).all()
        and np.isin(answers.item, np.arange(shape[1])).all()
    )
    if not is_sound:
        raise ValueError("its correction for selection does not fit its ratings")
    return Correction(shift, float(tree["size"]), answers)


def track_tree(track: TrackRecord) -> Tree:
    return {
        "entries": [list(entry) for entry in track.entries],
        "corrections": track.corrections._asdict(),
        "wealth": dict(track.wealth),
        "batches": track.batches,
    }


def read_track(tree: Tree) -> TrackRecord:
    entries = tuple(TrackEntry(*entry) for entry in tree["entries"])
    corrections = Corrections(**tree["corrections"])
    return TrackRecord(entries, corrections, tuple(tree["wealth"].items()), tree["batches"])
