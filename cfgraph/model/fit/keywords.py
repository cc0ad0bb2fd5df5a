"""`FitOptions` and `FitFiles` as typed keywords; see `data/keywords.py`."""

from collections.abc import Mapping
from typing import TypedDict

from cfgraph.data.keywords import FileKeywords, ReadKeywords
from cfgraph.data.reading.inputs import GraphSource, RatingsSource, TableSource, Titles
from cfgraph.model.fit.declared import GraphChoice


class _FitFileKeywords(TypedDict, total=False):
    calibrate_on: RatingsSource | None
    edges: GraphSource | None
    similarity: GraphSource | None
    features: GraphSource | None
    titles: Titles | None
    items: TableSource | None


class FitKeywords(_FitFileKeywords, FileKeywords):
    """Of `Recommender.fit`."""


class ExperimentKeywords(_FitFileKeywords, ReadKeywords, total=False):
    """Of the functions that fit on their own. They take several learners, so not `learner`."""

    graph: GraphChoice
    settings: Mapping[str, object] | None
    weight: str | None
    select: str
    calibrate: bool
    refit: bool
    horizon: int | None
    seed: int
