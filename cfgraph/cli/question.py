"""Putting a question to a model: here, or on a cluster."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cfgraph.base.errors import CfgraphError, import_extra, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.cli.inputs import history_of, items_or_file
from cfgraph.cli.options import Output, Running, Whom, given
from cfgraph.cli.output import Sink
from cfgraph.cli.source import ModelSource
from cfgraph.data.formats.database import is_database
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.reading.lists import read_ids
from cfgraph.model.engine import Engine
from cfgraph.model.fit.job import EVERYTHING, FitJob, Purpose
from cfgraph.model.fit.options import make_config
from cfgraph.model.frames.query import resolve
from cfgraph.model.model import Model

Answer = Callable[[Engine, Query], Iterable[pd.DataFrame]]


@dataclass
class Question:
    sources: ModelSource
    whom: Whom
    output: Output
    flags: dict[str, Any]  # the options of the request, as they were typed
    purpose: Purpose = EVERYTHING  # of a model that is fitted just for this question
    files: list[str] = field(default_factory=list)  # further inputs of the command

    def others(self) -> list[str]:
        named = list(self.files)
        for name in ("candidates", "exclude", "history"):
            named += self.flags.get(name, [])
        single = self.flags.get("titles"), self.whom.users
        return named + [path for path in single if path is not None]

    def request(self, model: Model) -> Request:
        reading = self.sources.side_options
        users = self.whom.user
        if self.whom.users is not None:
            users = [*(users or []), *read_ids(Path(self.whom.users), "user", reading)]
        options: dict[str, Any] = self.flags | {
            "history": history_of(self.flags.get("history"), model),
            "candidates": items_or_file(self.flags.get("candidates"), model, "--allow"),
            "exclude": items_or_file(self.flags.get("exclude"), model, "--deny"),
        }
        deny = options["exclude"]
        if isinstance(deny, list) and deny and (model.catalogue.ids.find(deny) < 0).all():
            notice(
                f"--deny {listed(deny, 5)} is neither a file nor a known item, so it is ignored."
            )
        return Request(users=users, reading=reading, levels=self.sources.levels, **options)

    def open(self) -> tuple[Sink, Engine]:
        Request(**self.flags)  # a wrong value is refused before a long fit
        self._require_unread_table()
        sink = Sink.of(self.output, self.sources.files, self.others())
        return sink, Engine(self.sources.model(self.purpose, bool(self.others())))

    def _require_unread_table(self) -> None:
        table = self.output.table
        queries = f"{self.sources.reading.query} {self.sources.reading.items_query}"
        if table and re.search(rf"(?<!\w){re.escape(table)}(?!\w)", queries, re.I):
            raise CfgraphError(
                f"The query names {quoted(table)}, which --table would replace. Choose another."
            )

    def start(self) -> tuple[Sink, Engine, Query]:
        sink, engine = self.open()
        return sink, engine, resolve(engine, self.request(engine.model))

    def on_cluster(self, answer: Answer, scheduler: str, running: Running) -> None:
        is_for_some = given(self.whom) or "history" in self.flags
        if self.output.output is None or self.output.format is not None or is_for_some:
            raise CfgraphError(
                "--scheduler serves every user into a folder of Parquet files. Name it with -o, "
                "and drop --format, --user, --users and --history."
            )
        import_extra("distributed", "dask", "--scheduler")
        from cfgraph.integrations.dask.writing import check_folder, write_parts

        check_folder(self.output.output, self.sources.paths)
        with distributed_model(self.sources, scheduler, running) as distributed:
            nobody = replace(self.request(distributed.model), users=[])
            query = resolve(Engine(distributed.model), nobody)
            write_parts(distributed, answer, query, self.output.output)


@contextmanager
def distributed_model(sources: ModelSource, scheduler: str, running: Running) -> Iterator[Any]:
    import_extra("distributed", "dask", "--scheduler")
    from cfgraph.integrations.dask.cluster import connect
    from cfgraph.integrations.dask.fitting import DistributedModel
    from cfgraph.integrations.dask.reading import read_distributed

    fitting = given(sources.fitting)
    for name in ("edges", "features", "refit", "similarity"):
        if name in fitting:
            flag = option(name, False if name == "refit" else None)
            raise CfgraphError(f"{flag} needs a single machine. Drop --scheduler.")
    if any(map(is_database, sources.paths)):
        raise CfgraphError("A cluster reads files, and no database. Drop --scheduler.")
    with connect(scheduler, running.plugin or []) as cluster:
        if sources.is_saved:
            yield DistributedModel.of(cluster, sources.model())
            return
        inputs = sources.inputs
        ratings = read_distributed(cluster, sources.paths, inputs.reading)
        ratings = replace(ratings, outline=inputs.titled(ratings.outline))
        config = make_config(sources.fit_options, ratings.outline.feedback)
        job = FitJob(config, inputs.further(inputs.calibrate_on, ratings.outline))
        yield DistributedModel.fit(ratings, job)
