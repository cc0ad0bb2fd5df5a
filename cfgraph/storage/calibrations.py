"""Calibrations in the current format version, each with the constants that it was made under."""

from cfgraph.data.scale import Scale
from cfgraph.prediction.error_scale import ErrorShape
from cfgraph.storage.values import Tree
from cfgraph.uncertainty.calibration import Calibration, Rules
from cfgraph.uncertainty.hit_record import HitRecord


def calibration_tree(calibration: Calibration) -> Tree:
    rules = calibration.rules
    return {
        "source": calibration.source,
        "error_shape": list(rules.shape),
        "bands": rules.bands,
        "horizons": rules.horizons,
        "enough": rules.enough,
        "typical_items": rules.typical_items,
        "lean": rules.lean,
        "thresholds": rules.thresholds,
        "user": calibration.user,
        "length": calibration.length,
        "whole": calibration.whole,
        "typical": calibration.typical,
        "episode": calibration.episode,
        "prediction": calibration.prediction,
        "rating": calibration.rating,
        "error_scale": calibration.error_scale,
    }


def read_calibration(tree: Tree, scale: Scale) -> Calibration:
    rules = Rules(
        shape=ErrorShape(*tree["error_shape"]),
        bands=tree["bands"],
        horizons=tree["horizons"],
        enough=tree["enough"],
        typical_items=tree["typical_items"],
        lean=tree["lean"],
        thresholds=tree["thresholds"],
    )
    return Calibration(
        scale=scale,
        rules=rules,
        source=tree["source"],
        user=tree["user"],
        length=tree["length"],
        whole=tree["whole"],
        typical=tree["typical"],
        episode=tree["episode"],
        prediction=tree["prediction"],
        rating=tree["rating"],
        error_scale=tree["error_scale"],
    )


def hits_tree(record: HitRecord) -> Tree:
    return {
        "source": record.source,
        "hidden": record.hidden,
        "baskets": record.baskets,
        "user": record.user,
        "basket": record.basket,
        "hits": record.hits,
        "relevant": record.relevant,
    }


def read_hits(tree: Tree) -> HitRecord:
    return HitRecord(
        source=tree["source"],
        hidden=tree["hidden"],
        baskets=tree["baskets"],
        user=tree["user"],
        basket=tree["basket"],
        hits=tree["hits"],
        relevant=tree["relevant"],
    )
