"""The settings of the pipeline, which every learner of interactions takes."""

from dataclasses import dataclass
from typing import Literal

from cfgraph.base.settings import setting


@dataclass(frozen=True)
class PipelineSettings:
    preset: Literal["auto", "fast", "thorough"] = setting(
        "auto", "auto adds a re-ranker, fast never does, and thorough makes it larger"
    )
    signals: str = setting("", "Further learners for the re-ranker, separated by commas")
