"""`Invocation`: what a command's flags name. SOURCE is a saved model to open, or rows to fit."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cfgraph.base.errors import CfgraphError, counted, import_extra, listed, printable, quoted
from cfgraph.base.notices import notice
from cfgraph.base.options import options_of, pick
from cfgraph.base.spelling import option
from cfgraph.cli.inputs import history_of, items_or_file, parse_flags
from cfgraph.cli.options import FIT_FILES, FIT_OPTIONS
from cfgraph.cli.output import Sink, check_target
from cfgraph.data.formats.database import is_database
from cfgraph.data.formats.options import (
    FILE_OPTIONS,
    MEANING_OPTIONS,
    ReadOptions,
    SideOptions,
    read_options,
)
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Levels, Request
from cfgraph.data.reading.lists import read_ids
from cfgraph.learners.registry import registry
from cfgraph.model.engine import Engine
from cfgraph.model.fit.declared import FitOptions
from cfgraph.model.frames.query import resolve
from cfgraph.model.model import Model
from cfgraph.model.storage.files import is_model, load_model, save_model
from cfgraph.plugin import Learner

if TYPE_CHECKING:  # a question to a saved model does not wait for the code that fits
    from cfgraph.model.fit.fit import FitInputs

# The files that the flags for reading are about when SOURCE is a saved model.
_SIDE_FILES = ("pairs", "answers", "users", "history", "candidates", "exclude", "titles", "test")
_ROW_FILES = ("source", "ratings", "mailed", "change_items", "ignore_items", "store")
_FOR_THE_SHELL = ("source", "format", "output", "table", "plugin", "threads")


class Invocation:
    def __init__(self, values: dict[str, Any]) -> None:
        self.given = parse_flags(values)
        self.levels = Levels(**self.pick(*options_of(Levels)))
        self._takes_learner = "learner" in values
        self.inputs: list[str] = [*self.given.get("compare", {}).values()]
        for paths in pick(values, [*_ROW_FILES, *_SIDE_FILES, *FIT_FILES]).values():
            self.inputs += [paths] if isinstance(paths, str) else paths or []

    def pick(self, *names: str) -> dict[str, Any]:
        return pick(self.given, names)

    @cached_property
    def is_saved(self) -> bool:
        return len(self.given["source"]) == 1 and is_model(self.given["source"][0])

    @property
    def reading(self) -> ReadOptions:
        return read_options(self.pick(*FILE_OPTIONS, *MEANING_OPTIONS))

    @property
    def side_reading(self) -> ReadOptions:
        """For the files beside SOURCE."""
        return (SideOptions if self.is_saved else ReadOptions)(**self.pick(*FILE_OPTIONS))

    @property
    def keywords(self) -> dict[str, Any]:
        """For the library's function that has the command's name, and opens SOURCE itself."""
        if self.is_saved:
            self._refuse_fitting("ignore_items")
        given = self.given | self.parse_rules(None)
        return {name: value for name, value in given.items() if name not in _FOR_THE_SHELL}

    def open_sink(self, *more_inputs: str) -> Sink:
        table = self.given.get("table")
        queries = " ".join(self.pick("query", "items_query").values())
        if table and re.search(rf"(?<!\w){re.escape(table)}(?!\w)", queries, re.I):
            raise CfgraphError(
                f"The query names {quoted(table)}, which --table would replace. Choose another."
            )
        return Sink.of([*self.inputs, *more_inputs], **self.pick("output", "format", "table"))

    def check_target(self, path: str, *more_inputs: str) -> None:
        check_target(path, [*self.inputs, *more_inputs])

    def save(self, model: Model, path: str) -> None:
        save_model(model, path, self.levels)
        sizes = f"{counted(len(model.users), 'user')} and {counted(len(model.catalogue), 'item')}"
        kind = model.feedback.kind
        notice(f"Saved {path}: {model.learner.name} on {sizes}. It holds their {kind}.")

    def load(self, path: str) -> Model:
        """The model's own levels hold where no flag gives another."""
        model, saved = load_model(path)
        self.levels = replace(saved, **self.pick(*options_of(Levels)))
        return model

    def find_model(self, **purpose: bool) -> Model:
        """`purpose` says what a model that is fitted just for this command can do without."""
        if self.is_saved:
            unused = ["ignore_items"] if self.pick(*_SIDE_FILES) else FILE_OPTIONS
            self._refuse_fitting("learner", *unused)
            return self.load(self.given["source"][0])
        from cfgraph.model.fit.fit import train
        from cfgraph.model.fit.job import Purpose

        return train(self.fit_inputs, self._choose_fit(), Purpose(**purpose))

    @property
    def fit_inputs(self) -> "FitInputs":
        from cfgraph.model.fit.fit import FitInputs

        return FitInputs(self.given["source"], self.reading, **self.pick(*FIT_FILES))

    def _choose_fit(self) -> FitOptions:
        if self._takes_learner and "plugin" in self.given and "learner" not in self.given:
            files = list(map(printable, self.given["plugin"]))
            names = [name for name, (_, origin) in registry.all(Learner).items() if origin in files]
            if names:
                notice(
                    f"--plugin only loads {listed(names)}, and this fit uses the default learner. "
                    f"To use the plugin's, add {option('learner', names[0])}."
                )
        return FitOptions(**self.pick(*options_of(FitOptions)))

    def _refuse_fitting(self, *others: str) -> None:
        refused = self.pick(*MEANING_OPTIONS, *FIT_FILES, *FIT_OPTIONS, *others)
        if refused:
            flags = ", ".join(
                option(name, False if value is False else None) for name, value in refused.items()
            )
            raise CfgraphError(
                f"{flags} only applies when fitting, and {self.given['source'][0]} is a saved "
                "model. Drop it, or fit again from the ratings."
            )

    def parse_rules(self, model: Model | None) -> dict[str, Any]:
        """The options of a request, with each file told from a few items."""
        options = self.pick(*options_of(Request))
        for name in pick(options, ["candidates", "exclude"]):
            options[name] = items_or_file(options[name], model, option(name))
        return options

    def make_request(self, model: Model) -> Request:
        reading = self.side_reading
        users = self.given.get("user")
        if "users" in self.given:
            users = [*(users or []), *read_ids(Path(self.given["users"]), "user", reading)]
        options = self.parse_rules(model)
        if "history" in options:
            options["history"] = history_of(options["history"], model)
        deny = options.get("exclude")
        if isinstance(deny, list) and deny and (model.catalogue.ids.find(deny) < 0).all():
            notice(
                f"--deny {listed(deny, 5)} is neither a file nor a known item, so it is ignored."
            )
        return Request(users=users, reading=reading, levels=self.levels, **options)

    def open(self, **purpose: bool) -> tuple[Sink, Engine]:
        Request(**self.pick(*options_of(Request)))  # a wrong value is refused before a long fit
        return self.open_sink(), Engine(self.find_model(**purpose))

    def start(self, **purpose: bool) -> tuple[Sink, Engine, Query]:
        sink, engine = self.open(**purpose)
        return sink, engine, resolve(engine, self.make_request(engine.model))

    def answer_on_cluster(self, answer: Callable[[Engine, Query], Iterable[pd.DataFrame]]) -> None:
        if "output" not in self.given or self.pick("format", "user", "users", "history"):
            raise CfgraphError(
                "--scheduler serves every user into a folder of Parquet files. Name it with -o, "
                "and drop --format, --user, --users and --history."
            )
        import_extra("distributed", "dask", "--scheduler")
        from cfgraph.integrations.dask.writing import check_folder, write_parts

        check_folder(self.given["output"], self.given["source"])
        with self.distribute() as distributed:
            nobody = replace(self.make_request(distributed.model), users=[])
            query = resolve(Engine(distributed.model), nobody)
            write_parts(distributed, answer, query, self.given["output"])

    @contextmanager
    def distribute(self) -> Iterator[Any]:
        """The model on the cluster that --scheduler names."""
        import_extra("distributed", "dask", "--scheduler")
        from cfgraph.integrations.dask.cluster import connect
        from cfgraph.integrations.dask.fitting import DistributedModel
        from cfgraph.integrations.dask.reading import read_distributed
        from cfgraph.model.fit.job import FitJob
        from cfgraph.model.fit.options import make_config

        for name in self.pick("edges", "features", "refit", "similarity"):
            flag = option(name, False if name == "refit" else None)
            raise CfgraphError(f"{flag} needs a single machine. Drop --scheduler.")
        if any(map(is_database, self.given["source"])):
            raise CfgraphError("A cluster reads files, and no database. Drop --scheduler.")
        with connect(self.given["scheduler"], self.given.get("plugin", [])) as cluster:
            if self.is_saved:
                yield DistributedModel.of(cluster, self.find_model())
                return
            inputs = self.fit_inputs
            ratings = read_distributed(cluster, self.given["source"], inputs.reading)
            ratings = replace(ratings, outline=inputs.titled(ratings.outline))
            config = make_config(self._choose_fit(), ratings.outline.feedback)
            job = FitJob(config, inputs.further(inputs.calibrate_on, ratings.outline))
            yield DistributedModel.fit(ratings, job)
