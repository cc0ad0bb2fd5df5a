"""`recommend --control`: the record goes to its file, and only the others' lists to the output."""

from pathlib import Path

import pandas as pd

from cfgraph.base.errors import CfgraphError, printable
from cfgraph.base.notices import muted
from cfgraph.cli.output import Sink
from cfgraph.cli.views import Frames
from cfgraph.data.query.query import Query
from cfgraph.model.engine import Engine
from cfgraph.model.frames.columns import collect
from cfgraph.model.frames.control import Draw
from cfgraph.shop.lift.record import read_record
from cfgraph.shop.lift.wording import CONTROL, SEND

_FORMATS = (".csv", ".tsv", ".json", ".parquet")


class Mailing:
    def __init__(
        self,
        inputs: list[str],
        control: float | None = None,
        record: str | None = None,
        sent: str | None = None,
        output: str | None = None,
    ) -> None:
        draw = Draw.from_options(control, sent)
        if draw is None or record is None:
            raise CfgraphError(
                "--control and --record go together, as in --control 0.2 --record record.csv: "
                "`cfgraph lift` needs the record of who was held back."
            )
        if not record.lower().removesuffix(".gz").endswith(_FORMATS):
            raise CfgraphError(f"--record takes a file that ends in {', '.join(_FORMATS)}.")
        if output is not None and Path(output).resolve() == Path(record).resolve():
            raise CfgraphError("--record and -o name the same file. Give each its own.")
        self.draw = draw
        self.path = record
        self.sink = Sink.of(inputs, record)

    def hold_back(self, engine: Engine, query: Query, parts: Frames) -> pd.DataFrame:
        """The record is written first, so that there is no mailing without one."""
        lists = collect(parts)
        record = self.draw.record(engine, query, lists)
        self._require_no_other_draw(record)
        self.sink.rows([record.drop(columns="sentence", errors="ignore")])
        return lists[record["group"] == SEND].reset_index(drop=True)

    def _require_no_other_draw(self, record: pd.DataFrame) -> None:
        """Nothing could restore the record of a mailing that has gone out."""
        if not Path(self.path).is_file() or not Path(self.path).stat().st_size:
            return
        try:
            with muted():
                old = read_record(self.path, None, None, None)
            held = old.users.find(record.loc[record["group"] == CONTROL, "user"].unique())
            is_same = sorted(held) == old.is_control.nonzero()[0].tolist()
        except CfgraphError:
            is_same = False
        if not is_same:
            raise CfgraphError(
                f"{printable(self.path)} exists, and is not the record of this draw. Choose "
                "another name, or delete it if it was never mailed."
            )
