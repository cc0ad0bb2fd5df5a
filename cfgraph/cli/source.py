"""SOURCE: a saved model to open, or ratings to fit."""

from dataclasses import dataclass, field, replace
from typing import Any

from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.notices import notice
from cfgraph.base.options import options_of, pick
from cfgraph.base.spelling import option
from cfgraph.cli import options as o
from cfgraph.cli.inputs import assignments, reading_keywords
from cfgraph.data.formats.options import ReadOptions, SideOptions, read_options
from cfgraph.data.query.request import Levels
from cfgraph.data.reading.lists import read_titles
from cfgraph.model.fit.declared import FitFiles, FitOptions
from cfgraph.model.fit.fit import FitInputs, train
from cfgraph.model.fit.job import EVERYTHING, Purpose
from cfgraph.model.model import Model
from cfgraph.model.storage.files import is_model, load_model, save_model


@dataclass
class ModelSource:
    paths: list[str]
    reading: o.Reading
    meaning: o.Meaning
    fitting: o.Fitting = field(default_factory=o.Fitting)
    learner: str | None = None
    asked: o.Levels = field(default_factory=o.Levels)

    def __post_init__(self) -> None:
        self.levels = Levels(**o.given(self.asked))
        self.is_saved = len(self.paths) == 1 and is_model(self.paths[0])

    @property
    def files(self) -> list[Any]:
        return [*self.paths, *self._fit_files.values(), *(self.reading.ignore_items or [])]

    @property
    def _fit_files(self) -> dict[str, Any]:
        return pick(o.given(self.fitting), options_of(FitFiles))

    @property
    def side_options(self) -> ReadOptions:
        """For the files beside SOURCE."""
        return (SideOptions if self.is_saved else ReadOptions)(**reading_keywords(self.reading))

    @property
    def inputs(self) -> FitInputs:
        reading = read_options(reading_keywords(self.reading, self.meaning))
        return FitInputs(self.paths, reading, **self._fit_files)

    @property
    def fit_options(self) -> FitOptions:
        return FitOptions(learner=self.learner or "auto", **self._fit_keywords)

    @property
    def _fit_keywords(self) -> dict[str, Any]:
        settings = assignments(self.fitting.settings, "--set", "ridge=0.5")
        return pick(o.given(self.fitting), options_of(FitOptions)) | {"settings": settings}

    @property
    def keywords(self) -> dict[str, Any]:
        """The flags for reading and fitting, as the library's functions take them."""
        reading = reading_keywords(self.reading, self.meaning)
        if self.is_saved:
            self._refuse_fitting(other_files=True)
            return reading
        return reading | self._fit_files | self._fit_keywords

    def model(self, purpose: Purpose = EVERYTHING, other_files: bool = True) -> Model:
        """`other_files` says whether the command has files that reading flags may be for."""
        if not self.is_saved:
            return train(self.inputs, self.fit_options, purpose)
        self._refuse_fitting(other_files)
        model, saved = load_model(self.paths[0])
        self.levels = replace(saved, **o.given(self.asked))
        return model

    def titles(self, path: str | None) -> dict[str, str]:
        return {} if path is None else read_titles(path, self.side_options)

    def _refuse_fitting(self, other_files: bool) -> None:
        refused = o.given(self.meaning, self.fitting)
        if self.learner is not None:
            refused["learner"] = self.learner
        reading = o.given(self.reading)
        refused |= pick(reading, ["ignore_items"]) if other_files else reading
        if refused:
            flags = ", ".join(
                option(name, False if value is False else None) for name, value in refused.items()
            )
            raise CfgraphError(
                f"{flags} only applies when fitting, and {self.paths[0]} is a saved model. "
                "Drop it, or fit again from the ratings."
            )


def save(model: Model, path: str, levels: Levels) -> None:
    save_model(model, path, levels)
    sizes = f"{counted(len(model.users), 'user')} and {counted(len(model.catalogue), 'item')}"
    notice(f"Saved {path}: {model.learner.name} on {sizes}. It holds their {model.feedback.kind}.")
