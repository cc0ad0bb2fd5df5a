"""Seeded long-tailed ratings of any size, with tastes to learn."""

import numpy as np
from scipy.sparse import csr_array

_GENRES = 20
_FACTORS = 6


def long_tailed(ratings: int, users: int, items: int, seed: int = 0) -> csr_array:
    """About `ratings` half-star ratings. Activity is log-normal and popularity a power law."""
    random = np.random.default_rng(seed)
    activity = random.lognormal(0, 1.1, users)
    wanted = np.clip(activity * ratings / activity.sum(), 3, items // 3).astype(int)
    popularity = np.cumsum((np.arange(items) + items / 200) ** -1.5)
    favourite = random.integers(_GENRES, size=users)
    keys = np.zeros(0, np.int64)
    missing = wanted
    while len(keys) < 0.995 * wanted.sum():  # repeated pairs are drawn again
        user = np.repeat(np.arange(users), missing)
        item = np.searchsorted(popularity, random.random(len(user)) * popularity[-1])
        in_genre = np.minimum(item - item % _GENRES + favourite[user], items - 1)
        item = np.where(random.random(len(user)) < 0.4, in_genre, item)
        keys = np.sort(np.append(keys, user * items + item), kind="stable")
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        missing = wanted - np.bincount(keys // items, minlength=users)
    user, item = np.divmod(keys, items)
    values = 3.5 + random.normal(0, 0.4, users)[user] + random.normal(0, 0.4, items)[item]
    for _ in range(_FACTORS):
        values += random.normal(0, 0.45, users)[user] * random.normal(0, 0.45, items)[item]
    values = np.clip(np.round(2 * (values + random.normal(0, 0.65, len(keys)))) / 2, 0.5, 5)
    return csr_array((values, (user.astype(np.int32), item.astype(np.int32))), shape=(users, items))
