"""How each command's result reads as a table. Users' text is printed, and never interpreted."""

import math
import shutil
import textwrap
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd
from rich.cells import cell_len, set_cell_size

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import counted, printable
from cfgraph.bounds.formulas.losses import METRICS
from cfgraph.bounds.wording import rounded_outward
from cfgraph.model.frames.columns import ESTIMATES, LIST_CHANCES
from cfgraph.model.frames.summary import scorecard_line
from cfgraph.shop.floors.wording import ESTIMATE, Estimates, fill_in, percent

_SHOWN_ENTRIES = 12
_NEW_USERS = "new, m = "  # how the names of `evaluate`'s groups start
_CARTS = "cart of "
_TITLES = ("title", "item_title", "because you rated", "because you had")
_TITLE_WIDTH = 44
# Their sentence is about that metric where they have it, and any other's is about its first.
_BY_MAE = ("stability", "selection-stability", "rademacher", "asked")
Frames = Iterable[pd.DataFrame]


def _texts(name: str, values: pd.Series) -> list[str]:
    if values.dtype.kind == "f":
        return ["" if value != value else f"{value:,.3f}" for value in values.tolist()]
    if values.dtype.kind == "b":
        return ["yes" if value else "no" for value in values.tolist()]
    texts = [
        "" if value is None or value != value else printable(value) for value in values.tolist()
    ]
    if name in _TITLES:
        return [
            set_cell_size(t, _TITLE_WIDTH - 1) + "…" if cell_len(t) > _TITLE_WIDTH else t
            for t in texts
        ]
    return texts


