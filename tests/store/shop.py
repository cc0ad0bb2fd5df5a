"""A shop that is small enough to be updated in every test."""

from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd

import cfgraph
from cfgraph.data.formats.database import Database

ITEMS = [f"i{number}" for number in range(20)]
TODAY = "2025-03-02"
NOON = f"{TODAY} 12:00"


def make_orders():
    """Each customer has four items, so that a long list shows which."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{user}", item, pd.Timestamp("2025-02-01") + pd.Timedelta(days=day), f"{user}-{day}", 1)
        for user in range(40)
        for item, day in zip(
            random.choice(ITEMS, 4, replace=False), random.integers(0, 28, 4).tolist(), strict=True
        )
    ]
    return pd.DataFrame(rows, columns=["user", "item", "time", "order", "quantity"])


def make_ratings():
    rows = make_orders()[["user", "item", "time"]]
    return rows.assign(rating=np.random.default_rng(1).integers(1, 6, len(rows)))


def make_catalogue():
    return pd.DataFrame(
        {
            "item": ITEMS,
            "title": [f"Thing {item}" for item in ITEMS],
            "price": np.arange(20) + 0.5,
            "stock": 5,
            "url": [f"https://shop.example/{item}" for item in ITEMS],
        }
    )


def fit(rows, **options):
    return cfgraph.Recommender(settings={"preset": "fast"}, calibrate=False).fit(rows, **options)


def listed(model, user, **options):
    return model.recommend(user, n=30, **options)["item"].tolist()


def bought(user, item, **more):
    return {"user": user, "item": item, "time": NOON} | more


def rows_of(model):
    """Each row that counts, as its user, item, value and time."""
    ratings = model._model.ratings
    rows = ratings.rows()
    times = [None] * len(rows.user) if rows.time is None else rows.time.tolist()
    columns = ratings.users.texts[rows.user], ratings.items.texts[rows.item], rows.value.tolist()
    return Counter(zip(*columns, times, strict=True))


def execute(location, statement):
    with closing(Database(location)) as database, database.engine.begin() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def count_entries(store):
    return execute(store, "SELECT count(*) FROM cfgraph_log")[0][0]
