"""The bounds on lists of interactions, with the status that their premises earn."""

from collections.abc import Collection

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError
from cfgraph.base.memo import Memo
from cfgraph.base.spelling import option
from cfgraph.data.users import UserBatch
from cfgraph.ranking.ranker import Criteria, Ranked
from cfgraph.uncertainty.bound import REFITTED, TOO_FEW, Bound
from cfgraph.uncertainty.guarantees import Guarantees, Promise
from cfgraph.uncertainty.hit_record import HIT_METRICS, HitRecord


class ImplicitGuarantees(Guarantees):
    """All known users share one bound, and so do new users with about as long a basket."""

    users_per_job = 1024

    def __init__(self, record: HitRecord | None, items: int) -> None:
        self._record, self._items, self._memo = record, items, Memo()

    def criteria(self, promise: Promise) -> Criteria:
        options = promise.options
        if options.max_risk is not None:
            raise CfgraphError(
                f"{option('max_risk')} needs ratings or likes: interactions hold no dislikes."
            )
        if options.rank_by != "relevance":
            raise CfgraphError(
                f"{option('rank_by', options.rank_by)} needs ratings or likes, not interactions. "
                "Drop it."
            )
        return Criteria(options, promise.filter)

    def intervals(self, ranked: Ranked, promise: Promise) -> tuple[Floats, Floats]:
        return np.full(len(ranked.items), np.nan), np.full(len(ranked.items), np.nan)

    def headlines(self, ranked: Ranked, promise: Promise) -> list[Bound]:
        each = zip(self._of_users(ranked.users, promise), ranked.lengths, strict=True)
        return [bounds[0] for bounds, length in each if length]

    def certify(
        self, users: UserBatch, promise: Promise, kinds: Collection[str] | None
    ) -> list[list[Bound]]:
        wanted = kinds is None or "calibrated" in kinds
        return [own if wanted and own[0].u else [] for own in self._of_users(users, promise)]

    def _of_users(self, users: UserBatch, promise: Promise) -> list[list[Bound]]:
        each = zip(users.histories.lengths.tolist(), users.rows.tolist(), strict=True)
        return [self.bounds(m, row < 0, promise) for m, row in each]

    def bounds(self, m: int, is_new: bool, promise: Promise) -> list[Bound]:
        """For a user with m items."""
        sizes = () if self._record is None or not is_new else self._record.baskets
        basket = max(size for size in (0, *sizes) if size <= m)
        group = basket, promise.options.n, promise.levels.delta
        shared = self._memo.get(group, lambda: self._of_group(*group))
        bounds = [bound._replace(m=m, u=self._items - m) for bound in shared]
        if not (promise.filter.is_plain and m):
            fault = "the candidates are restricted" if m else "this user has no history"
            assumes = f"not a guarantee: {fault}. It is {bounds[0].assumes}"
            return [bound._replace(status="heuristic", assumes=assumes) for bound in bounds]
        if is_new and basket != m and not bounds[0].vacuous:
            assumes = f"{bounds[0].assumes}; this basket is longer"
            return [bound._replace(status="approximate", assumes=assumes) for bound in bounds]
        return bounds

    def _of_group(self, basket: int, n: int, delta: float) -> list[Bound]:
        record, status, assumes = self._record, "calibrated", TOO_FEW
        values = dict.fromkeys(HIT_METRICS, 0.0)
        if record is not None and (users := int((record.basket == basket).sum())):
            values, hidden = record.lower_bounds(n, delta, basket), record.hidden
            if basket:
                hidden = f"the items that a new user takes after their first {basket}"
            assumes = (
                f"about the unfiltered top {n} and {hidden}, on average over users like the "
                f"{users:,} calibration users, not for each one"
            )
            if record.source in REFITTED:
                status, assumes = "approximate", f"{assumes}; {REFITTED[record.source]}"
        like = Bound(
            "calibrated", "list", "", "lower", 0.0, 0.0, delta, status, True, 0, 0, assumes
        )
        return [like._replace(metric=k, value=v, vacuous=v <= 0) for k, v in values.items()]
