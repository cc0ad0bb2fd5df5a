"""Drawing a control group, and the record from which a mailing's lift is measured later."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags, Floats
from cfgraph.base.columns import text_column
from cfgraph.base.errors import CfgraphError, counted, require_share
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.dates import parse_moment
from cfgraph.data.ids import id_text
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.times import DAY, UNDATED, show_moment
from cfgraph.model.engine import Engine
from cfgraph.model.model import Model
from cfgraph.ranking.tasks import LATER
from cfgraph.ranking.value import item_prices
from cfgraph.shop.floors.record import HitRecord
from cfgraph.shop.lift.estimate import FEWEST_IN_A_GROUP, smallest_lift
from cfgraph.shop.lift.wording import CONTROL, DRAWN, PAST, SEND, SPENDING, describe_power

_MINUTE = 60 * 10**9
_MOSTLY = 0.9  # of the listed items need a chance, for their sum to speak for the mailing
_WIDEST_SHARE = 0.25  # the largest variance of a yes or no


@dataclass(frozen=True)
class Draw:
    share: float
    sent: object = None  # the date of the mailing, if the caller gave one

    def __post_init__(self) -> None:
        require_share("control", self.share)
        if self.sent is not None:
            parse_moment(self.sent, "sent")

    @classmethod
    def from_options(cls, control: float | None, sent: object) -> "Draw | None":
        if control is None and sent is not None:
            raise CfgraphError(f"{option('sent')} dates a record, and needs {option('control')}.")
        return None if control is None else cls(control, sent)

    def record(self, engine: Engine, query: Query, lists: pd.DataFrame) -> pd.DataFrame:
        """The lists with their `group`, and all else that `lift` reads."""
        model = engine.model
        user, labels = pd.factorize(lists["user"])
        keys = np.array(list(map(id_text, labels)), object)
        moment = self._moment(_after_the_rows(model, query))
        is_control = self._drawn(keys, [model.config.graph.seed, moment, *_name_campaign(query)])
        control = int(is_control.sum())
        send = len(keys) - control
        record = lists.assign(group=text_column(np.where(is_control, CONTROL, SEND)[user]))
        if moment is not None:
            record["date"] = show_moment(moment)
        spending = _sum_past_spending(model)
        if spending is not None:
            record[SPENDING] = np.append(spending, 0)[model.users.ids.find(keys)][user].round(2)
        record[DRAWN[SEND]] = send
        record[DRAWN[CONTROL]] = control
        expected = 0.0
        if "chance" in lists and lists["chance"].notna().mean() >= _MOSTLY:
            expected = lists["chance"].sum() / len(keys)
        items = None
        if expected and (dispersion := _estimate_dispersion(model, query)):
            items = smallest_lift(dispersion * expected, send, control, is_count=True)
        buyers = smallest_lift(_WIDEST_SHARE, send, control)
        notice(describe_power(send, control, buyers, items, expected, engine.horizon))
        return record

    def _moment(self, earliest: int | None) -> int | None:
        if self.sent is None:
            return earliest
        moment = parse_moment(self.sent, "sent")
        if earliest is not None and moment < earliest - DAY:
            raise CfgraphError(
                f"{option('sent')} {show_moment(moment)} is before the model's last order. A "
                "control group must be drawn before its mailing goes out, so give a later date."
            )
        return moment if earliest is None else max(moment, earliest)

    def _drawn(self, keys: np.ndarray, campaign: list[Any]) -> Flags:
        """The same campaign gives the same group, in any order of its customers."""
        size = round(self.share * len(keys))
        if min(size, len(keys) - size) < FEWEST_IN_A_GROUP:
            raise CfgraphError(
                f"{option('control', self.share)} of {counted(len(keys), 'customer')} with a list "
                f"leaves fewer than {FEWEST_IN_A_GROUP} in a group. Serve more customers, or "
                "choose a share nearer to 0.5."
            )
        text = json.dumps([sorted(keys), campaign], sort_keys=True, default=lambda x: x.tolist())
        digest = hashlib.sha256(text.encode()).digest()
        places = np.random.default_rng(list(digest)).permutation(len(keys))[:size]
        is_control = np.zeros(len(keys), bool)
        is_control[np.argsort(keys)[places]] = True
        return is_control


def _name_campaign(query: Query) -> list[Any]:
    """What decides the lists. They would not do themselves, as rounding can move them."""
    request = query.request
    offered = query.filter
    return [
        len(query.users.histories.items),
        [request.n, request.new_items, request.rank_by, request.value_column],
        [float(limit or 0) for limit in (request.min_chance, request.max_risk, request.diversity)],
        [offered.allow, offered.deny, offered.barred, offered.include_seen, offered.only_seen],
        offered.variety and offered.variety.limits,
    ]


def _after_the_rows(model: Model, query: Query) -> int | None:
    """The next minute, or the next day where the rows have no time of day."""
    known = [
        each for each in (model.ratings.times, query.users.histories.times) if each is not None
    ]
    times = np.concatenate([np.zeros(0, np.int64), *known])
    times = times[times < UNDATED - DAY]
    if not len(times):
        return None
    step = _MINUTE if (times % DAY).any() else DAY
    return (int(times.max()) // step + 1) * step


def _sum_past_spending(model: Model) -> Floats | None:
    """Of each of the model's users, at today's prices."""
    ratings = model.ratings
    prices = None if ratings.is_explicit or not len(ratings) else item_prices(ratings)
    if prices is None:
        return None
    rows = ratings.rows()
    rows = rows.take(rows.value >= ratings.meaning.taken_from)
    if rows.time is not None:
        rows = rows.take(rows.time > rows.time.max(initial=0) - PAST)
    amounts = np.nan_to_num(rows.value * prices[rows.item])
    return np.bincount(rows.user, amounts, len(ratings.users)).astype(float)


def _estimate_dispersion(model: Model, query: Query) -> float | None:
    """The variance of a list's hits over their expected number, in the backtest.

    It is above 1, because a customer who comes takes several items.
    """
    record = model.learned.calibration
    if not isinstance(record, HitRecord) or LATER not in record.tasks:
        return None
    if query.users.visits is not None:  # their chances are about one order, and not the next days
        return None
    lists = record.tasks[LATER].lists
    if lists is None:
        return None
    offered = ItemFilter(include_seen=query.filter.include_seen, only_seen=query.filter.only_seen)
    outcomes = lists.replay(model.graph, Request(n=query.request.n), offered)
    found = outcomes.hits.sum(axis=1)
    expected = np.nansum(outcomes.chances, axis=1)
    if not (expected.any() and found.any()):
        return None
    weights = lists.stands_for
    residuals = found - expected * (weights @ found) / (weights @ expected)
    return max(float(weights @ residuals**2 / (weights @ found)), 1.0)
