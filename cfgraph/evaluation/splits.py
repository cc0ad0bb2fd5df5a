"""From the options `test`, `split` and `split_at` to the rows that are hidden."""

from typing import NamedTuple

from cfgraph.base.errors import CfgraphError, require_choice, require_share
from cfgraph.base.spelling import option
from cfgraph.data.ratings import Ratings
from cfgraph.evaluation.leaks import drop_leaks
from cfgraph.ranking.backtest.splits import (
    Split,
    end_split,
    given_split,
    last_order_split,
    last_split,
    latest_period,
    random_split,
    time_split,
    user_split,
)

SPLITS = ("random", "time", "users", "last")
TEST_SHARE = 0.2  # the usual share of published evaluations
_LAST_RATINGS = 10  # of each user, which is as far ahead as a calibrated bound looks


class Hiding(NamedTuple):
    """Which rows to test on. With none of the first three, the caller's default."""

    kind: str | None = None
    test: Ratings | None = None
    cutoff: int | None = None
    share: float = TEST_SHARE

    @property
    def is_given(self) -> bool:
        """Whether the caller said which very rows are hidden."""
        return self.test is not None or self.cutoff is not None


def choose_kind(ratings: Ratings, share: float) -> str:
    """Forward in time wherever the rows allow it, since that is how a model is used."""
    if ratings.is_ordered:
        return "last"
    latest = latest_period(ratings, share)
    if latest is not None and len(latest.test):
        return "time"
    return "random"


def make_split(ratings: Ratings, hiding: Hiding, seed: int) -> Split:
    require_share("test_share", hiding.share)
    is_by_date = hiding.cutoff is not None
    if (hiding.test is not None and (hiding.kind or is_by_date)) or (
        is_by_date and hiding.kind not in (None, "time")
    ):
        raise CfgraphError(
            f"Give only one of {option('test')}, {option('split')} and {option('split_at')}."
        )
    split = _hide(ratings, hiding, seed)
    if len(split.train) and len(split.test):
        return split
    remedy = "It needs more rows."
    period = ratings.summary().get("period")
    if split.kind == "time" and period:
        remedy = f"The data runs from {period[0]} to {period[1]}."
    side = "test" if len(split.train) else "training"
    raise CfgraphError(f"With {split.description}, no {side} rows are left. {remedy}")


def _hide(ratings: Ratings, hiding: Hiding, seed: int) -> Split:
    if hiding.test is not None:
        return drop_leaks(given_split(ratings, hiding.test))
    kind = "time"
    if hiding.cutoff is None:
        kind = hiding.kind or choose_kind(ratings, hiding.share)
    require_choice("split", kind, SPLITS)
    if kind == "time":
        return time_split(ratings.with_returned(), hiding.share, hiding.cutoff)
    if kind == "random":
        return random_split(ratings, hiding.share, seed)
    if kind == "users":
        return user_split(ratings, hiding.share, seed)
    if ratings.is_ordered:
        return end_split(ratings, seed)
    if ratings.events is None:
        return last_split(ratings, _LAST_RATINGS, seed)
    return last_order_split(ratings)
