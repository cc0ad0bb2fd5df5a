"""Reading format version 3."""

from cfgraph.model import Model
from cfgraph.storage import version4
from cfgraph.storage.catalogue import upgrade_table
from cfgraph.storage.values import Tree


def model_of(tree: Tree) -> Model:
    tree = tree | {"catalogue": upgrade_table(tree["catalogue"])}
    return version4.model_of(tree)
