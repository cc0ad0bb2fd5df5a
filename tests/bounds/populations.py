"""Made-up populations on which calibrated promises once failed. Each knows all its ratings."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Population(NamedTuple):
    truth: np.ndarray  # users × items
    order: np.ndarray  # users × items: the order in which each user comes to rate them
    lengths: np.ndarray

    def rows(self, users, start=0, stop=None):
        """Each user's ratings from the `start`-th to the `stop`-th; by default their history."""
        stop = self.lengths if stop is None else stop
        places = np.arange(self.order.shape[1])
        wanted = (places >= np.reshape(start, (-1, 1))) & (places < np.reshape(stop, (-1, 1)))
        wanted = wanted & np.isin(np.arange(len(self.order)), users)[:, None]
        user, place = np.nonzero(wanted)
        item = self.order[user, place]
        return pd.DataFrame({"user": user, "item": item, "rating": self.truth[user, item]})

    def after(self, users, count=50):
        return self.rows(users, self.lengths, self.lengths + count)


def _population(random, values, lengths, weights=1.0):
    order = np.argsort(random.exponential(size=values.shape) / weights, axis=1)
    return Population(np.clip(np.round(values), 1, 5), order, np.broadcast_to(lengths, len(values)))


def noisy_newcomers(users=4000, seed=0):
    """70% have 2 to 6 ratings and a noise of 1.5; the others have 30 to 80, and 0.6."""
    random = np.random.default_rng(seed)
    short = random.random(users) < 0.7
    lengths = np.where(short, random.integers(2, 7, users), random.integers(30, 81, users))
    noise = np.where(short, 1.5, 0.6)[:, None] * random.normal(size=(users, 200))
    return _population(random, 3 + random.normal(0, 0.4, 200) + noise, lengths)


def two_tastes(users=1400, seed=0):
    """Each group likes half of the items. Everyone rates 60."""
    random = np.random.default_rng(seed)
    taste = np.outer(random.choice([-1, 1], users), random.choice([-1, 1], 150))
    return _population(random, 3.2 + 1.4 * taste + random.normal(0, 0.9, taste.shape), 60)


def disliked_bestsellers(users=2000, seed=0):
    """20 best-sellers that 40% dislike, and 380 items that 5% dislike."""
    random, bestseller = np.random.default_rng(seed), np.arange(400) < 20
    disliked = random.random((users, 400)) < np.where(bestseller, 0.4, 0.05)
    values = np.where(disliked, 2, 4) + random.integers(0, 2, disliked.shape)
    return _population(random, values, 40, np.where(bestseller, 8.0, 1.0))


def sittings(users=1500, seed=0, length=10):
    """A user's mood lasts for a sitting of so many ratings."""
    random = np.random.default_rng(seed)
    base = _population(
        random, np.zeros((users, 150)), length * random.integers(1 + length // 10, 5, users)
    )
    mood = random.normal(0, 0.7, (users, 150 // length)).repeat(length, axis=1)
    values = np.take_along_axis(mood, np.argsort(base.order), 1) + random.normal(0, 0.4, mood.shape)
    return base._replace(truth=np.clip(3 + random.normal(0, 0.3, 150) + values, 1, 5))


def dated(rows, length=10):
    """Sittings of so many ratings, a month apart."""
    place = rows.groupby("user").cumcount()
    seconds = 86_400 * (rows["user"] % 365 + 30 * (place // length)) + place
    return rows.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"))
