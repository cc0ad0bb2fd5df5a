"""Each item's usual price and title, by a vote among the latest lines that it was sold on.

A vote follows a new price or name after a while, but not one typing error, one remark or one
customer's own terms. Guests may pay other prices, so they vote only on items that no user has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data.lines import Lines

_VOTES = 15  # on an item: enough to outvote a few odd lines, and few enough to follow a change
_OWN_VOTES = 3  # of one user: the fewest that outvote a slip of their own
_TRIMMED = 0.2  # at each end of a mean of prices, so that it drops one of five


def usual_prices(lines: Lines) -> dict[str, float]:
    """By the text of each id: the median, or the lower of two."""
    return _elect(lines, "price", _median)


def usual_titles(lines: Lines) -> dict[str, str]:
    """By the text of each id: the most frequent, or the earlier of two."""
    return _elect(lines, "title", _most_frequent)


def deciding_lines(lines: Lines) -> Lines:
    """Those that have a vote. The ones of several files can be joined, and give the same result."""
    has_vote = np.zeros(len(lines), bool)
    for name in ("price", "title"):
        has_vote[_votes(lines, name)] = True
    return lines.only(has_vote).trimmed()


def shared_titles(lines: Lines, fewest: int) -> dict[str, str]:
    """The usual titles among those that so many users had for the item."""
    if lines.title is None:
        return {}
    return usual_titles(lines.only(_is_shared(lines, "title", fewest)))


def shared_prices(lines: Lines, fewest: int) -> dict[str, float]:
    """The usual price if so many users paid it, or else a mean over at least so many users."""
    if lines.price is None:
        return {}
    from scipy.stats import trim_mean  # which takes half a second

    votes = _votes(lines, "price", own_votes=1)
    paid = pd.Series(lines.price[votes]).groupby(lines.items.texts[lines.item[votes]])
    prices = {
        str(item): float(trim_mean(own, _TRIMMED)) for item, own in paid if len(own) >= fewest
    }
    usual = usual_prices(lines)
    shared = lines.only(_is_shared(lines, "price", fewest))
    common = set(zip(shared.items.texts[shared.item], shared.detail("price"), strict=True))
    return prices | {item: price for item, price in usual.items() if (item, price) in common}


def _is_shared(lines: Lines, name: str, fewest: int) -> Flags:
    users = pd.Series(lines.user).groupby([lines.item, lines.detail(name)]).transform("nunique")
    return (users >= fewest).to_numpy()


def _elect(lines: Lines, name: str, choose: Callable[[pd.DataFrame], pd.Series]) -> dict[str, Any]:
    elected = _elect(lines.guests, name, choose) if lines.guests else {}
    votes = _votes(lines, name)
    if len(votes):
        ballots = pd.DataFrame({"item": lines.item[votes], "vote": lines.detail(name)[votes]})
        winners = choose(ballots)
        elected |= zip(lines.items.texts[winners.index], winners.tolist(), strict=True)
    return elected


def _median(ballots: pd.DataFrame) -> pd.Series:
    return ballots.groupby("item")["vote"].quantile(0.5, interpolation="lower")


def _most_frequent(ballots: pd.DataFrame) -> pd.Series:
    counts = ballots.groupby(["item", "vote"])["item"].transform("size").to_numpy()
    return ballots.iloc[np.argsort(counts, kind="stable")].groupby("item")["vote"].last()


def _votes(lines: Lines, name: str, own_votes: int = _OWN_VOTES) -> Indices:
    """The lines that vote on a column of `DETAILS`, latest first."""
    column = getattr(lines, name)
    if column is None:
        return np.zeros(0, int)
    rows: Indices = np.flatnonzero(column > 0 if name == "price" else column != "")
    if lines.time is not None:
        # Lines of one moment go by their user and their vote, whatever files they stood in.
        rank = pd.factorize(column[rows], sort=True)[0].astype(np.int64)
        rank += lines.user[rows].astype(np.int64) << 32
        rows = rows[np.lexsort((rank, lines.time[rows]))]
    rows = rows[::-1]
    is_guests = len(lines.users) == 1 and lines.users.texts[0] == ""
    if not is_guests:
        pairs = (lines.user[rows].astype(np.int64) << 32) + lines.item[rows]
        rows = _first_of_each(rows, pairs, own_votes)
    return _first_of_each(rows, lines.item[rows], _VOTES)


def _first_of_each(rows: Indices, groups: Indices, count: int) -> Indices:
    return pd.Series(rows).groupby(groups, sort=False).head(count).to_numpy()
