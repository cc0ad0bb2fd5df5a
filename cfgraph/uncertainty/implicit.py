"""The bounds on lists of interactions, with the status that their premises earn."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.spelling import option
from cfgraph.data.users import UserBatch
from cfgraph.ranking.query import Query
from cfgraph.ranking.ranker import Ranked
from cfgraph.uncertainty import wording
from cfgraph.uncertainty.bound import REFITTED, TOO_FEW, Bound
from cfgraph.uncertainty.guarantees import Guarantees
from cfgraph.uncertainty.hit_record import METRICS, HitRecord, WantedHits

_Claim = tuple[Bound, list[str]]  # with its sentences


class ImplicitGuarantees(Guarantees):
    """All known users share one bound, and so do new users with about as long a basket."""

    users_per_job = 1024

    def __init__(self, record: HitRecord | None, items: int) -> None:
        self.record, self._items = record, items
        self._of_group = lru_cache(256)(self._claims)

    def check(self, query: Query) -> None:
        options = query.request
        if options.max_risk is not None:
            raise CfgraphError(
                f"{option('max_risk')} needs ratings or likes: interactions hold no dislikes."
            )
        if options.rank_by != "relevance":
            raise CfgraphError(
                f"{option('rank_by', options.rank_by)} needs ratings or likes, not interactions. "
                "Drop it."
            )

    def intervals(self, ranked: Ranked, query: Query) -> tuple[Floats, Floats]:
        return np.full(len(ranked.items), np.nan), np.full(len(ranked.items), np.nan)

    def headlines(self, ranked: Ranked, query: Query) -> list[Bound]:
        each = zip(self._of_users(ranked.users, query, 1), ranked.lengths, strict=True)
        return [bounds[0] for bounds, length in each if length]

    def certify(self, query: Query, kinds: Collection[str] | None) -> list[list[Bound]]:
        wanted = kinds is None or "calibrated" in kinds
        return [
            own if wanted and own[0].u else [] for own in self._of_users(query.users, query, None)
        ]

    def _of_users(self, users: UserBatch, query: Query, most: int | None) -> list[list[Bound]]:
        each = list(zip(users.histories.lengths.tolist(), (users.rows < 0).tolist(), strict=True))
        found = {key: self.bounds(*key, query)[:most] for key in set(each)}
        return [found[key] for key in each]

    def bounds(self, m: int, is_new: bool, query: Query) -> list[Bound]:
        """For a user with m items."""
        record, filter, options = self.record, query.filter, query.request
        sizes = () if record is None or not is_new else record.baskets
        basket = max(size for size in (0, *sizes) if size <= m)
        mode, allowed = 2 if filter.only_seen else int(filter.include_seen), None
        faults = ["this user has no history"] * (not m)
        if filter.is_by_user or filter.is_picked:
            faults.append("each user has their own candidates, which calibration cannot replay")
        else:
            allowed = filter.allowed("", self._items)
        if record is not None and mode >= len(record.hits):
            mode = 0
            faults.append("the data has no repurchases to calibrate such lists on")
        wanted = WantedHits(int(options.n), mode, options.min_chance, filter.variety)
        if record is not None and not record.has_items and (allowed is not None or filter.variety):
            faults.append("an exported model cannot replay filters and rules")
        elif (
            record
            and filter.variety
            and filter.variety.diversity
            and not record.holds_pools(wanted, allowed)
        ):
            faults.append("calibration keeps too few items to replay diversity on such lists")
        if is_new and options.min_chance is not None:
            record = None  # new users have no chances, so nothing is listed
        bounds = []
        for bound, claim in self._of_group(
            basket, wanted, None if allowed is None else allowed.tobytes(), query.levels.delta
        ):
            if record is None:
                bound = bound._replace(value=0.0, vacuous=True, assumes=TOO_FEW)
            if faults:
                assumes = f"not a guarantee: {'; '.join(faults)}. It is {bound.assumes}"
                bound = bound._replace(status="heuristic", assumes=assumes)
            elif is_new and basket != m and not bound.vacuous:
                assumes = f"{bound.assumes}; this basket is longer"
                bound = bound._replace(status="approximate", assumes=assumes)
            bound = bound._replace(m=m, u=self._items - m)
            bounds.append(
                wording.in_words(bound, claim[0], faults, claim[1:]) if options.in_words else bound
            )
        return bounds

    def _claims(
        self, basket: int, wanted: WantedHits, allowed: bytes | None, delta: float
    ) -> list[_Claim]:
        record = self.record
        like = Bound(
            "calibrated", "list", "", "lower", 0.0, 0.0, delta, "calibrated", True, 0, 0, TOO_FEW
        )
        if record is None or not (cases := record.basket == basket).any():
            return [(like._replace(metric=metric), [""]) for metric in METRICS[:2]]
        floors = record.floors(
            wanted, basket, None if allowed is None else np.frombuffer(allowed, bool), delta
        )
        taken, note = _event(record, basket)
        if allowed is not None and record.sales is not None:
            note = (
                f"{note.removesuffix(', and no more')}, and for more where the filter is narrow; "
                "the allowed items must stay on sale"
            )
        who = f"new users after their first {basket}" if basket else "known users"
        those = f"the {who} who take anything that such a list could offer"
        kind = ("", ", repurchases included,", " of their own items")[wanted.mode]
        is_plain = allowed is None and wanted.variety is None and wanted.min_chance is None
        top = f"top-{wanted.n} lists{kind}{'' if is_plain else ' with these filters'}"
        claims = {
            "hit_rate": f"at least {{}} of all {top} sent to {who} hold one of {taken}",
            "recall": f"for {those}, the {top} hold on average at least {{}} of {taken}",
            "returning_hit_rate": f"for {those}, at least {{}} of the {top} hold one of {taken}",
        }
        caveats = [note, *([REFITTED[record.source]] if record.source in REFITTED else [])]
        like = like._replace(
            status="approximate" if caveats[1:] else "calibrated", horizon=record.days
        )
        found = []
        for metric in METRICS if record.is_dated else METRICS[:2]:
            value, users = floors[metric], len(np.unique(record.user[cases]))
            about = claims[metric].replace("at least {}", "at least this share")
            assumes = "; ".join(
                [
                    f"about an average over users like the {users:,} in calibration: {about}",
                    *caveats,
                ]
            )
            sentence = claims[metric].replace("{}", wording.share(value, lower=True))
            bound = like._replace(metric=metric, value=value, vacuous=value < 1e-6, assumes=assumes)
            found.append(
                (bound, [f"with {wording.confidence(delta)} confidence, {sentence}", note])
            )
        return found


def _event(record: HitRecord, basket: int) -> tuple[str, str]:
    """What counts as a hit, and what the figure can and cannot say about the future."""
    if record.is_dated:
        slump = 1 - (1 - record.slump) * record.corrections.floor
        periods = len(np.unique(record.window))
        worst = (
            "the last such period"
            if periods == 1
            else f"the worst of the last {periods} such periods"
        )
        return (
            f"the items that the user takes within {counted(int(record.days), 'day')}",
            f"that holds unless hits fall more than {slump:.0%} below {worst}",
        )
    taken = "the user's further items" if basket else f"the items in {record.hidden}"
    return taken, "it is not measured forward in time, so it promises nothing about the future"
