"""How each command's time and memory grow with ten times the users, or ten times the items.

Every command runs once for each size, in a process of its own. The manual gets the worst growth,
and standard output the figures of them all.
"""

import shlex
import tempfile
from collections.abc import Callable
from contextlib import chdir

import numpy as np
import pandas as pd

from benchmarks import shops
from benchmarks.common import Tables, in_own_process, run_command, seconds
from benchmarks.synthetic import long_tailed

_NEW_SHARE = 0.01  # of the rows, which the model gets later
_COMMON = (
    "fit rows.csv -o model.cfg",
    "inspect rows.csv",
    "certify model.cfg --user {user}",
    "explain model.cfg --user {user} --item {item}",
    "similar model.cfg -o out.csv",
    "audience model.cfg --item {item}",
    "monitor model.cfg new.csv",
    "update model.cfg new.csv -o out.cfg",
    "export model.cfg -o out.cfg",
    "evaluate rows.csv --learner auto",
    "audit rows.csv",
    "report rows.csv",
)
_OF_RATINGS = (
    "recommend model.cfg --with-bound -o out.csv",
    "complete model.cfg --user {user} -o out.csv",
    "predict model.cfg new.csv -o out.csv",
    "ask model.cfg -n 1 -o out.csv",
)
_OF_ORDERS = (
    "recommend model.cfg --with-bound --control 0.5 --record record.csv -o out.csv",
    "lift record.csv rows.csv new.csv",
)


def _make_ratings(users: int, items: int) -> pd.DataFrame:
    """Both arguments are multiples of the smallest size. The rows grow with the users alone."""
    entries = long_tailed(25_000 * users, 500 * users, 500 * items).tocoo()
    rows = pd.DataFrame({"user": entries.row, "item": entries.col, "rating": entries.data})
    # The tail is too long for every item to be drawn, so each that was not gets one rating.
    unrated = np.setdiff1d(np.arange(entries.shape[1]), entries.col)
    tail = rows.sample(len(unrated), random_state=0).assign(item=unrated)
    return pd.concat([rows, tail], ignore_index=True).sample(frac=1, random_state=0)


def _make_orders(users: int, items: int) -> pd.DataFrame:
    return shops.shop(1500 * users, 200 * items)


def _time_command(line: str) -> float:
    return seconds(lambda: run_command(*shlex.split(line)))


def _measure(rows: pd.DataFrame, commands: tuple[str, ...]) -> pd.DataFrame:
    """The seconds and the peak GiB of each command."""
    is_new = np.arange(len(rows)) >= (1 - _NEW_SHARE) * len(rows)
    # Ids of middling activity, so that one user's work is alike at every size.
    counts = {name: rows[~is_new][name].value_counts() for name in ("user", "item")}
    ids = {name: own.index[len(own) // 2] for name, own in counts.items()}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rows[~is_new].to_csv("rows.csv", index=False)
        rows[is_new].to_csv("new.csv", index=False)
        found = [in_own_process(_time_command, line.format(**ids)) for line in commands]
    return pd.DataFrame(found, [line.split()[0] for line in commands], ["seconds", "GiB"])


def _grow(
    kind: str, make: Callable[[int, int], pd.DataFrame], commands: tuple[str, ...]
) -> list[list[str]]:
    base = _measure(make(1, 1), commands)
    grown = {"users": _measure(make(10, 1), commands), "items": _measure(make(1, 10), commands)}
    print(f"\n{kind}\n{pd.concat({'base': base, **grown}, axis=1).round(2)}", flush=True)
    table = []
    for name, found in grown.items():
        ratios = found / base
        worst = (f"{own.max():.1f}, `{own.idxmax()}`" for _, own in ratios.items())
        table.append([f"{kind}, {name}", *worst])
    return table


def run() -> Tables:
    table = [["Ten times as many", "Time", "Peak memory"]]
    table += _grow("Ratings", _make_ratings, _COMMON + _OF_RATINGS)
    table += _grow("Orders", _make_orders, _COMMON + _OF_ORDERS)
    yield "growth", table
