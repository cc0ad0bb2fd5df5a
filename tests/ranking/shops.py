"""A made-up shop whose customers have tastes, staples that they buy again, and their own pace."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")


def orders(users=1200, items=240, days=210, seed=0):
    random, rows = np.random.default_rng(seed), []
    fame = random.pareto(1.5, items).clip(0, 8) + 0.3
    for user in range(users):
        liking = fame * np.where(np.arange(items) % 8 == user % 8, 12, 1)
        liking /= liking.sum()
        staples = random.choice(items, 2, replace=False, p=liking)
        visits = np.sort(random.integers(0, days, random.poisson(random.gamma(1.2, 4))))
        for visit, day in enumerate(visits):
            basket = {*random.choice(items, 3, p=liking), *staples[random.random(2) < 0.7]}
            rows += [(user, item, visit, day) for item in basket]
    frame = pd.DataFrame(rows, columns=["user", "item", "order", "day"])
    return frame.assign(date=START + pd.to_timedelta(frame.pop("day"), "D"))


def clicks(users=2000, items=600, seed=0):
    """Without dates or repeats. Only some items of a taste sell, which buyers' counts give away."""
    random = np.random.default_rng(seed)
    taste = random.normal(size=(users, 6)) @ random.normal(size=(6, items))
    keys = taste + random.normal(0, 1.2, items) + random.gumbel(size=taste.shape)
    user, item = np.nonzero(keys >= np.sort(keys)[:, [-12]])
    return pd.DataFrame({"user": user, "item": item})


def walks(users=500, items=120, seed=0):
    """Each click is mostly one or two items further on than the last."""
    random = np.random.default_rng(seed)
    steps = random.choice([1, 2, 17], (users, 6), p=[0.7, 0.2, 0.1])
    item = (random.integers(0, items, (users, 1)) + steps.cumsum(axis=1)) % items
    return pd.DataFrame({"user": np.arange(users).repeat(6), "item": item.ravel()})
