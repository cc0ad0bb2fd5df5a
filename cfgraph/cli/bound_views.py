"""How `certify` reads in a terminal."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cfgraph.base.errors import printable
from cfgraph.cli.tables import aligned, paragraph
from cfgraph.cli.views import Frames
from cfgraph.uncertainty.wording import NO_RANDOM_DRAW, rounded_outward


def bounds(frames: Frames) -> Iterator[str]:
    """A block for each user, with the rows that one can use first, and the first as a sentence.

    The premises are long and repeat, so they become numbered notes.
    """
    notes: dict[str, int] = {}
    for frame in frames:
        for _, rows in frame.groupby("user", sort=False):
            usefulness = (
                4 * rows["vacuous"]
                + 2 * (rows["status"] == "heuristic")
                + (rows["bound"] != "calibrated")
            )
            rows = rows.loc[usefulness.sort_values(kind="stable").index]
            first = rows.iloc[0]
            yield "\n" * bool(notes) + printable(
                f"User {first['user']}, learner {first['learner']}: {first['m']:,} items in the "
                f"history and {first['u']:,} others, delta {first['delta']:g}"
            )
            numbers = [f"[{notes.setdefault(text, len(notes) + 1)}]" for text in rows["assumes"]]
            yield from aligned(_bounds_table(rows).assign(assumes=numbers))
            yield paragraph(first["sentence"])
    for text, number in notes.items():
        yield "\n" * (number == 1) + paragraph(f"[{number}] {text[0].upper()}{text[1:]}.", "    ")


def _bounds_table(rows: pd.DataFrame) -> pd.DataFrame:
    values = [
        ("at least " if side == "lower" else "at most ")
        + f"{rounded_outward(value, side == 'lower', 3):,.3f}"
        for value, side in zip(rows["value"], rows["side"], strict=True)
    ]
    doubted = rows["assumes"].str.contains(NO_RANDOM_DRAW, regex=False) & (
        rows["status"] != "heuristic"
    )
    return rows[["bound", "scope", "metric"]].assign(
        value=values,
        horizon=["" if count != count else f"{count:,.0f}" for count in rows["horizon"]],
        status=rows["status"] + np.where(doubted, ", but no random draw", ""),
        vacuous=np.where(rows["vacuous"], "says no more than the scale", ""),
    )
