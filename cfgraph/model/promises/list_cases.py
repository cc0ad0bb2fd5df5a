"""The lists that a model of interactions would have sent, beside the visits that followed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, stream
from cfgraph.base.threads import once
from cfgraph.data.times import DAY, UNDATED
from cfgraph.model.promises.observations import Depth, ModelReplay
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import Outcomes, replay
from cfgraph.ranking.backtest.splits import Split
from cfgraph.ranking.ranker import Ranked
from cfgraph.ranking.tasks import CART, NEXT
from cfgraph.shop.floors.guarantees import Floors, ImplicitGuarantees, passing_items
from cfgraph.shop.floors.record import holds_a_hit, makes_a_visit

KNOWN = "known users"
FIRST_ORDERS = "first orders"
# These limit the time. Few known users come back in a night, so many of them are served.
_MOST_LISTS = 20_000
_MOST_ABSENT = 300  # of those who did not come, in an update, where they only estimate demand
_MOST_VISITS = 3000
_MOST_NEW_USERS = 600


class ListGroup(NamedTuple):
    name: str
    visit: str  # what was to hold a listed item, in words
    fold: Fold
    gates: bool  # whether its rows are of the kind that the floors are about
    is_main: bool = False


class ServedLists(NamedTuple):
    """A group's lists that were not empty."""

    group: ListGroup
    outcomes: Outcomes
    floors: Floors
    is_trial: Flags  # the user made a next visit of the kind that the floor is about
    is_hit: Flags  # that visit held a listed item


@dataclass(frozen=True, eq=False)
class ListCases:
    replay: ModelReplay
    guarantees: ImplicitGuarantees

    @once
    def served(self) -> list[ServedLists]:
        if not len(self._split.test):
            return []
        found = map(self._serve, self._make_groups())
        return [each for each in found if each is not None]

    @once
    def days(self) -> float:
        """Of the horizon that the test rows cover. NaN unless they follow the training rows."""
        horizon = self.replay.engine.horizon
        if not self._is_forward or math.isnan(horizon):
            return math.nan
        last = int(np.max(np.asarray(self._split.test.times)))
        return min((last - self._start) // DAY + 1, horizon)

    @once
    def _split(self) -> Split:
        """A night's export may reach back before the model, and no list was about those rows."""
        split = self.replay.split
        now = self.replay.engine.model.graph.now
        if self.replay.depth >= Depth.AUDIT or now is None or split.test.times is None:
            return split
        return replace(split, test=split.test.between(now, UNDATED))

    @once
    def _is_forward(self) -> bool:
        times = self._split.test.times
        now = self.replay.engine.model.graph.now
        if times is None or now is None or self._split.kind not in ("time", "file"):
            return False
        return bool(np.median(times) >= now)

    @once
    def _start(self) -> int:
        return int(np.min(np.asarray(self._split.test.rows().time)))

    def _make_groups(self) -> Iterator[ListGroup]:
        split = self._split
        seed = self.replay.seed
        pipeline = self.replay.engine.ranker.pipeline
        horizon = self.replay.engine.horizon
        # A floor without a horizon is about hidden rows, which a night's new rows are not like.
        is_hidden = math.isnan(horizon) and self.replay.depth >= Depth.AUDIT
        if pipeline.task == NEXT:
            fold = queries.next_items(split, _MOST_LISTS, seed)
            gates = is_hidden and split.kind != "random"
            yield ListGroup("next items", "next click", fold, gates, is_main=True)
            return

        is_dated = not math.isnan(self.days)
        within = split
        if is_dated:
            end = self._start + int(horizon) * DAY
            within = replace(split, test=split.test.between(self._start, end))
        known = queries.known_users(within, _MOST_LISTS, seed)
        if self.replay.depth == Depth.UPDATE:
            known = known.sample(_MOST_LISTS, _MOST_ABSENT, stream(seed, "absent users"))
        visit = "next order" if is_dated else "new rows"
        yield ListGroup(KNOWN, visit, known, is_dated or is_hidden, is_main=True)
        if self.replay.depth < Depth.MONITOR:
            return

        if is_dated:
            first = queries.first_orders(split.train, split.test, end, horizon)
            yield ListGroup(FIRST_ORDERS, "second order", first, gates=True)
        elif is_hidden and split.kind in ("users", "file"):
            for fold in queries.new_users(split, _MOST_NEW_USERS, seed):
                name = f"new, m = {fold.users.histories.lengths.max()}"
                yield ListGroup(name, "other rows", fold, gates=True)
        if pipeline.visit_task is None or split.test.events is None:
            return
        gates = self._is_forward or split.test.times is None
        if pipeline.visit_task == CART:
            yield ListGroup("carts", "visit", queries.carts(within, _MOST_VISITS, seed), gates)
        else:
            clicks = queries.next_items(within, _MOST_VISITS, seed)
            yield ListGroup("next clicks", "next click", clicks, gates)

    def _serve(self, group: ListGroup) -> ServedLists | None:
        """None where nobody gets a list."""
        engine = self.replay.engine
        size = engine.model.graph.size
        query = self.replay.query.asking(n=min(self.replay.query.request.n, size), max_risk=None)
        fold = group.fold.where(group.fold.users.histories.lengths > 0)
        fold = fold.without_items(engine.unavailable.fees)
        outcomes = replay(engine.ranker, fold, query)
        is_sent = outcomes.items[:, 0] >= 0
        if not is_sent.any():
            return None
        outcomes = Outcomes._make(column[is_sent] for column in outcomes)
        fold = fold.where(is_sent)
        is_listed = outcomes.items >= 0
        chances = outcomes.chances[is_listed]
        lengths = is_listed.sum(axis=1)
        items = outcomes.items[is_listed]
        ranked = Ranked(fold.users, lengths, items, chances, chances, chances=chances)
        (floors,) = self.guarantees.floors(ranked, query)
        return ServedLists(
            group._replace(fold=fold),
            outcomes,
            floors,
            is_trial=makes_a_visit(fold.next_visit, passing_items(query, size)),
            is_hit=holds_a_hit(fold.next_visit, outcomes.items),
        )
