"""Reading format version 3."""

from cfgraph.model.model import Model
from cfgraph.model.recent import Bookmark
from cfgraph.model.storage import version4
from cfgraph.model.storage.catalogue import upgrade_table
from cfgraph.model.storage.values import Tree
from cfgraph.model.storage.version3_rows import upgrade_rows, with_rows_set_aside


def model_of(tree: Tree) -> Model:
    tree = tree | {"catalogue": upgrade_table(tree["catalogue"]), "bookmark": Bookmark()}
    model = version4.model_of(upgrade_rows(tree))
    return model.with_users(with_rows_set_aside(model.ratings, tree["users"]))
