"""The checks of a model of interactions: the lists it would have sent, beside the next visits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, stream
from cfgraph.base.errors import counted
from cfgraph.base.threads import once
from cfgraph.bounds.calibrated.track import CHANCES, FLOOR
from cfgraph.data.times import DAY, UNDATED
from cfgraph.model.engine import InteractionsEngine
from cfgraph.model.promises.observations import ESTIMATE, Depth, ModelReplay, Observation
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import Outcomes, replay
from cfgraph.ranking.backtest.splits import Split
from cfgraph.ranking.ranker import Ranked
from cfgraph.ranking.tasks import CART, NEXT
from cfgraph.shop.floors.guarantees import Floors, passing_items
from cfgraph.shop.floors.record import holds_a_hit, makes_a_visit
from cfgraph.shop.floors.regression import segment_name
from cfgraph.shop.floors.wording import LEAST_FLOOR

KNOWN = "known users"
FIRST_ORDERS = "first orders"
# These limit the time. Few known users come back in a night, so many of them are served.
_MOST_LISTS = 20_000
_MOST_ABSENT = 300  # of those who did not come, in an update, where they only estimate demand
_MOST_VISITS = 3000
_MOST_NEW_USERS = 600
_FEWEST_BY_CHANCE = 90  # lists, for thirds of them to say anything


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
class ListReplay(ModelReplay):
    engine: InteractionsEngine

    def observe(self) -> Iterator[Observation]:
        for each in self.served:
            yield from self._check_floors(each)
        for each in self.served:
            if each.group.name == KNOWN and not math.isnan(self.days):
                yield from self._check_chances(each)

    def _check_floors(self, served: ServedLists) -> Iterator[Observation]:
        """Each returning customer's first order is one trial, and so is each visit that goes on."""
        group, _, floors, is_trial, is_hit = served
        trials = {group.name: is_trial}
        if self.depth >= Depth.MONITOR and group.name != FIRST_ORDERS:
            prefix = "" if group.name == KNOWN else f"{group.name}: "
            trials |= {prefix + name: is_trial & own for name, own in _segment(floors).items()}
        about = f"of the users who came, the share whose {group.visit} held a listed item"
        for name, among in trials.items():
            check = self.make_check(floors.bound, name, group.gates, promise=FLOOR, about=about)
            check = check._replace(is_main=group.is_main and name == group.name)
            values = floors.values[among]
            hits = is_hit[among].astype(float)
            users = group.fold.owner[among]
            yield Observation(
                check, users, 1 - hits, 1 - values, values, hits, values < LEAST_FLOOR
            )

    def _check_chances(self, served: ServedLists) -> Iterator[Observation]:
        """They estimate demand, which is no promise. `update` corrects their level by this."""
        group, outcomes, floors, *_ = served
        chances = np.where(outcomes.items >= 0, outcomes.chances, 0)
        if np.isnan(chances).any():
            return
        expected = (1 - (1 - chances) ** (self.days / floors.bound.horizon)).sum(axis=1)
        expected *= group.fold.weights
        hits = outcomes.hits.sum(axis=1).astype(float)
        days = counted(int(self.days), "day")
        about = f"the listed items that were taken within {days}, beside the sum of their chances"
        bound = floors.bound._replace(bound="chance", metric="hits", side="both", status=ESTIMATE)
        check = self.make_check(bound, KNOWN, False, promise=CHANCES, about=about, is_main=True)
        yield Observation(check, group.fold.owner, 0.0, 1.0, expected, hits, vacuous=False)

    @once
    def served(self) -> list[ServedLists]:
        if not len(self._split.test):
            return []
        found = map(self._serve, self._make_groups())
        return [each for each in found if each is not None]

    @once
    def days(self) -> float:
        """Of the horizon that the test rows cover. NaN unless they follow the training rows."""
        horizon = self.engine.horizon
        if not self._is_forward or math.isnan(horizon):
            return math.nan
        last = int(np.max(np.asarray(self._split.test.times)))
        return min((last - self._start) // DAY + 1, horizon)

    @once
    def _split(self) -> Split:
        """A night's export may reach back before the model, and no list was about those rows."""
        split = self.split
        now = self.engine.model.graph.now
        if self.depth >= Depth.AUDIT or now is None or split.test.times is None:
            return split
        return replace(split, test=split.test.between(now, UNDATED))

    @once
    def _is_forward(self) -> bool:
        times = self._split.test.times
        now = self.engine.model.graph.now
        if times is None or now is None or self._split.kind not in ("time", "file"):
            return False
        return bool(np.median(times) >= now)

    @once
    def _start(self) -> int:
        return int(np.min(np.asarray(self._split.test.rows().time)))

    def _make_groups(self) -> Iterator[ListGroup]:
        split = self._split
        pipeline = self.engine.ranker.pipeline
        horizon = self.engine.horizon
        # A floor without a horizon is about hidden rows, which a night's new rows are not like.
        is_hidden = math.isnan(horizon) and self.depth >= Depth.AUDIT
        if pipeline.task == NEXT:
            fold = queries.next_items(split, _MOST_LISTS, self.seed)
            gates = is_hidden and split.kind != "random"
            yield ListGroup("next items", "next click", fold, gates, is_main=True)
            return

        is_dated = not math.isnan(self.days)
        within = split
        if is_dated:
            end = self._start + int(horizon) * DAY
            within = replace(split, test=split.test.between(self._start, end))
        known = queries.known_users(within, _MOST_LISTS, self.seed)
        if self.depth == Depth.UPDATE:
            known = known.sample(_MOST_LISTS, _MOST_ABSENT, stream(self.seed, "absent users"))
        visit = "next order" if is_dated else "new rows"
        yield ListGroup(KNOWN, visit, known, is_dated or is_hidden, is_main=True)
        if self.depth < Depth.MONITOR:
            return

        if is_dated:
            first = queries.first_orders(split.train, split.test, end, horizon)
            yield ListGroup(FIRST_ORDERS, "second order", first, gates=True)
        elif is_hidden and split.kind in ("users", "file"):
            for fold in queries.new_users(split, _MOST_NEW_USERS, self.seed):
                name = f"new, m = {fold.users.histories.lengths.max()}"
                yield ListGroup(name, "other rows", fold, gates=True)
        if pipeline.visit_task is None or split.test.events is None:
            return
        gates = self._is_forward or split.test.times is None
        if pipeline.visit_task == CART:
            yield ListGroup("carts", "visit", queries.carts(within, _MOST_VISITS, self.seed), gates)
        else:
            clicks = queries.next_items(within, _MOST_VISITS, self.seed)
            yield ListGroup("next clicks", "next click", clicks, gates)

    def _serve(self, group: ListGroup) -> ServedLists | None:
        """None where nobody gets a list."""
        size = self.engine.model.graph.size
        query = self.query.asking(n=min(self.query.request.n, size), max_risk=None)
        fold = group.fold.where(group.fold.users.histories.lengths > 0)
        fold = fold.without_items(self.engine.unavailable.fees)
        outcomes = replay(self.engine.ranker, fold, query)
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
        (floors,) = self.engine.guarantees.floors(ranked, query)
        return ServedLists(
            group._replace(fold=fold),
            outcomes,
            floors,
            is_trial=makes_a_visit(fold.next_visit, passing_items(query, size)),
            is_hit=holds_a_hit(fold.next_visit, outcomes.items),
        )


def _segment(floors: Floors) -> dict[str, Flags]:
    """The parts of a group that a shop might mail by themselves."""
    segments = {
        segment_name(segment, floors.task, floors.bound.horizon): floors.segments == segment
        for segment in np.unique(floors.segments).tolist()
    }
    expected = floors.expected
    if len(expected) >= _FEWEST_BY_CHANCE and not np.isnan(expected).any():
        thirds = 3 * expected.argsort().argsort() // len(expected)
        for at, name in enumerate(("low", "middle", "high")):
            segments[f"{name} chance"] = thirds == at
    return segments if len(segments) > 1 else {}
