"""Putting a question to a model: here, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cfgraph.base.errors import CfgraphError, import_extra, listed
from cfgraph.base.notices import notice
from cfgraph.cli.inputs import history_of, items_or_file
from cfgraph.cli.options import Output, Rules, Running, Whom, given
from cfgraph.cli.output import Sink
from cfgraph.cli.source import Sources
from cfgraph.engine import Engine
from cfgraph.io.lists import read_ids
from cfgraph.model import Model
from cfgraph.results.request import Asked, Request, make_request
from cfgraph.training.job import EVERYTHING, FitJob, Purpose
from cfgraph.training.options import make_config

Answer = Callable[[Engine, Request], Iterable[pd.DataFrame]]


@dataclass
class Question:
    sources: Sources
    whom: Whom
    output: Output
    _: KW_ONLY
    purpose: Purpose = EVERYTHING  # of a model that is fitted just for this question
    allow: list[str] | None = None
    deny: list[str] | None = None
    titles: str | None = None
    include_seen: bool = False
    only_seen: bool = False
    rules: Rules = field(default_factory=Rules)
    files: list[str] = field(default_factory=list)  # further inputs of the command

    def _others(self) -> list[str]:
        named = [*(self.allow or []), *(self.deny or []), *(self.whom.history or []), *self.files]
        return named + [path for path in (self.titles, self.whom.users) if path is not None]

    def asked(self, model: Model) -> Asked:
        whom, reading, users = self.whom, self.sources.side_options, self.whom.user
        if whom.users is not None:
            users = [*(users or []), *read_ids(Path(whom.users), "user", reading)]
        deny = items_or_file(self.deny, model, "--deny")
        if isinstance(deny, list) and deny and (model.catalogue.ids.find(deny) < 0).all():
            notice(
                f"--deny {listed(deny, 5)} is neither a file nor a known item, so it is ignored."
            )
        history, allow = (
            history_of(whom.history, model),
            items_or_file(self.allow, model, "--allow"),
        )
        return Asked(
            users,
            history,
            allow,
            deny,
            self.include_seen,
            self.titles,
            reading,
            only_seen=self.only_seen,
            **given(self.rules),
        )

    def open(self) -> tuple[Sink, Engine]:
        sink = Sink.of(self.output, self.sources.files, self._others())
        return sink, Engine(self.sources.model(self.purpose, bool(self._others())))

    def start(self) -> tuple[Sink, Engine, Request]:
        sink, engine = self.open()
        return (
            sink,
            engine,
            make_request(engine, self.asked(engine.model), self.sources.levels),
        )

    def on_cluster(self, answer: Answer, scheduler: str, running: Running) -> None:
        if self.output.output is None or self.output.format is not None or given(self.whom):
            raise CfgraphError(
                "--scheduler serves every user into a folder of Parquet files. Name it with -o, "
                "and drop --format, --user, --users and --history."
            )
        import_extra("distributed", "dask", "--scheduler")
        from cfgraph.integrations.dask.writing import check_folder, write_parts

        check_folder(self.output.output, self.sources.paths)
        with distributed_model(self.sources, scheduler, running) as distributed:
            nobody = self.asked(distributed.model)._replace(users=[])
            request = make_request(Engine(distributed.model), nobody, self.sources.levels)
            write_parts(distributed, answer, request, self.output.output)


@contextmanager
def distributed_model(sources: Sources, scheduler: str, running: Running) -> Iterator[Any]:
    import_extra("distributed", "dask", "--scheduler")
    from cfgraph.integrations.dask.cluster import connect
    from cfgraph.integrations.dask.fitting import DistributedModel
    from cfgraph.integrations.dask.reading import read_distributed

    unsupported = given(sources.fitting).keys() & {"edges", "similarity", "features", "no_refit"}
    if unsupported:
        raise CfgraphError(
            f"--{min(unsupported).replace('_', '-')} needs a single machine. Drop --scheduler."
        )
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
