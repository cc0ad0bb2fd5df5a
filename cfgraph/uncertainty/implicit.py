"""The bounds on lists of interactions, with the status that their premises earn."""

import math
from collections.abc import Collection

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.memo import Memo
from cfgraph.base.spelling import option
from cfgraph.data.users import UserBatch
from cfgraph.ranking.ranker import Criteria, Ranked
from cfgraph.uncertainty import wording
from cfgraph.uncertainty.bound import LEGACY, REFITTED, TOO_FEW, Bound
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
        faults = [LEGACY] * (self._record is not None and self._record.is_legacy)
        faults += ["the candidates are restricted"] * (not promise.filter.is_plain)
        faults += ["this user has no history"] * (not m)
        bounds = []
        for bound, claim in shared:
            if faults:
                assumes = f"not a guarantee: {'; '.join(faults)}. It is {bound.assumes}"
                bound = bound._replace(status="heuristic", assumes=assumes)
            elif is_new and basket != m and not bound.vacuous:
                assumes = f"{bound.assumes}; this basket is longer"
                bound = bound._replace(status="approximate", assumes=assumes)
            bound = bound._replace(m=m, u=self._items - m)
            bounds.append(
                wording.in_words(bound, claim[0], faults, claim[1:])
                if promise.options.in_words
                else bound
            )
        return bounds

    def _of_group(self, basket: int, n: int, delta: float) -> list[tuple[Bound, list[str]]]:
        """Each bound, with its claim in words."""
        record = self._record
        like = Bound(
            "calibrated", "list", "", "lower", 0.0, 0.0, delta, "calibrated", True, 0, 0, TOO_FEW
        )
        if record is None or not (users := int((record.basket == basket).sum())):
            return [(like._replace(metric=metric), [""]) for metric in HIT_METRICS]
        is_dated = not math.isnan(record.days)
        within = f" within {counted(int(record.days), 'day')}" if is_dated else ""
        who, hidden = "users like the calibration users", record.hidden
        if basket:
            who = f"new users who take more after their first {basket}{within}"
            hidden = "the further items that they take"
        elif is_dated or record.source in ("file", "stale"):
            who = f"known users who come back{within} and take something new"
        note = "it says nothing of the others, and nobody knows beforehand who they are"
        if not (basket or is_dated or record.source in ("file", "stale")):
            note = "it promises nothing about what they take in the future"
        assumes = (
            f"about the unfiltered top {n} of {who}, and {hidden}; it is an average over "
            f"{users:,} of them in calibration, and {note}"
        )
        if record.source in REFITTED:
            like, assumes = (
                like._replace(status="approximate"),
                f"{assumes}; {REFITTED[record.source]}",
            )
        claims = {
            "hit_rate": f"at least {{}} of their top-{n} lists hold one of {hidden}",
            "recall": f"their top {n} holds on average at least {{}} of {hidden}",
        }
        opening = f"for {who}, with {wording.confidence(delta)} confidence, "
        like = like._replace(assumes=assumes, horizon=record.days)
        return [
            (
                like._replace(metric=metric, value=value, vacuous=value <= 0),
                [opening + claims[metric].replace("{}", wording.share(value, lower=True)), note],
            )
            for metric, value in record.lower_bounds(n, delta, basket).items()
        ]
