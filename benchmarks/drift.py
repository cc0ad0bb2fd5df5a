"""Weekly replays of `monitor` and `update`, as they were and with noise."""

import copy
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.common import Tables, frames
from benchmarks.shop import retail
from cfgraph import Recommender
from cfgraph.model.frames.monitoring import EVERYONE

_NOISY_WEEKS = 6


def _weeks(
    rows: pd.DataFrame, times: pd.Series, count: int
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """The rows before the last so many weeks, and those of each week."""
    back = (times.max() - times) // pd.Timedelta(weeks=1)
    return rows[back >= count], [rows[back == week] for week in range(count - 1, -1, -1)]


def _replay(
    model: Recommender, weeks: list[pd.DataFrame]
) -> Iterator[tuple[pd.DataFrame, Recommender]]:
    """Each week's verdicts, with the model that they are about."""
    for week in weeks:
        yield model.monitor(week).set_index("promise"), model
        if week is not weeks[-1]:
            model.update(week)


def _is_alarm(found: pd.DataFrame) -> str:
    return " (exit 1)" * bool((found["verdict"] == "violated").any())


def ratings() -> Tables:
    rows = pd.concat(frames("movietweetings", dated=True))
    first, weeks = _weeks(rows, pd.to_datetime(rows["timestamp"], unit="s"), 14)
    model, random = Recommender(scale=(0, 10)).fit(first), np.random.default_rng(0)

    def with_noise(week: pd.DataFrame) -> pd.DataFrame:
        return week.assign(
            rating=week["rating"].mask(
                random.random(len(week)) < 0.25, random.integers(0, 11, len(week))
            )
        )

    table = [
        [
            "Ratings in their 90% interval",
            *(f"Week {k + 1}" for k in range(_NOISY_WEEKS)),
            "All weeks",
            "Alarms",
        ]
    ]
    noisy = list(map(with_noise, weeks[:_NOISY_WEEKS]))
    for name, own in {
        f"{len(weeks)} weeks as they were": weeks,
        "A quarter turned to noise": noisy,
    }.items():
        shares, alarms = [], []
        for week, (found, served) in zip(own, _replay(copy.copy(model), own), strict=True):
            ends = served.predict(week[["user", "item"]]).assign(rating=week["rating"].to_numpy())
            shares.append(ends.eval("lower <= rating <= upper").mean())
            alarms.append(_is_alarm(found))
        cells = [f"{share:.1%}{alarm}" for share, alarm in zip(shares, alarms, strict=True)]
        overall = np.average(shares, weights=list(map(len, own)))
        table.append([name, *cells[:_NOISY_WEEKS], f"{overall:.1%}", str(sum(map(bool, alarms)))])
    yield "drift", table


def orders() -> Tables:
    rows = retail()[0].query("InvoiceDate < '2011-08-01'")
    first, weeks = _weeks(rows, rows["InvoiceDate"], 4)
    model, random = Recommender().fit(first), np.random.default_rng(0)
    codes = first["StockCode"].unique()
    noisy = [week.assign(StockCode=random.choice(codes, len(week))) for week in weeks]
    table = [
        ["Next orders with a hit, and their floor", *(f"Week {k + 1}" for k in range(len(weeks)))]
    ]
    for name, own in {"July 2011 as it was": weeks, "Items bought at random": noisy}.items():
        table.append([name])
        for found, _ in _replay(copy.copy(model), own):
            floor = found[found["group"] == EVERYONE].loc["floor"]
            table[-1].append(f"{floor['observed']:.1%}, {floor['promised']:.1%}{_is_alarm(found)}")
    yield "floor drift", table


def run() -> Tables:
    yield from ratings()
    yield from orders()
