"""Floors and estimates in plain words. A promise names its event and its condition."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import counted
from cfgraph.bounds import wording
from cfgraph.bounds.bound import Bound
from cfgraph.ranking.tasks import CART, NEXT

RANGE = (0.05, 0.95)  # of an estimate
_NORMAL_95 = 1.645
ORDER = "order"
VISIT = "visit"
UNDATED_ORDER = "undated order"
HIDDEN_ITEM = "hidden item"
IN_THE_FILE = "in the file"
LEAST_FLOOR = 0.01  # a promise of less is one of nothing
# In the sentence about many lists, these two stand for what only all of them together can say.
FLOOR = "{floor}"
ESTIMATE = "{estimate}"


class Estimates(NamedTuple):
    """For each list, the chance of a hit and the ends of its range. This is no promise."""

    chance: Floats
    lower: Floats
    upper: Floats

    def count_lists(self) -> tuple[float, float, float]:
        """The expected number of lists with a hit, and the ends of its 90% range.

        The range adds binomial noise, in quadrature, to the uncertainty of the rates.
        """
        middle = float(self.chance.sum())
        luck = _NORMAL_95 * float(self.chance @ (1 - self.chance)) ** 0.5
        lower = middle - math.hypot(middle - self.lower.sum(), luck)
        upper = middle + math.hypot(self.upper.sum() - middle, luck)
        return middle, max(lower, 0.0), min(upper, len(self.chance))


class _Event(NamedTuple):
    who: str
    condition: str
    hit: str
    premise: str
    taking: str  # what the estimate is about


_STEADY = "the shop changes no faster than lately"
_ALIKE = "they are like those of the backtest, which says nothing of the future"
EVENTS = {
    ORDER: _Event(
        "customers",
        "who order in the next {days}",
        "have a listed item in their next order",
        _STEADY,
        "buy a listed item in {days}",
    ),
    VISIT: _Event(
        "users",
        "who come back in the next {days}",
        "take a listed item in their next visit",
        "tastes change no faster than lately",
        "take a listed item in {days}",
    ),
    CART: _Event(
        "carts",
        "that go on",
        "get a listed item in the same order",
        f"{_STEADY}, and carts are filled in no fixed order",
        "get a listed item",
    ),
    NEXT: _Event(
        "visits",
        "that go on",
        "go on with a listed item",
        "tastes change no faster than lately",
        "go on with a listed item, if they go on",
    ),
    UNDATED_ORDER: _Event(
        "customers", "who order again", "have a listed item in their next order", _ALIKE, ""
    ),
    HIDDEN_ITEM: _Event(
        "users",
        "who have items that the model was not shown",
        "have one of those on their list",
        "such items are hidden at random, which says nothing of the future",
        "",
    ),
    IN_THE_FILE: _Event(
        "users",
        "who are in a file like the calibration file",
        "have a listed item there",
        "they are like those of that file",
        "have a listed item in such a file",
    ),
}


class Promise(NamedTuple):
    """What a task's floors are about, under a request's rules."""

    event: str
    days: float
    is_narrowed: bool  # only a visit that holds an item which passes the rules counts
    faults: list[str]  # why it is no guarantee
    returning: tuple[int, ...] = ()

    def _fill(self, text: str) -> str:
        return text if math.isnan(self.days) else text.format(days=counted(int(self.days), "day"))

    @property
    def _condition(self) -> str:
        condition = self._fill(EVENTS[self.event].condition)
        if self.is_narrowed:
            condition += ", and then take an item that passes these rules"
        return condition

    @property
    def assumes(self) -> str:
        event = EVENTS[self.event]
        return f"about {event.who} {self._condition}, if {event.premise}"

    def _claim(self, bound: Bound, who: str, share: str) -> str:
        """A few lists may all miss by luck, so the claim is about their expected share."""
        event = EVENTS[self.event]
        claim = (
            f"of {who} {self._condition}, at least {share} are expected to {event.hit} "
            f"({wording.confidence(bound.delta)} sure, if {event.premise})"
        )
        return wording.in_words(bound, claim, self.faults).sentence

    def describe_one(self, bound: Bound, estimate: list[float]) -> str:
        event = EVENTS[self.event]
        floor = wording.share(bound.value, lower=True)
        sentence = self._claim(bound, f"{event.who} like this one", floor)
        if np.isnan(estimate[0]):
            return sentence
        chance, lower, upper = map(percent, estimate)
        return (
            f"{sentence} Estimate, not a promise: {chance} of such {event.who} will "
            f"{self._fill(event.taking)}, probably {lower} to {upper}."
        )

    def describe_many(self, bound: Bound) -> str:
        """One text for all lists of a task, with placeholders that `fill_in` replaces."""
        event = EVENTS[self.event]
        text = (
            f"{self._claim(bound, f'these {event.who}', FLOOR)}\nEstimate, not a promise: "
            f"{ESTIMATE} will {self._fill(event.taking)}, probably {ESTIMATE}."
        )
        if not math.isnan(self.days):
            text += " A sale or a new season can move that severalfold."
        if self.returning:
            counts = ", ".join(f"{count:,}" for count in self.returning[::-1])
            periods = counted(len(self.returning), "such period")
            text += f" Returning {event.who} in the last {periods}: {counts}."
        return text


def fill_in(sentence: str, floors: Floats, estimates: Estimates) -> list[str]:
    """The promise about all these lists, and the estimate if there is one."""
    promise, estimate = sentence.split("\n")
    floor = float(floors.mean())
    if FLOOR in promise and floor < LEAST_FLOOR:
        promise = "These lists hit too rarely for a promise."
    paragraphs = [promise.replace(FLOOR, wording.share(floor, lower=True))]
    if np.isnan(estimates.chance).any():
        return paragraphs
    middle, lower, upper = estimates.count_lists()
    estimate = estimate.replace(
        ESTIMATE, f"{min(_round(middle, round), len(floors)):,} of the {len(floors):,}", 1
    )
    most = min(_round(upper, math.ceil), len(floors))
    return [*paragraphs, estimate.replace(ESTIMATE, f"{_round(lower, math.floor):,} to {most:,}")]


def _round(count: float, direction: Callable[[float], int]) -> int:
    """To two digits, which is all that an estimate has. A range's ends are rounded outward."""
    unit: int = 10 ** max(len(str(int(count))) - 2, 0)
    return direction(count / unit) * unit


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.1 or share > 0.99 else f"{share:.0%}"
