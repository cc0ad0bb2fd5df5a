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
from cfgraph.shop.floors.estimates import Estimates

ORDER = "order"
VISIT = "visit"
UNDATED_ORDER = "undated order"
HIDDEN_ITEM = "hidden item"
IN_THE_FILE = "in the file"
LEAST_FLOOR = 0.01  # a promise of less is one of nothing
# In the sentence about many lists, these two stand for what only all of them together can say.
FLOOR = "{floor}"
ESTIMATE = "{estimate}"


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

    def claim(self, bound: Bound, share: str, is_about_many: bool) -> str:
        """A few lists may all miss by luck, so the claim is about their expected share."""
        event = EVENTS[self.event]
        who = f"these {event.who}" if is_about_many else f"{event.who} like this one"
        return (
            f"of {who} {self._condition}, at least {share} are expected to {event.hit} "
            f"({wording.confidence(bound.delta)} sure, if {event.premise})"
        )

    @property
    def taking(self) -> str:
        return self._fill(EVENTS[self.event].taking)

    @property
    def caution(self) -> str:
        if math.isnan(self.days):
            return ""
        caution = " A sale or a new season can move that severalfold."
        if not self.returning:
            return caution
        counts = ", ".join(f"{count:,}" for count in self.returning[::-1])
        periods = counted(len(self.returning), "such period")
        return f"{caution} Returning {EVENTS[self.event].who} in the last {periods}: {counts}."


def describe_one_list(bound: Bound, promise: Promise | None, estimate: tuple[float, ...]) -> str:
    if promise is None:
        return wording.in_words(bound, "").sentence
    claim = promise.claim(bound, wording.share(bound.value, lower=True), False)
    sentence = wording.in_words(bound, claim, promise.faults).sentence
    if np.isnan(estimate[0]):
        return sentence
    chance, lower, upper = map(percent, estimate)
    return (
        f"{sentence} Estimate, not a promise: {chance} of such {EVENTS[promise.event].who} will "
        f"{promise.taking}, probably {lower} to {upper}."
    )


def describe_many_lists(bound: Bound, promise: Promise | None, has_floor: bool) -> str:
    """One text for all lists of a task, with placeholders that `fill_in` replaces."""
    if promise is None:
        return wording.in_words(bound, "").sentence
    claim = promise.claim(bound, FLOOR, True)
    sentence = wording.in_words(
        bound._replace(vacuous=not has_floor), claim, promise.faults
    ).sentence
    estimate = f"Estimate, not a promise: {ESTIMATE} will {promise.taking}, probably {ESTIMATE}."
    return f"{sentence}\n{estimate}{promise.caution}"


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
