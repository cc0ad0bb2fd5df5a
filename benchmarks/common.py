"""Data, timing, memory and the manual's tables."""

import importlib
import io
import logging
import multiprocessing
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/benchmarks.md"
DATA = Path(os.environ.get("CFGRAPH_DATA", ROOT.parent / "shared/data"))
Tables = Iterator[tuple[str, Sequence[Sequence[Any]]]]


def frames(name: str, dated: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and test rows. No peer here uses dates, so they are dropped unless wanted."""
    if name == "movietweetings":
        rows = pd.read_csv(DATA / name / "ratings.dat.gz", sep=":", header=None).iloc[:, ::2]
        is_test = np.random.default_rng(0).random(len(rows)) < 0.2
        both = [rows[~is_test].reset_index(drop=True), rows[is_test].reset_index(drop=True)]
    elif name == "coat":
        chosen, shown = (pd.read_csv(DATA / name / f"{n}.csv") for n in ("self_selected", "random"))
        known, asked = (pd.MultiIndex.from_frame(each.iloc[:, :2]) for each in (chosen, shown))
        both = [chosen, shown[~asked.isin(known)].reset_index(drop=True)]
    else:
        both = [pd.read_csv(DATA / name / f"{part}.csv.gz") for part in ("train", "test")]
    names = ["user", "item", "rating", "timestamp"][: min(both[0].shape[1], 3 + dated)]
    train, test = (each.iloc[:, : len(names)].set_axis(names, axis=1) for each in both)
    return train, test


def files(name: str) -> list[Any]:
    return [DATA / name / "train.csv.gz", "--test", DATA / name / "test.csv.gz"]


def run_command(*arguments: Any) -> str:
    """What it prints. A violated promise is a result, and no failure."""
    from cfgraph.cli import app

    with redirect_stdout(output := io.StringIO()):
        code = app([*map(str, arguments), "--quiet"], standalone_mode=False)
    if code == 2:
        raise RuntimeError(f"cfgraph refused {arguments}")
    return output.getvalue()


def command(*arguments: Any) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(run_command(*arguments, "--format", "csv")))


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(*contestants: Callable[[], Any], rounds: int = 3, each: int = 1) -> list[float]:
    """They take turns, after one round of warming up, so that they share the machine's moods."""
    times = [
        [np.median([seconds(work) for _ in range(each)]) for work in contestants]
        for _ in range(rounds + 1)
    ]
    return np.median(times[1:], axis=0).tolist()


def in_own_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the process's peak memory in GiB, imports and data included. Linux only."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, arguments).result()


def _with_peak(work: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, float]:
    logging.disable()
    warnings.simplefilter("ignore")
    result = work(*arguments)
    # Not getrusage, whose peak starts at that of the parent process.
    peak = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return result, int(peak[0]) / 2**20


def publish(name: str, rows: Sequence[Sequence[Any]]) -> None:
    """Print a table, and put it between its markers in the manual."""
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    table = "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])
    print(f"\n{name}\n{table}", flush=True)
    marked = re.compile(rf"(<!-- table: {name} -->\n).*?(<!-- end -->)", re.S)
    text, found = marked.subn(lambda at: f"{at[1]}{table}\n{at[2]}", PAGE.read_text("utf-8"))
    if not found:
        raise LookupError(f"{PAGE} has no table {name!r}")
    PAGE.write_text(text, "utf-8")


def publish_section(section: str) -> None:
    """Each table as soon as it is measured, so that a later failure does not lose it."""
    for name, rows in importlib.import_module(f"benchmarks.{section}").run():
        publish(name, rows)