def aligned(frame: pd.DataFrame) -> list[str]:
    """The header, then a line per row."""
    columns = []
    for name, values in frame.items():
        cells = [str(name), *_texts(str(name), values)]
        lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        width = max(lengths)
        gaps = [" " * (width - length) for length in lengths]
        halves = (gaps, cells) if values.dtype.kind in "iuf" else (cells, gaps)
        columns.append(list(map(str.__add__, *halves)))
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def plain_tables(frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    for at, frame in enumerate(frames):
        yield "\n".join(aligned(frame)[at > 0 :])


def paragraph(text: str, indent: str = "") -> str:
    width = min(shutil.get_terminal_size((100, 24)).columns, 100)
    return textwrap.fill(
        printable(text), max(width, 40), subsequent_indent=indent, break_on_hyphens=False
    )


def recommendations(frames: Frames, room: float = math.inf) -> Iterator[str]:
    """A block for each user. It ends in their bound, unless one summary stands for all lists.

    No block starts after `room` lines. The summary is about all lists, shown or not.
    """
    lists = 0
    shown = 0
    summaries: dict[str, list[pd.DataFrame]] = {}
    for frame in frames:
        if frame.empty:
            continue
        starts = np.flatnonzero(frame["rank"] == 1)
        lists += len(starts)
        blocks = _blocks(frame, starts)
        while room > 0 and (block := next(blocks, None)) is not None:
            yield f"\n{block}" if shown else block
            room -= block.count("\n") + 2
            shown += 1
        firsts = frame.iloc[starts].reindex(columns=["sentence", "value", *LIST_CHANCES])
        for sentence, part in firsts.groupby("sentence", sort=False):
            if ESTIMATE in str(sentence):
                summaries.setdefault(str(sentence), []).append(part)
    if shown < lists:
        yield "\n" + paragraph(
            f"Showing {shown:,} of {lists:,} lists. To get them all, add -o lists.csv, or "
            "--format table to print them here."
        )
    for sentence, parts in summaries.items():
        every = pd.concat(parts)
        estimates = Estimates._make(every[name].to_numpy() for name in LIST_CHANCES)
        for text in fill_in(sentence, every["value"].to_numpy(), estimates):
            yield "\n" + paragraph(text)
    if not lists:
        yield "There is nothing to recommend: no item passes the filters and limits."


def _blocks(frame: pd.DataFrame, starts: Indices) -> Iterator[str]:
    header, *lines = aligned(_list_table(frame))
    spans = pairwise([*starts, len(frame)])
    for (start, stop), first in zip(spans, frame.iloc[starts].itertuples(), strict=True):
        is_summed = ESTIMATE in str(first.sentence)
        heading = f"User {printable(first.user)}{_remark(first, is_summed)}"
        ending = [] if is_summed else [paragraph(str(first.sentence))]
        yield "\n".join([heading, header, *lines[start:stop], *ending])


def _list_table(frame: pd.DataFrame) -> pd.DataFrame:
    is_rated = bool(frame["prediction"].notna().any())
    columns = ["rank", "item", "title", "score", *(ESTIMATES if is_rated else ())]
    if "chance" in frame and frame["chance"].notna().any():
        columns.append("chance")
    table = frame[[name for name in columns if name in frame]]
    if "because" not in frame or not (frame["because"] != "").any():
        return table
    titles = frame.get("because_title", frame["because"])
    reasons = titles.where(titles != "", frame["because"])
    if "times_bought" in frame:
        pairs = zip(frame["times_bought"], frame["last_bought"], strict=True)
        reasons = reasons.where(frame["times_bought"] == 0, list(starmap(_repurchase, pairs)))
    return table.assign(**{"because you rated" if is_rated else "because you had": reasons})


def _repurchase(times: int, last: str) -> str:
    text = "it once" if times == 1 else f"it {times} times"
    return f"{text}, last on {last}" if last else text


def _remark(first: Any, is_summed: bool) -> str:
    if getattr(first, "fallback", ""):
        return ": no history to go on, so these are the popular items"
    chance = getattr(first, "list_chance", np.nan)
    if is_summed and not np.isnan(chance):
        return f": estimated {percent(chance)} chance of a hit"
    return ""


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


def questions(frame: pd.DataFrame) -> Iterator[str]:
    """Without the columns that are only for `certify`."""
    yield from aligned(frame.drop(columns=["terms", "seal"]))
    yield paragraph(
        "To certify the answers, save these questions with -o questions.csv, and add a column "
        "`rating`. Asking again gives the same questions."
    )


def explanation(frame: pd.DataFrame) -> Iterator[str]:
    yield from aligned(frame.drop(columns=["user", "item"]))
    what = "prediction" if frame["part"].iloc[0] == "prior" else "score"
    user, item = (printable(frame[name].iloc[0]) for name in ("user", "item"))
    total = frame["contribution"].sum()
    yield f"The parts sum to {total:.3f}, the {what} of item {item} for user {user}."


def evaluation(frame: pd.DataFrame) -> Iterator[str]:
    cells = [f"{row.value:.4f} ±{row.standard_error:.4f}" for row in frame.itertuples()]
    frame = frame.assign(
        cell=cells, gap=[f"{r.difference:+.4f} ±{r.difference_se:.4f}" for r in frame.itertuples()]
    )
    for group, rows in frame.groupby("group", sort=False):
        for _, part in rows.groupby(rows["metric"].isin(["recall", "ndcg", "map", "coverage"])):
            wide = part.pivot(index="learner", columns="metric", values="cell")
            wide = wide.loc[part["learner"].unique(), part["metric"].unique()]
            main = part[part["metric"].isin(["rmse", "ndcg"])].set_index("learner")
            wide[f"{main['metric'].iloc[0]} minus {main.index[0]}'s"] = main["gap"].iloc[1:]
            if "bound" in part and part["bound"].notna().any():
                bounded = part.dropna(subset="bound").query("metric == 'mae'").set_index("learner")
                cells = list(map(_bound_cell, bounded["bound"], bounded["bound_status"]))
                wide["mae bound"] = pd.Series(cells, bounded.index)
            yield f"{_group_in_words(str(group))} ({part['users'].iloc[0]:,})"
            yield from aligned(wide.reset_index())
            yield ""
    yield "± is one standard error over users. That of a difference is paired, user by user."
    if "bound" in frame and frame["bound"].notna().any():
        yield paragraph(
            "The errors are on ratings that users chose to give. mae bound is the "
            "selection-stability bound on all their unrated items, with 95% confidence; `cfgraph "
            "certify` gives its premise. Bounds do not rank learners: a lower one may only mean a "
            "steadier learner, so choose by the errors."
        )


def _bound_cell(value: float, status: str) -> str:
    return f"{rounded_outward(value, False, 2):.2f} ({status})"


def _group_in_words(group: str) -> str:
    if group.startswith(_NEW_USERS):
        return f"New users, from {counted(int(group.removeprefix(_NEW_USERS)), 'item')} of theirs"
    if group.startswith(_CARTS):
        return f"The rest of a cart, from {counted(int(group.removeprefix(_CARTS)), 'item')} in it"
    return f"The {group}" if group.startswith("next") else f"{group.capitalize()} users"


def audit(frame: pd.DataFrame) -> Iterator[str]:
    for (learner, split), rows in frame.groupby(["learner", "split"], sort=False):
        rows = rows.sort_values(["bound", "scope", "metric"], kind="stable")
        table = rows[["bound", "scope", "metric", "group", "status"]].assign(
            allowed=rows["allowed"].map("{:.1%}".format),
            violated=[
                f"{r.violation_rate:.1%} ({r.ci_low:.1%} to {r.ci_high:.1%})"
                for r in rows.itertuples()
            ],
            **{name: rows[name] for name in ("value", "realised", "tightness")},
            vacuous=rows["vacuous"].map("{:.0%}".format),
            trials=rows["trials"],
            verdict=rows["verdict"],
        )
        yield f"Learner {printable(learner)}, {split} split"
        yield from aligned(table)
        yield ""
    yield paragraph(
        "violated is the share of trials in which the bound failed, with its 95% interval; for "
        "intervals, coverage is 100% minus that. tightness is value / realised. strained marks a "
        "group that falls short but had no promise of its own; suspect, a shortfall that chance "
        "can explain among this many checks. m is the number of items in a user's history."
    )
    if count_violated(frame):
        yield f"FAILED: {count_violated(frame)} of the guarantees were significantly violated."
    else:
        yield "Passed: no guarantee was significantly violated."


def count_violated(frame: pd.DataFrame) -> int:
    return int((frame["verdict"] == "violated").sum())


def monitoring(frame: pd.DataFrame) -> Iterator[str]:
    yield from aligned(frame.drop(columns="about"))
    yield ""
    for row in frame.drop_duplicates(["promise", "about"]).itertuples():
        yield paragraph(f"{row.promise}: {row.about}.", "    ")
    if count_violated(frame):
        yield "FAILED: a promise was significantly violated. `cfgraph update` corrects for it."
    else:
        yield "Passed: no promise was significantly violated."


def lift(frame: pd.DataFrame) -> Iterator[str]:
    yield from aligned(frame.drop(columns="sentence"))
    yield ""
    yield from (paragraph(sentence, "  ") for sentence in frame["sentence"])
    yield ""
    yield paragraph(
        "The table is per customer. difference is send less control, less the head start that the "
        "customers' past foretold."
    )


def facts_frame(facts: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(_flatten("", facts), columns=["fact", "value"])


def _flatten(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if name == "track_record" and value:
        for e in value[-_SHOWN_ENTRIES:]:
            found = f"promised {e['promised']:.3f}, observed {e['observed']:.3f} on {e['users']:,}"
            yield name, f"{e['date']} {e['promise']}: {found} users, {e['verdict']}".strip()
    elif name == "scorecard" and value:
        yield from ((name, scorecard_line(line)) for line in value)
    elif isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flatten(f"{name}.{key}" if name else key, item)
    else:
        yield name, _show(value, " to " if name in ("scale", "period") else ", ")


def _show(value: Any, joint: str) -> str:
    if isinstance(value, list | tuple):
        return joint.join(_show(each, joint) for each in value) or "none"
    if value is None or value == {}:
        return "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
