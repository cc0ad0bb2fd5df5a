"""Reading format version 2."""

from cfgraph.model import Model
from cfgraph.storage import version3
from cfgraph.storage.ratings import rows_of_version_2
from cfgraph.storage.relearning import relearned
from cfgraph.storage.values import Tree


def model_of(tree: Tree) -> Model:
    tree = tree | rows_of_version_2(tree)
    if _was_version_1(tree):
        model = version3.model_of(tree | {"calibration": None, "hits": None})
        return relearned(model, calibrates=True)
    return version3.model_of(tree)


def _was_version_1(tree: Tree) -> bool:
    """Such a model kept its calibration when it was saved again."""
    calibration = tree.get("calibration") or {}
    hits = tree.get("hits") or {}
    return bool(calibration.get("legacy_thresholds") or hits.get("legacy"))
