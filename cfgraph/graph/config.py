"""Everything but the ratings that a graph is built from."""

from dataclasses import dataclass
from typing import Literal

from cfgraph.base.arrays import Flags
from cfgraph.base.settings import setting
from cfgraph.graph.builders import GraphBuilder
from cfgraph.graph.content import Content
from cfgraph.graph.kernel.similarity import ItemSimilarity


@dataclass(frozen=True)
class GraphSettings:
    neighbours: int | None = setting(
        None, "Edges kept per item; none means 10, or all of a supplied graph's", at_least=1
    )
    form: Literal["auto", "sparse", "dense", "lowrank"] = setting("auto", "How the kernel is held")
    rank: int | None = setting(None, "Factors of the lowrank form; none goes by size", at_least=2)
    bandwidth: float = setting(1.0, "Width of the Gaussian kernel on item features", above=0)
    shrinkage: float | None = setting(
        None,
        "Ratings that pull a bias toward 0; none estimates it, and 0 takes raw means",
        at_least=0,
    )


@dataclass(frozen=True, eq=False)
class GraphConfig:
    settings: GraphSettings = GraphSettings()
    builder: GraphBuilder | None = None  # None is the built-in recipe
    supplied: ItemSimilarity | None = None
    declared: Flags | None = None  # the items of the supplied graph
    seed: int = 0
    content: Content | None = None
    may_hold_users: bool = True  # False in an exported model, which keeps to `graph.backing`

    @property
    def listed(self) -> Flags | None:
        """The items that exist whether or not anybody has them."""
        if self.content is None:
            return self.declared
        return self.content.listed | (False if self.declared is None else self.declared)
