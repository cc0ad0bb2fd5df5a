"""How often and how lately the user took this very item, and how active they are."""

import numpy as np

from cfgraph.base.arrays import Floats, row_of_entries
from cfgraph.data.histories import holds
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import Columns, FeatureGroup, Material, Pairs, Tables

OWN_PREFIX = "own_"  # of the features that are 0 for an item that is new to the user
_ACTIVE_DAYS = 60.0  # the half-life of an order, in a user's activity


class OwnOrders(FeatureGroup):
    name = "own_orders"

    def tables(self, material: Material) -> Tables:
        return {"has_orders": material.ratings.events is not None}

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        histories = context.users.histories
        of_user: Columns = {"user_items": histories.lengths.astype(float)}
        of_entry: Columns = {"own_strength": np.minimum(histories.values, 1)}
        if tables["has_orders"]:
            activity = _activity(context)
            of_user |= _habits(context, activity)
            of_entry |= _repeats(context, activity)
        entries = context.entry_of(pairs.users, pairs.items)
        found = {name: values[pairs.users] for name, values in of_user.items()}
        found |= {name: np.append(values, 0)[entries] for name, values in of_entry.items()}
        found["user_is_known"] = (context.users.rows >= 0)[pairs.users].astype(float)
        if (visits := context.users.visits) is not None:
            found["own_in_visit"] = holds(visits, pairs.users, pairs.items).astype(float)
        return found


def _activity(context: Context) -> Floats:
    """Each user's orders, with recent ones counting for more."""
    orders = context.orders
    users = row_of_entries(orders.indptr)
    is_first_line = np.ones(len(users), bool)
    is_first_line[1:] = (np.diff(users) != 0) | (np.diff(orders.values) != 0)
    weights = 0.5 ** (context.ages[is_first_line] / _ACTIVE_DAYS)
    return np.bincount(users[is_first_line], weights, orders.size).astype(float)


def _habits(context: Context, activity: Floats) -> Columns:
    users = context.users
    lines = np.maximum(np.bincount(context.entry_users, context.per_entry(), users.size), 1)
    return {
        "user_orders": context.order_counts,
        "user_recent_orders": activity,
        "user_idle_days": context.idle_days,
        "user_repeat_share": 1 - users.histories.lengths / lines,
        "user_lines_per_order": lines / np.maximum(context.order_counts, 1),
    }


def _repeats(context: Context, activity: Floats) -> Columns:
    _, orders_ago, days_ago = context.purchases
    users = context.entry_users
    count = context.per_entry()
    lately = context.per_entry(0.5 ** (days_ago / _ACTIVE_DAYS))
    since_last = context.at_last_purchase(days_ago)
    since_first = np.zeros(len(count))
    np.maximum.at(since_first, context.purchases.entry, days_ago)
    usual_gap = (since_first - since_last) / np.maximum(count - 1, 1)
    return {
        "own_orders": count,
        "own_orders_in_14_days": context.per_entry(0.5 ** (days_ago / 14)),
        "own_orders_in_60_days": lately,
        "own_orders_in_last_2": context.per_entry(0.5 ** (orders_ago / 2)),
        "own_orders_in_last_8": context.per_entry(0.5 ** (orders_ago / 8)),
        "own_orders_since": context.at_last_purchase(orders_ago),
        "own_days_since": since_last,
        "own_share_of_orders": count / np.maximum(context.order_counts, 1)[users],
        "own_share_of_recent_orders": lately / np.maximum(activity, 1e-9)[users],
        "own_days_over_usual_gap": since_last / np.where(usual_gap > 0, usual_gap, np.inf),
    }
