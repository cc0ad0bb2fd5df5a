"""What the values of a table mean."""

from typing import NamedTuple

from cfgraph.data.scale import Scale

FEEDBACK = ("ratings", "likes", "interactions")
NOMINAL = Scale(0.0, 1.0, declared=True)  # interactions have no scale of their own


class Feedback(NamedTuple):
    kind: str  # one of FEEDBACK
    scale: Scale
    stars: Scale | None = None  # the scale that likes were derived from

    @property
    def is_explicit(self) -> bool:
        """Ratings and likes are explicit feedback. Purchases and clicks are implicit."""
        return self.kind != "interactions"

    @property
    def adds_up(self) -> bool:
        """A repeated purchase adds to the count, while a repeated rating replaces the old one."""
        return not self.is_explicit


INTERACTIONS = Feedback("interactions", NOMINAL)
