"""`FitJob`: what one fit is to do, beside the rows that it gets."""

from dataclasses import dataclass
from typing import NamedTuple

from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.data.ratings import Ratings
from cfgraph.model.model import FitConfig
from cfgraph.plugin import Learner
from cfgraph.ranking.pipeline import Pipeline


class Purpose(NamedTuple):
    """What a model will be asked. Only one that is exported or never saved leaves anything out."""

    lists: bool = True
    intervals: bool = True
    tuning: bool = True


EVERYTHING = Purpose()


class Chosen(NamedTuple):
    """What an earlier fit settled, and this one takes over."""

    learner: Learner | None = None
    choices: int = 1
    affinity: Learner | Pipeline | None = None  # trained already, if on the same rows


@dataclass(frozen=True, eq=False)
class FitJob:
    config: FitConfig
    calibrate_on: Ratings | None = None
    purpose: Purpose = EVERYTHING
    chosen: Chosen = Chosen()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not self.config.calibrate and (self.calibrate_on is not None or not self.config.refit):
            raise CfgraphError(
                f"{option('calibrate', False)} excludes {option('calibrate_on')} and "
                f"{option('refit', False)}. Drop one."
            )

    @property
    def holds_out(self) -> bool:
        """Whether the rows that calibrate stay out of the model."""
        return not self.config.refit and self.calibrate_on is None

    @property
    def calibrates(self) -> bool:
        return self.config.calibrate and self.purpose.intervals

    @property
    def tunes(self) -> bool:
        return self.config.select != "none" and self.purpose.tuning
