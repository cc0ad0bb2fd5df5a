"""What the user says of the items: a catalogue, changes to it, or a graph of their own."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Indices, compact
from cfgraph.base.errors import CfgraphError, counted, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.catalogue.offers import stock_of
from cfgraph.data.catalogue.table import ItemTable, as_texts, find_links, link_variants
from cfgraph.data.formats.database import is_database
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ids import Vocabulary
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.graphs import read_edges, read_features, read_similarity
from cfgraph.data.reading.inputs import GraphSource
from cfgraph.data.reading.item_changes import merge_items, replace_items
from cfgraph.data.reading.item_table import read_item_changes, read_item_table
from cfgraph.graph.builders import as_edges
from cfgraph.graph.content import Content, signal_columns
from cfgraph.graph.item_graph import GraphRecipe
from cfgraph.graph.kernel.similarity import ItemSimilarity
from cfgraph.graph.rows import Shard, ShardSet, TrainingRows

_MOST_DROPPED = 0.9  # of the available items; a file that lacks more is rarely a whole catalogue


def with_catalogue(
    ratings: Ratings, items: Any, changes: Any, options: ReadOptions, confirm_drop: bool = False
) -> Ratings:
    """With a whole catalogue, and then with changes to it. Either may be None."""
    table = ratings.table
    if options.items_query is not None and not (is_database(items) or is_database(changes)):
        raise CfgraphError(f"{option('items_query')} needs a database's URL as {option('items')}.")
    ignored = ratings.ignored_items
    if items is not None:
        whole = read_item_table(items, _join_ids(ratings.items, table), options).without(ignored)
        if table is not None:
            _check_dropped(table, whole, confirm_drop)
        table = replace_items(table, whole)
        _note_unlisted(ratings.items, table)
    if changes is not None:
        known = _join_ids(ratings.items, table)
        changed = read_item_changes(changes, known, options).without(ignored)
        table = merge_items(table, changed)
        _note_changes(known, changed, table)
    if table is None or table is ratings.table:
        return ratings
    table = link_variants(table)
    if items is not None:
        _note_variants(table)
    return replace(ratings, table=table)


def needs_no_fit(old: Ratings, new: Ratings) -> bool:
    """Whether only stock, prices and the like differ between their catalogues."""
    if new.table is not None and (old.items.find(new.table.items.texts) < 0).any():
        return False
    return _select_features(old.table, old.items) == _select_features(new.table, old.items)


def _select_features(table: ItemTable | None, items: Vocabulary) -> list[dict[str, Any]]:
    """The cells that describe the items, and the variants that the backtest knew."""
    if table is None:
        return [{}, {}]
    table = table.over(items, table.items.find(items.texts))
    cells = {name: as_texts(table.columns[name]).tolist() for name in signal_columns(table)}
    products = zip(items.texts, table.products, strict=True)
    return [cells, {item: product for item, product in products if product}]


def _join_ids(items: Vocabulary, table: ItemTable | None) -> Vocabulary:
    return items if table is None else items.union(table.items)[0]


def _check_dropped(old: ItemTable, new: ItemTable, is_confirmed: bool) -> None:
    available = old.items.texts[~stock_of(old).is_out]
    dropped = available[new.items.find(available) < 0]
    if len(dropped) > _MOST_DROPPED * len(available) and not is_confirmed:
        raise CfgraphError(
            f"The new catalogue lacks {len(dropped):,} of the {len(available):,} available items "
            f"({listed(dropped, 3)}), which would leave every list. Nothing was changed. To change "
            f"only its rows, give it as {option('change_items')}. If it is the whole catalogue, "
            f"add {option('confirm_drop', True)}."
        )
    if len(dropped):
        notice(
            f"The catalogue no longer lists {counted(len(dropped), 'available item')} "
            f"({listed(dropped, 3)}). Such items are unavailable until one lists them again."
        )


def _note_unlisted(items: Vocabulary, table: ItemTable) -> None:
    lacking = items.texts[table.items.find(items.texts) < 0]
    if len(lacking):
        notice(
            f"The catalogue has no row for {counted(len(lacking), 'item')} ({listed(lacking, 3)}). "
            f"Such items pass no rule of {option('where')} except one with != or not in."
        )


def _note_changes(known: Vocabulary, changes: ItemTable, merged: ItemTable) -> None:
    ids = changes.items.texts
    new = ids[known.find(ids) < 0]
    if len(new):
        notice(f"The changes add {counted(len(new), 'new item')} ({listed(new, 3)}).")
    rows = merged.items.find(ids)
    is_wanted = stock_of(changes).is_on_sale | merged.is_dropped[rows]
    barred = ids[is_wanted & stock_of(merged).is_out[rows]]
    if len(barred):
        notice(
            f"The catalogue still marks {counted(len(barred), 'changed item')} as unavailable "
            f"({listed(barred, 3)}). Set both the stock and the status to offer them."
        )


def _note_variants(table: ItemTable) -> None:
    variants = table.products[table.products != ""]
    if len(variants):
        column = find_links(table.items.texts, table.columns).column
        notice(
            f"By the column {quoted(column)}, {len(variants):,} items are variants of "
            f"{counted(len(np.unique(variants)), 'product')}. A list holds one variant of each."
        )


class Supplied(NamedTuple):
    items: Vocabulary
    similarity: ItemSimilarity


def read_supplied(
    config: GraphRecipe,
    edges: GraphSource | None,
    similarity: GraphSource | None,
    features: GraphSource | None,
) -> Supplied | None:
    given = [source for source in (edges, similarity, features) if source is not None]
    if not given:
        return None
    if len(given) > 1 or config.builder is not None:
        names = ", ".join(map(option, ("graph", "edges", "similarity")))
        raise CfgraphError(f"Give only one of {names} and {option('features')}.")
    if features is None:
        items, matrix = read_similarity(similarity) if edges is None else read_edges(edges)
        return Supplied(items, ItemSimilarity("edges", as_edges(matrix)))
    items, points = read_features(features)
    points = np.column_stack([points / config.settings.bandwidth, np.ones(len(items))])
    return Supplied(items, ItemSimilarity("points", points))


def supplied_of(config: GraphRecipe, items: Vocabulary) -> Supplied | None:
    """What `joined` was given."""
    if config.supplied is None or config.declared is None:
        return None
    return _select_items(items, config.supplied, np.flatnonzero(config.declared))


def _select_items(items: Vocabulary, whole: ItemSimilarity, kept: Indices) -> Supplied:
    data = whole.data[kept]
    return Supplied(
        items.take(kept),
        ItemSimilarity(whole.kind, data[:, kept] if whole.kind == "edges" else data),
    )


def joined(
    ratings: Ratings, config: GraphRecipe, supplied: Supplied | None
) -> tuple[Ratings, GraphRecipe]:
    """With the items of the catalogue and the supplied graph, even if nobody has them."""
    if ratings.table is not None:
        items, own, _ = ratings.items.union(ratings.table.items)
        ratings = replace(ratings, table=link_variants(ratings.table))
        ratings = ratings.renumbered(ratings.users, np.arange(len(ratings.users)), items, own)
    if supplied is not None:
        ignored = supplied.items.find(ratings.ignored_items)
        kept = np.setdiff1d(np.arange(len(supplied.items)), ignored)
        ratings, config = _join_graph(ratings, config, _select_items(*supplied, kept))
    return ratings, with_content(config, ratings)


def with_content(
    config: GraphRecipe, ratings: Ratings, shards: ShardSet | None = None
) -> GraphRecipe:
    """`shards` hold the rows, where `ratings` has only their ids."""
    if ratings.table is None:
        return replace(config, content=None)
    shards = shards or TrainingRows.of(ratings).shards
    is_sold = shards.total(_count_entries) > 0
    return replace(config, content=Content.of(ratings.table, ratings.items, is_sold))


def _count_entries(shard: Shard) -> Indices:
    return np.bincount(shard.matrix.indices, minlength=shard.matrix.shape[1])


def _join_graph(
    ratings: Ratings, config: GraphRecipe, supplied: Supplied
) -> tuple[Ratings, GraphRecipe]:
    items, rated, listed = ratings.items.union(supplied.items)
    declared = np.zeros(len(items), bool)
    declared[listed] = True
    if not declared[rated].any():
        raise CfgraphError("The supplied graph shares no item with the ratings. Check its ids.")
    missing = int((~declared).sum())
    if missing:
        notice(f"The supplied graph lacks {counted(missing, 'rated item')}, which stay isolated.")
    moved = csr_array(
        (np.ones(len(listed)), (listed, np.arange(len(listed)))), (len(items), len(listed))
    )
    kind = supplied.similarity.kind
    data = moved @ supplied.similarity.data
    similarity = ItemSimilarity(kind, compact(data @ moved.T) if kind == "edges" else data)
    ratings = ratings.renumbered(ratings.users, np.arange(len(ratings.users)), items, rated)
    return ratings, replace(config, supplied=similarity, declared=declared)
