"""The bounds on lists of interactions, with the status that their premises earn."""

from dataclasses import dataclass, field

from cfgraph.bounds.record import Bound
from cfgraph.guarantees.certify import REFITTED, TOO_FEW
from cfgraph.guarantees.hit_record import BASKETS, HIT_METRICS, HitRecord


@dataclass(frozen=True, eq=False)
class ListCertifier:
    """All known users share one bound, and so do new users with about as long a basket."""

    record: HitRecord | None
    n: int
    delta: float
    _known: dict[int, list[Bound]] = field(default_factory=dict)

    def bounds(
        self, m: int, u: int, *, is_new: bool = False, filtered: bool = False
    ) -> list[Bound]:
        basket = max(size for size in (0, *BASKETS) if size <= m) if is_new else 0
        if basket not in self._known:
            self._known[basket] = self._of_group(basket)
        bounds = [bound._replace(m=m, u=u) for bound in self._known[basket]]
        if filtered or not m:
            fault = "the candidates are restricted" if filtered else "this user has no history"
            return [
                b._replace(
                    status="heuristic", assumes=f"not a guarantee: {fault}. It is {b.assumes}"
                )
                for b in bounds
            ]
        if is_new and basket != m and not bounds[0].vacuous:
            return [
                b._replace(status="approximate", assumes=f"{b.assumes}; this basket is longer")
                for b in bounds
            ]
        return bounds

    def _of_group(self, basket: int) -> list[Bound]:
        record, status, assumes = self.record, "calibrated", TOO_FEW
        values = dict.fromkeys(HIT_METRICS, 0.0)
        if record is not None and (users := int((record.basket == basket).sum())):
            values = record.lower_bounds(self.n, self.delta, basket)
            hidden = (
                f"the items that a new user takes after their first {basket}"
                if basket
                else record.hidden
            )
            assumes = (
                f"about the unfiltered top {self.n} and {hidden}, on average over users like the "
                f"{users:,} calibration users, not for each one"
            )
            if record.source in REFITTED:
                status, assumes = "approximate", f"{assumes}; {REFITTED[record.source]}"
        return [
            Bound(
                "calibrated",
                "list",
                metric,
                "lower",
                value,
                0.0,
                self.delta,
                status,
                value <= 0,
                0,
                0,
                assumes,
            )
            for metric, value in values.items()
        ]
