"""What is bought in one order with the user's items."""

import numpy as np

from cfgraph.graph.cooccurrence.together import together
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import Columns, FeatureGroup, Material, Pairs, Tables
from cfgraph.ranking.links import LINKS, Sources, link_columns, tilted
from cfgraph.ranking.tasks import CART, LATER


class SameOrder(FeatureGroup):
    name = "same_order"
    questions = (LATER, CART)

    def tables(self, material: Material) -> Tables | None:
        if not material.shape.has_orders:
            return None
        held = material.orders.matrix
        orders = np.maximum(held.sum(axis=0), 1)
        links = together(
            held, 1 / np.diff(held.indptr), LINKS, orders**-0.2, material.orders.backed
        )
        buyers = np.bincount(material.ratings.matrix.indices, minlength=len(orders))
        return {"links": tilted(links, orders), "orders_per_buyer": (orders + 5) / (buyers + 5)}

    def signals(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        histories = context.visit if context.question == CART else context.users.histories
        even = np.ones(len(histories.items))
        recency = even if context.question == CART else context.recency
        sources = Sources.of(histories, even, recency)
        return link_columns("same_order", tables["links"], sources, pairs)

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        return {"orders_per_buyer": tables["orders_per_buyer"][pairs.items]}
