"""The base class for a plugin's own bound."""

from collections.abc import Mapping
from typing import ClassVar

from cfgraph.base.arrays import Floats
from cfgraph.base.component import Component
from cfgraph.plugin.task import Task


class BoundMethod(Component):
    """A further row of `certify`, with the status `claimed` at best."""

    assumes: ClassVar[str] = ""

    def bound(self, task: Task, predictions: Floats, delta: float) -> Mapping[str, float]:
        """Upper bounds on the error over U, by metric: `rmse`, `mae` or `error_rate`.

        `predictions` are the served ratings for `task.targets`: first S, then U.
        """
        raise NotImplementedError("a bound must implement bound()")
