"""Each worker answers for its own users, into one Parquet file per shard."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from cfgraph.base.errors import CfgraphError, printable
from cfgraph.base.files import write_atomically
from cfgraph.base.notices import progress
from cfgraph.data.query.query import Query
from cfgraph.data.rows import Rows
from cfgraph.integrations.dask.cluster import Parcel
from cfgraph.integrations.dask.fitting import DistributedModel
from cfgraph.model.engine import Engine
from cfgraph.model.frames.columns import write_parquet
from cfgraph.model.frames.query import about_rows

_PART = "answers-{:05d}.parquet"


def check_folder(folder: str, inputs: Iterable[str]) -> None:
    """An earlier result may be replaced, and nothing else."""
    path = Path(folder).resolve()
    if not path.parent.is_dir():
        raise CfgraphError(f"Cannot write {printable(folder)}: the folder above it does not exist.")
    if any(Path(each).is_dir() and path.is_relative_to(Path(each).resolve()) for each in inputs):
        raise CfgraphError(f"{printable(folder)} is inside an input folder. Name one elsewhere.")
    ours = path.is_dir() and all(part.match("answers-*.parquet") for part in path.iterdir())
    if path.exists() and (
        not ours or any(Path(each).resolve().is_relative_to(path) for each in inputs)
    ):
        raise CfgraphError(
            f"{printable(folder)} exists and is not an earlier result. Name a new folder."
        )


def write_parts(
    distributed: DistributedModel,
    answer: Callable[[Engine, Query], Iterable[pd.DataFrame]],
    query: Query,
    folder: str,
) -> None:
    """The folder appears, or replaces the old one, only when it is complete."""
    # For nobody first, so that a refusal comes from here and not from each worker.
    list(answer(Engine(distributed.model), query))
    cluster = distributed.ratings.cluster
    target = Path(folder).resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    partial.mkdir()
    try:
        parcel = cluster.parcel((distributed.model, answer, query))
        shards = zip(distributed.ratings.rows, distributed.ratings.ranges, strict=True)
        parts = [
            cluster.submit(_write, parcel, rows, *users, str(partial / _PART.format(at)))
            for at, (rows, users) in enumerate(shards)
        ]
        for part in progress(parts, "Writing", len(parts)):
            cluster.gather(part)
        for leftover in partial.glob(".*"):  # from a worker that was lost
            leftover.unlink()
        old = partial.with_suffix(".old")
        if target.exists():
            os.replace(target, old)
        os.replace(partial, target)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write(parcel: Parcel, rows: Rows, first: int, last: int, path: str) -> None:
    model, answer, query = parcel.open()
    model = model.with_users(model.ratings.with_rows(rows))
    users = np.arange(first, last)
    allow = query.filter.allow
    if isinstance(allow, dict):
        users = users[[key in allow for key in model.users.ids.texts[users]]]
    with write_atomically(path) as file:
        write_parquet(answer(Engine(model), about_rows(query, model, users)), file)
