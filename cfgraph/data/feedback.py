"""What the values of a table mean."""

import math
from typing import NamedTuple

from cfgraph.data.rows import LATEST, STRONGEST, SUM
from cfgraph.data.scale import Scale

FEEDBACK = ("ratings", "likes", "interactions")
NOMINAL = Scale(0.0, 1.0, declared=True)  # interactions have no scale of their own


class Feedback(NamedTuple):
    kind: str  # one of FEEDBACK
    scale: Scale
    stars: Scale | None = None  # the scale that likes were derived from
    # With kinds of event, a purchase is worth its quantity and anything less a fraction of 1.
    is_graded: bool = False
    goal: float = 1.0  # in a log without purchases, the weight of the event that stands for one
    lends: bool = False  # the status "returned" ends a loan, and undoes nothing

    @property
    def is_explicit(self) -> bool:
        """Ratings and likes are explicit feedback. Purchases and clicks are implicit."""
        return self.kind != "interactions"

    @property
    def given_scale(self) -> Scale:
        """The scale that a file's values are on."""
        return self.stars or self.scale

    @property
    def adds_up(self) -> int:
        """A repeated purchase adds to the count, while a repeated rating replaces the old one."""
        return LATEST if self.is_explicit else STRONGEST if self.is_graded else SUM

    @property
    def taken_from(self) -> float:
        """The least value at which a user has an item, and did not merely look at it."""
        return 1.0 if self.is_graded else -math.inf


INTERACTIONS = Feedback("interactions", NOMINAL)
