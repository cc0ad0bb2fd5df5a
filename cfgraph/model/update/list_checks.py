"""Floors beside what happened, for everyone and for each segment that a shop might mail."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags
from cfgraph.data.query.query import Query
from cfgraph.model.engine import Engine
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import Outcomes, replay
from cfgraph.ranking.ranker import Ranked
from cfgraph.shop.floors.guarantees import Floors, ImplicitGuarantees, passing_items
from cfgraph.shop.floors.record import holds_a_hit, makes_a_visit
from cfgraph.shop.floors.segments import segment_name

_FEWEST_BY_CHANCE = 90  # lists, for thirds of them to say anything


class CheckedLists(NamedTuple):
    """A fold's lists that were not empty."""

    fold: Fold
    outcomes: Outcomes
    floors: Floors
    is_trial: Flags  # the user made a next visit of the kind that the floor is about
    is_hit: Flags  # that visit held a listed item

    def segments(self) -> dict[str, Flags]:
        floors = self.floors
        segments = {
            segment_name(segment, floors.task, floors.bound.horizon): floors.segments == segment
            for segment in np.unique(floors.segments).tolist()
        }
        expected = floors.expected
        if len(expected) >= _FEWEST_BY_CHANCE and not np.isnan(expected).any():
            thirds = 3 * expected.argsort().argsort() // len(expected)
            for at, name in enumerate(("low", "middle", "high")):
                segments[f"{name} chance"] = thirds == at
        return segments


def check_lists(engine: Engine, fold: Fold, query: Query) -> CheckedLists | None:
    """None where nobody gets a list."""
    fold = fold.where(fold.users.histories.lengths > 0)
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
    ranked = Ranked(
        fold.users, lengths, outcomes.items[is_listed], chances, chances, chances=chances
    )
    assert isinstance(engine.guarantees, ImplicitGuarantees)
    (floors,) = engine.guarantees.floors(ranked, query)
    is_trial = makes_a_visit(fold.next_visit, passing_items(query, engine.model.graph.size))
    return CheckedLists(
        fold, outcomes, floors, is_trial, holds_a_hit(fold.next_visit, outcomes.items)
    )
