"""Simulated shops. Customers have a taste, staples that they buy again, and a time to leave."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2023-01-01")
KINDS = {
    "steady": {},
    "growing": {"growth": 5.0},
    "85% one-time buyers": {"one_time": 0.85, "customers": 12_000},
    "range turns over in 90 days": {"shelf_life": 90, "items": 1200},
    "Christmas, two years": {"christmas": True, "days": 761, "customers": 6000},
}
_TASTES = 8
_BY_MONTH = np.array([0.75, 0.8, 0.9, 1, 1, 1, 1, 1, 1, 1.2, 1.8, 3.0])  # January is a quarter


def shop(
    customers: int = 3000,
    items: int = 400,
    days: int = 360,
    *,
    growth: float = 1.0,
    one_time: float = 0.2,
    loyalty: float = 1.0,
    shelf_life: int | None = None,
    christmas: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Order lines. `growth` is the rate of new customers at the end over that at the start.

    Loyal customers stay that many times as long, and order more often.
    """
    random = np.random.default_rng(seed)
    calendar = START + pd.to_timedelta(np.arange(days), "D")
    season = _BY_MONTH[calendar.month - 1] / 3 if christmas else np.ones(days)
    arrivals = growth ** np.linspace(0, 1, days) * season
    first_day = random.choice(days, customers, p=arrivals / arrivals.sum())
    stay = np.minimum(random.exponential(250 * loyalty, customers), days - first_day)
    pace = random.gamma(1.5, loyalty**0.5 / 60, customers) * (random.random(customers) >= one_time)
    again = np.repeat(np.arange(customers), random.poisson(pace * stay / season.mean()))
    day = first_day[again] + (random.random(len(again)) * stay[again]).astype(int)
    comes = (random.random(len(again)) < season[day]) & (day > first_day[again])
    user = np.append(np.arange(customers), again[comes])
    day = np.append(first_day, day[comes])

    fame = random.pareto(1.5, items).clip(0, 8) + 0.3
    launch = random.integers(-(shelf_life or 0), days, items)
    staples = (user[:, None] * [7919, 104729]) % (items // _TASTES) * _TASTES
    staples += user[:, None] % _TASTES
    theme = random.integers(0, items // 10, len(user))
    keys = np.log(fame) + random.gumbel(size=(len(user), items))
    keys += 2.2 * (np.arange(items) % _TASTES == user[:, None] % _TASTES)
    keys += 3.0 * (np.arange(items) // 10 == theme[:, None])
    np.put_along_axis(keys, staples, np.take_along_axis(keys, staples, 1) + 3.5, 1)
    if shelf_life is not None:
        on_sale = (launch <= day[:, None]) & (day[:, None] < launch + shelf_life)
        keys[~on_sale] = -np.inf
    lines = np.minimum(1 + random.poisson(2.5, len(user)), 12)
    best = np.argsort(-keys, axis=1)[:, :12]
    order, place = np.nonzero(np.arange(12) < lines[:, None])
    minutes = pd.to_timedelta(random.integers(480, 1200, len(user)), "min")
    rows = {
        "order": order,
        "user": user[order],
        "item": best[order, place],
        "date": (calendar[day] + minutes)[order],
    }
    return pd.DataFrame(rows).sort_values("date", kind="stable", ignore_index=True)


def with_views(rows: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """A log of events. Half of the purchases follow a view by days; most views lead nowhere."""
    random = np.random.default_rng(seed)
    planned = rows.sample(frac=0.5, random_state=random)
    idle = rows.sample(frac=2, replace=True, random_state=random)
    idle = idle.assign(item=random.permutation(idle["item"]))
    in_cart = planned.sample(frac=0.3, random_state=random)
    parts = [rows.assign(event="purchase")]
    for some, event in ((planned, "view"), (idle, "view"), (in_cart, "cart")):
        earlier = pd.to_timedelta(1 + random.exponential(12, len(some)), "D").round("min")
        parts.append(some.assign(date=some["date"] - earlier, event=event))
    log = pd.concat(parts).drop(columns="order")
    return log.sort_values("date", kind="stable", ignore_index=True)


def with_a_sale(rows: pd.DataFrame, *starts: str) -> pd.DataFrame:
    """In the week from each start, three times the usual orders come from one-time customers."""
    sales = []
    for start in map(pd.Timestamp, starts):
        week = rows[rows["date"].between(start, start + pd.Timedelta(days=7))]
        for _ in range(3):
            order = week["order"] + 100_000 * (len(sales) + 1)
            sales.append(week.assign(user=order, order=order))
    return pd.concat([rows, *sales])
