"""The checks of a model of interactions."""

import math
from collections.abc import Iterator

import numpy as np

from cfgraph.base.arrays import Flags
from cfgraph.base.errors import counted
from cfgraph.bounds.calibrated import track
from cfgraph.model.promises.list_cases import FIRST_ORDERS, KNOWN, ListCases
from cfgraph.model.promises.observations import ESTIMATE, Depth, Observation
from cfgraph.shop.floors.guarantees import Floors
from cfgraph.shop.floors.regression import segment_name
from cfgraph.shop.floors.wording import LEAST_FLOOR

_FEWEST_BY_CHANCE = 90  # lists, for thirds of them to say anything


def check_floors(cases: ListCases) -> Iterator[Observation]:
    """Each returning customer's first order is one trial, and so is each visit that goes on."""
    for group, _, floors, is_trial, is_hit in cases.served:
        trials = {group.name: is_trial}
        if cases.replay.depth >= Depth.MONITOR and group.name != FIRST_ORDERS:
            prefix = "" if group.name == KNOWN else f"{group.name}: "
            trials |= {prefix + name: is_trial & own for name, own in _segment(floors).items()}
        about = f"of the users who came, the share whose {group.visit} held a listed item"
        for name, among in trials.items():
            is_main = group.is_main and name == group.name
            values = floors.values[among]
            yield Observation(
                cases.replay.make_check(
                    floors.bound, name, track.FLOOR, about, group.gates, is_main
                ),
                group.fold.owner[among],
                loss=1.0 - is_hit[among],
                limit=1 - values,
                value=values,
                realised=is_hit[among].astype(float),
                vacuous=values < LEAST_FLOOR,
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


def check_chances(cases: ListCases) -> Iterator[Observation]:
    """They estimate demand, which is no promise. `update` corrects their level by this."""
    for group, outcomes, floors, *_ in cases.served:
        chances = np.where(outcomes.items >= 0, outcomes.chances, 0)
        if group.name != KNOWN or math.isnan(cases.days) or np.isnan(chances).any():
            continue
        expected = (1 - (1 - chances) ** (cases.days / floors.bound.horizon)).sum(axis=1)
        expected *= group.fold.weights
        hits = outcomes.hits.sum(axis=1).astype(float)
        days = counted(int(cases.days), "day")
        about = f"the listed items that were taken within {days}, beside the sum of their chances"
        bound = floors.bound._replace(bound="chance", metric="hits", side="both", status=ESTIMATE)
        check = cases.replay.make_check(bound, KNOWN, track.CHANCES, about, False, is_main=True)
        yield Observation(check, group.fold.owner, 0.0, 1.0, expected, hits, vacuous=False)


# Each check, and the depth from which it runs.
CHECKS = (
    (check_floors, Depth.UPDATE),
    (check_chances, Depth.UPDATE),
)
