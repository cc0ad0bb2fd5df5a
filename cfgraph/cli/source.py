"""SOURCE: a saved model to open, or ratings to fit."""

from dataclasses import dataclass, field, replace
from typing import Any

from cfgraph.base.errors import CfgraphError, counted, require_share
from cfgraph.base.notices import notice
from cfgraph.cli.inputs import fit_options
from cfgraph.cli.options import Fitting, Levels, Meaning, Reading, given
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.options import ReadOptions, SideOptions
from cfgraph.ratings.read import read_more, read_ratings
from cfgraph.storage.files import is_model, load_model, save_model
from cfgraph.training.fit import fit
from cfgraph.training.model import Model
from cfgraph.training.plan import Plan, make_plan
from cfgraph.training.supplied import Supplied, read_supplied

_DEFAULT_LEVELS = {"delta": 0.05, "coverage": 0.9}


@dataclass
class Sources:
    paths: list[str]
    reading: Reading
    meaning: Meaning
    fitting: Fitting = field(default_factory=Fitting)
    learner: str | None = None
    asked: Levels = field(default_factory=Levels)

    def __post_init__(self) -> None:
        for name, value in given(self.asked).items():
            require_share(f"--{name}", value)
        self.levels: dict[str, float] = _DEFAULT_LEVELS | given(self.asked)
        self.is_saved = len(self.paths) == 1 and is_model(self.paths[0])

    @property
    def files(self) -> list[Any]:
        fitting = self.fitting
        return [
            *self.paths,
            fitting.calibrate_on,
            fitting.edges,
            fitting.similarity,
            fitting.features,
        ]

    @property
    def options(self) -> ReadOptions:
        """For the files beside SOURCE."""
        return (SideOptions if self.is_saved else ReadOptions)(**given(self.reading))

    @property
    def ratings_options(self) -> dict[str, Any]:
        return given(self.reading, self.meaning)

    def ratings(self) -> Ratings:
        return read_ratings(self.paths, **self.ratings_options)

    def further(self, path: str | None, like: Ratings) -> Ratings | None:
        return None if path is None else read_more(path, like, self.options)

    def plan(self, feedback: str) -> Plan:
        return make_plan(fit_options(self.fitting, self.learner), feedback)

    def supplied(self, plan: Plan) -> Supplied | None:
        fitting = self.fitting
        return read_supplied(plan.blueprint, fitting.edges, fitting.similarity, fitting.features)

    def model(
        self, *, needs_intervals: bool = True, needs_settings: bool = True, other_files: bool = True
    ) -> Model:
        """A command says what it can do without, so that a fit on the spot skips that."""
        if self.is_saved:
            return self._open(other_files)
        ratings = self.ratings()
        plan, further = (
            self.plan(ratings.feedback),
            self.further(self.fitting.calibrate_on, ratings),
        )
        if not needs_intervals and plan.refit:
            plan, further = replace(plan, calibrate=False), None
        plan = plan if needs_settings else replace(plan, select="none")
        return fit(ratings, plan, supplied=self.supplied(plan), calibrate_on=further)

    def _open(self, other_files: bool) -> Model:
        refused = [*given(self.meaning, self.fitting), *["learner"] * (self.learner is not None)]
        refused += [] if other_files else given(self.reading)
        if refused:
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in refused)
            raise CfgraphError(
                f"{flags} only applies when fitting, and {self.paths[0]} is a saved model. "
                "Drop it, or fit again from the ratings."
            )
        model, saved = load_model(self.paths[0])
        self.levels = saved | given(self.asked)
        return model


def save(model: Model, path: str, levels: dict[str, float]) -> None:
    save_model(model, path, levels)
    ratings = model.ratings
    sizes = f"{counted(len(ratings.users), 'user')} and {counted(len(ratings.items), 'item')}"
    notice(
        f"Saved {path}: {model.fitted.learner.name} on {sizes}. It holds their {ratings.feedback}."
    )
