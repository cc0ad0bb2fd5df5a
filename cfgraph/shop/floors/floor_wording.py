"""Floors in plain words: which lists, which event, and what would break them."""

import math
from typing import NamedTuple

from cfgraph.bounds import wording
from cfgraph.bounds.bound import Bound
from cfgraph.data.query.request import Request
from cfgraph.shop.floors.hit_record import ReplayedLists

FLOOR = "{floor}"  # in the sentence about many lists, where their mean floor goes


class Claim(NamedTuple):
    metric: str
    lists: ReplayedLists
    n: int
    allowance: float
    faults: list[str]
    is_cart: bool

    def about(self, which: str, share: str, hold: str = "hold") -> str:
        event = self.lists.hidden
        if self.metric == "hit_rate":
            return f"at least {share} of {which} {hold} an item that {event}"
        those = "among users who take anything that such a list could offer"
        if self.metric == "recall":
            return f"{those}, {which} hold on average at least {share} of what {event}"
        return f"{those}, at least {share} of {which} {hold} an item that {event}"

    @property
    def like_this(self) -> str:
        return f"top-{self.n} lists like this one"

    @property
    def premise(self) -> str:
        if self.is_cart:  # an export does not say in which order a cart was filled
            return f"{self._of_demand}, and it assumes that carts are filled in no fixed order"
        return self._of_demand

    @property
    def _of_demand(self) -> str:
        if not self.lists.is_forward:
            return "it was not tested on later dates, so it promises nothing about the future"
        return (
            f"that holds unless demand for the listed items falls more than "
            f"{1 - self.allowance:.0%} below cfgraph's forecast"
        )

    @property
    def assumes(self) -> str:
        claim = self.about(self.like_this, "this share")
        return (
            f"about lists with a similar chance, under these rules, for users like those of the "
            f"backtest: {claim}; {self.premise}"
        )


def in_words(bound: Bound, claim: Claim | None, chance: float, request: Request) -> Bound:
    if claim is None:
        return wording.in_words(bound, "")
    confidence = f"with {wording.confidence(bound.delta)} confidence"
    if request.in_summary:
        # A few lists may all miss by luck, so the claim is about their expected share.
        sentence = f"{confidence}, {claim.about('these lists', FLOOR, 'are expected to hold')}"
        told = wording.in_words(
            bound._replace(vacuous=False), sentence, claim.faults, [claim.premise]
        )
        return bound._replace(sentence=told.sentence)
    sentence = (
        f"{confidence}, {claim.about(claim.like_this, wording.share(bound.value, lower=True))}"
    )
    notes = [claim.premise]
    if claim.metric == "hit_rate" and not math.isnan(chance):
        notes.append(f"this list's own chance of holding one is about {percent(chance)}")
    return wording.in_words(bound, sentence, claim.faults, notes)


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.1 or share > 0.99 else f"{share:.0%}"
