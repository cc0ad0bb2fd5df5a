"""A model's rows, ids and catalogue in the current format version."""

from cfgraph.data.catalogue import ItemTable
from cfgraph.data.ratings import Ratings
from cfgraph.data.returns import Returns
from cfgraph.data.rows import Rows
from cfgraph.storage.checks import check_ratings
from cfgraph.storage.values import (
    Tree,
    ids_tree,
    read_scale,
    read_texts,
    read_vocabulary,
    scale_tree,
    texts_tree,
)


def ratings_tree(ratings: Ratings) -> Tree:
    returns = ratings.returns
    return {
        "catalogue": {
            "ids": ids_tree(ratings.items),
            "titles": [
                texts_tree(list(part)) for part in (ratings.titles, ratings.titles.values())
            ],
            "table": ratings.table and _table_tree(ratings.table),
        },
        "feedback": {
            "graded": ratings.is_graded,
            "goal": ratings.goal,
            "kind": ratings.feedback,
            "scale": scale_tree(ratings.scale),
            "stars": ratings.stars and scale_tree(ratings.stars),
        },
        "users": {
            "ids": ids_tree(ratings.users),
            "matrix": ratings.matrix,
            "times": ratings.times,
            "events": ratings.events and list(ratings.events),
            "reading": ratings.reading,
            "guests": ratings.guests and list(ratings.guests),
            "returns": returns
            and [ids_tree(returns.users), ids_tree(returns.items), list(returns.rows)],
        },
    }


def rows_of_version_2(tree: Tree) -> Tree:
    """The keys of `ratings_tree`, from a tree of format version 2."""
    return {key: tree[key] for key in ("catalogue", "feedback", "users")}


def read_rows(tree: Tree) -> Ratings:
    catalogue = tree["catalogue"]
    feedback = tree["feedback"]
    users = tree["users"]
    returns = users["returns"]
    ratings = Ratings(
        users=read_vocabulary(users["ids"]),
        items=read_vocabulary(catalogue["ids"]),
        matrix=users["matrix"],
        feedback=feedback["kind"],
        scale=read_scale(feedback["scale"]),
        stars=feedback["stars"] and read_scale(feedback["stars"]),
        times=users["times"],
        events=users["events"] and Rows(*users["events"]),
        titles=dict(zip(*map(read_texts, catalogue["titles"]), strict=True)),
        reading=users["reading"],
        is_graded=feedback["graded"],
        goal=feedback["goal"],
        guests=users["guests"] and Rows(*users["guests"]),
        returns=returns
        and Returns(read_vocabulary(returns[0]), read_vocabulary(returns[1]), Rows(*returns[2])),
        table=catalogue["table"] and _table(catalogue["table"]),
    )
    check_ratings(ratings)
    return ratings


def _table_tree(table: ItemTable) -> Tree:
    columns = {k: texts_tree(v) if v.dtype == object else v for k, v in table.columns.items()}
    return {"ids": ids_tree(table.items), "columns": columns}


def _table(tree: Tree) -> ItemTable:
    columns = {k: read_texts(v) if isinstance(v, dict) else v for k, v in tree["columns"].items()}
    return ItemTable(read_vocabulary(tree["ids"]), columns)
