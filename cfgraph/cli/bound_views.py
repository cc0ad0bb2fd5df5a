"""How `certify` reads in a terminal."""

from collections.abc import Callable, Iterator

import pandas as pd

from cfgraph.base.errors import printable
from cfgraph.bounds.formulas.losses import METRICS
from cfgraph.bounds.wording import rounded_outward
from cfgraph.cli.tables import aligned, paragraph, plain_tables
from cfgraph.cli.views import Frames

# Their sentence is about that metric where they have it, and any other's is about its first.
_BY_MAE = ("stability", "selection-stability", "rademacher", "asked")


def bounds(frames: Frames) -> Iterator[str]:
    """A block for each user, and then one for the averages, which every user repeats.

    The premises are long and repeat, so they become numbered notes.
    """
    notes: dict[str, int] = {}
    population = None
    gap = ""
    for frame in frames:
        is_shared = (frame["scope"] == "population") & frame["metric"].isin(METRICS)
        if population is None and is_shared.any():
            population = frame[is_shared].drop_duplicates(["bound", "metric"])
        for _, rows in frame[~is_shared].groupby("user", sort=False):
            yield gap + printable(_heading(rows.iloc[0]))
            yield from _block(rows, notes)
            gap = "\n"
    if population is not None:
        first = population.iloc[0]
        yield gap + printable(
            f"Averages over users, learner {first['learner']}, delta {first['delta']:g}"
        )
        yield from _block(population, notes)
    if notes:
        yield ""
    for text, number in notes.items():
        yield paragraph(f"[{number}] {text[0].upper()}{text[1:]}.", "    ")


def _heading(row: pd.Series) -> str:
    sizes = f"{row['m']:,} items in the history and {row['u']:,} others"
    if row["bound"] == "asked":
        sizes = f"{row['m']:,} answers from a pool of {row['u']:,} items"
    return f"User {row['user']}, learner {row['learner']}: {sizes}, delta {row['delta']:g}"


def _block(rows: pd.DataFrame, notes: dict[str, int]) -> Iterator[str]:
    """Guarantees come before rough guides, and the vacuous rows share one line."""
    ranked = rows.assign(
        is_guide=rows["status"] == "heuristic", is_theorem=rows["bound"] != "calibrated"
    )
    ranked = ranked.sort_values(["is_guide", "is_theorem"], kind="stable")
    shown = ranked[~ranked["vacuous"]]
    if len(shown):
        numbers = [f"[{notes.setdefault(text, len(notes) + 1)}]" for text in shown["assumes"]]
        yield from aligned(_bounds_table(shown).assign(assumes=numbers))
        yield from map(paragraph, _sentences(ranked))
    vacuous = rows[rows["vacuous"]]
    if len(vacuous):
        kinds = vacuous.groupby("bound", sort=False)["metric"].unique()
        names = ", ".join(f"{name} ({', '.join(metrics)})" for name, metrics in kinds.items())
        yield paragraph(f"Vacuous, which means no better than the scale alone allows: {names}.")


def _sentences(rows: pd.DataFrame) -> Iterator[str]:
    """One for each bound. Rough guides mostly share their reason, so the first stands for all.

    The metric is fixed in advance. Taking whichever is not vacuous would give a bound several
    chances to be false.
    """
    for _, own in rows.groupby(["is_guide", "bound", "scope"], sort=False):
        by_mae = own[own["bound"].isin(_BY_MAE) & (own["metric"] == "mae")]
        row = (by_mae if len(by_mae) else own).iloc[0]
        if row["vacuous"]:
            continue
        yield row["sentence"]
        if row["is_guide"]:
            return


def _bounds_table(rows: pd.DataFrame) -> pd.DataFrame:
    values = [
        ("at least " if side == "lower" else "at most ")
        + f"{rounded_outward(value, side == 'lower', 3):,.3f}"
        for value, side in zip(rows["value"], rows["side"], strict=True)
    ]
    table = rows[["bound", "scope", "metric"]].assign(value=values)
    if rows["horizon"].notna().any():
        table["horizon"] = ["" if pd.isna(count) else f"{count:,.0f}" for count in rows["horizon"]]
    return table.assign(status=rows["status"])


def completion(frames: Frames, closing: Callable[[], list[str]]) -> Iterator[str]:
    """The rows come first, because the bound in the closing words takes a refit."""
    yield from plain_tables(frames)
    for text in closing():
        yield "\n" + paragraph(text)


def questions(frames: Frames) -> Iterator[str]:
    """Without the columns that are only for `certify`."""
    for frame in frames:
        yield from aligned(frame.drop(columns=["terms", "seal"]))
    yield paragraph(
        "To certify the answers, save these questions with -o questions.csv, and add a column "
        "`rating`. Asking again gives the same questions."
    )
