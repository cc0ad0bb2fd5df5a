"""Running a question to a model: here, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import pandas as pd

from cfgraph.answers.request import Request
from cfgraph.base.errors import CfgraphError, import_extra
from cfgraph.cli.inputs import request_of
from cfgraph.cli.options import Output, Running, Whom, given
from cfgraph.cli.output import Sink, View
from cfgraph.cli.source import Sources
from cfgraph.cli.tables import plain_tables
from cfgraph.training.model import Model

Answer = Callable[[Model, Request], Iterable[pd.DataFrame]]


@dataclass
class Job:
    sources: Sources
    whom: Whom | None
    output: Output
    _: KW_ONLY
    allow: list[str] | None = None
    deny: list[str] | None = None
    titles: str | None = None
    include_seen: bool = False
    files: list[str] = field(default_factory=list)  # further inputs of the command

    def _others(self) -> list[str]:
        whom = self.whom or Whom()
        named = [*(self.allow or []), *(self.deny or []), *(whom.history or []), *self.files]
        return named + [path for path in (self.titles, whom.users) if path is not None]

    def _request(self, model: Model, whom: Whom | None) -> Request:
        sources, more = self.sources, {"titles": self.titles, "include_seen": self.include_seen}
        return request_of(
            model, sources.options, sources.levels, whom, self.allow, self.deny, **more
        )

    def start(self, **needs: bool) -> tuple[Sink, Model, Request]:
        sink = Sink.of(self.output, self.sources.files, self._others())
        model = self.sources.model(other_files=bool(self._others()), **needs)
        return sink, model, self._request(model, self.whom)

    def run(
        self, answer: Answer, scheduler: str | None, running: Running, view: View = plain_tables
    ) -> None:
        if scheduler is not None:
            return self.on_cluster(answer, scheduler, running)
        sink, model, request = self.start()
        return sink.rows(answer(model, request), view)

    def on_cluster(self, answer: Answer, scheduler: str, running: Running) -> None:
        if (
            self.output.output is None
            or self.output.format is not None
            or given(self.whom or Whom())
        ):
            raise CfgraphError(
                "--scheduler serves every user into a folder of Parquet files. Name it with -o, "
                "and drop --format, --user, --users and --history."
            )
        import_extra("distributed", "dask", "--scheduler")
        from cfgraph.integrations.dask.writing import check_folder, write_parts

        check_folder(self.output.output, self.sources.paths)
        with spread_model(self.sources, scheduler, running) as spread:
            write_parts(spread, answer, self._request(spread.model, None), self.output.output)


@contextmanager
def spread_model(sources: Sources, scheduler: str, running: Running) -> Iterator[Any]:
    import_extra("distributed", "dask", "--scheduler")
    from cfgraph.integrations.dask.cluster import connect
    from cfgraph.integrations.dask.fitting import SpreadModel
    from cfgraph.integrations.dask.reading import read_spread

    unsupported = given(sources.fitting).keys() & {"edges", "similarity", "features", "no_refit"}
    if unsupported:
        raise CfgraphError(
            f"--{min(unsupported).replace('_', '-')} needs a single machine. Drop --scheduler."
        )
    with connect(scheduler, running.plugin or []) as cluster:
        if sources.is_saved:
            yield SpreadModel.of(cluster, sources.model())
            return
        spread = read_spread(cluster, sources.paths, sources.ratings_options)
        further = sources.further(sources.fitting.calibrate_on, spread.outline)
        yield SpreadModel.fit(spread, sources.plan(spread.outline.feedback), further)
