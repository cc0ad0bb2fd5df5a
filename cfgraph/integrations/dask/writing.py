"""Each worker answers for its own users, into one Parquet file per shard."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cfgraph.answers.frames import write_parquet
from cfgraph.answers.request import Request
from cfgraph.base.errors import CfgraphError, printable
from cfgraph.base.files import write_atomically
from cfgraph.base.notices import progress
from cfgraph.integrations.dask.cluster import Parcel
from cfgraph.integrations.dask.fitting import SpreadModel
from cfgraph.ratings.gathering import Rows
from cfgraph.serving.audience import Audience
from cfgraph.training.model import Model

_PART = "answers-{:05d}.parquet"


def check_folder(folder: str, inputs: Iterable[str]) -> None:
    """An earlier result may be replaced, and nothing else."""
    path = Path(folder).resolve()
    if not path.parent.is_dir():
        raise CfgraphError(f"Cannot write {printable(folder)}: the folder above it does not exist.")
    ours = path.is_dir() and all(part.match("answers-*.parquet") for part in path.iterdir())
    if path.exists() and (
        not ours or any(Path(each).resolve().is_relative_to(path) for each in inputs)
    ):
        raise CfgraphError(
            f"{printable(folder)} exists and is not an earlier result. Name a new folder."
        )


def write_parts(
    spread: SpreadModel,
    answer: Callable[[Model, Request], Iterable[pd.DataFrame]],
    request: Request,
    folder: str,
) -> None:
    """The folder appears, or replaces the old one, only when it is complete."""
    list(
        answer(spread.model, request)
    )  # for nobody: a refusal comes from here, not from each worker
    cluster, target = spread.ratings.cluster, Path(folder).resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    partial.mkdir()
    try:
        parcel = cluster.parcel((spread.model, answer, request))
        shards = zip(spread.ratings.shards, spread.ratings.ranges, strict=True)
        parts = [
            cluster.submit(_write, parcel, rows, *users, str(partial / _PART.format(at)))
            for at, (rows, users) in enumerate(shards)
        ]
        for part in progress(parts, "Writing", len(parts)):
            cluster.gather(part)
        for leftover in partial.glob(".*"):  # from a worker that was lost
            leftover.unlink()
        _swap(partial, target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _swap(new: Path, target: Path) -> None:
    old = new.with_suffix(".old")
    if target.exists():
        os.replace(target, old)
    os.replace(new, target)
    shutil.rmtree(old, ignore_errors=True)


def _write(parcel: Parcel, rows: Rows, first: int, last: int, path: str) -> None:
    model, answer, request = parcel.open()
    _ = model.certifier  # made once on this worker, so that its shards share the folds
    model = copy(model).restore(ratings=model.ratings.with_rows(rows))
    users = np.arange(first, last)
    if isinstance(request.stock.allow, dict):
        users = users[[key in request.stock.allow for key in model.ratings.users.texts[users]]]
    with write_atomically(path) as file:
        write_parquet(
            answer(model, replace(request, audience=Audience.of(model.ratings, users))), file
        )
