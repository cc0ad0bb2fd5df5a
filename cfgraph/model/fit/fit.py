"""Fitting: read the rows, build the graph, choose settings, calibrate."""

import time
from dataclasses import dataclass, field, replace

from cfgraph.base.files import statuses_of
from cfgraph.base.notices import notice
from cfgraph.base.settings import Component
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.inputs import RatingsSource
from cfgraph.data.reading.lists import read_titles
from cfgraph.data.reading.read import read_more, read_with
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.registry import registry
from cfgraph.model.fit.declared import FitFiles, FitOptions
from cfgraph.model.fit.explicit import learn_explicit
from cfgraph.model.fit.implicit import learn_implicit
from cfgraph.model.fit.job import EVERYTHING, FitJob, Purpose
from cfgraph.model.fit.options import make_config
from cfgraph.model.fit.supplied import Supplied, joined, read_supplied, with_catalogue
from cfgraph.model.model import Model
from cfgraph.model.recent import Bookmark
from cfgraph.ranking.plugged_features import PluggedFeatures


@dataclass(frozen=True, eq=False)
class FitInputs(FitFiles):
    """What a fit reads."""

    ratings: RatingsSource
    reading: ReadOptions = field(default_factory=ReadOptions)

    def read(self) -> Ratings:
        return self.titled(read_with(self.ratings, self.reading))

    def titled(self, ratings: Ratings) -> Ratings:
        ratings = with_catalogue(ratings, self.items, None, self.reading)
        if self.titles is None:
            return ratings
        return replace(ratings, given_titles=read_titles(self.titles, self.reading))

    def further(self, source: RatingsSource | None, like: Ratings) -> Ratings | None:
        """More rows of the same kind, laid out like the first."""
        layout = replace(self.reading, feedback="auto", scale=None, like_threshold=None)
        return None if source is None else read_more(source, like, layout)


def train(inputs: FitInputs, options: FitOptions, purpose: Purpose = EVERYTHING) -> Model:
    """The one way from files or frames to a model."""
    bookmark = Bookmark(catalogue=_date_catalogue(inputs.items))
    ratings = inputs.read()
    config = make_config(options, ratings.feedback)
    supplied = read_supplied(config.graph, inputs.edges, inputs.similarity, inputs.features)
    job = FitJob(config, inputs.further(inputs.calibrate_on, ratings), purpose)
    model = fit(ratings, job, supplied)
    note_plugins(model)
    return replace(model, bookmark=bookmark)


def _date_catalogue(items: object) -> int:
    """When it was as the fit saw it. A file says so, and thus gives the same model every time."""
    if items is None:
        return 0
    return max((status.st_mtime_ns for status in statuses_of(items)), default=time.time_ns())


def fit(ratings: Ratings, job: FitJob, supplied: Supplied | None = None) -> Model:
    ratings, config = joined(ratings, job.config.graph, supplied)
    job = replace(job, config=replace(job.config, graph=config))
    return fit_graph(build_graph(ratings, config), job)


def fit_graph(graph: ItemGraph, job: FitJob) -> Model:
    """Here the two kinds of feedback part, for good: the model remembers which it is."""
    learn = learn_explicit if graph.feedback.is_explicit else learn_implicit
    return Model.of(graph.rows.ratings, job.config, learn(graph, job))


def note_plugins(model: Model) -> None:
    """An installed plugin can join a fit unasked, and the model then cannot do without it."""
    pipeline = model.learned.pipeline
    learners = (model.learned.trained, pipeline.learner, *pipeline.further)
    used: list[Component] = [each.learner for each in learners]
    if model.config.graph.builder is not None:
        used.append(model.config.graph.builder)
    used += [group.plugin for group, _ in pipeline.groups if isinstance(group, PluggedFeatures)]
    plugins = dict.fromkeys(filter(None, map(registry.describe_plugin, used)))
    if plugins:
        notice(f"This model uses {'; '.join(plugins)}. It needs the same plugins to be loaded.")
