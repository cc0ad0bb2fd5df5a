"""Reading format version 2."""

from cfgraph.model import Model
from cfgraph.storage import version3
from cfgraph.storage.ratings import rows_of_version_2
from cfgraph.storage.values import Tree


def model_of(tree: Tree) -> Model:
    return version3.model_of(tree | rows_of_version_2(tree))
