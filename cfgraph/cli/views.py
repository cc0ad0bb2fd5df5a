"""How each command's result reads as a table."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import counted, printable
from cfgraph.bounds.wording import rounded_outward
from cfgraph.cli.tables import aligned, paragraph
from cfgraph.model.frames.columns import ESTIMATES, LIST_CHANCES
from cfgraph.model.frames.scorecard import scorecard_line
from cfgraph.shop.floors.estimates import Estimates
from cfgraph.shop.floors.wording import ESTIMATE, fill_in, percent

_SHOWN_ENTRIES = 12
_NEW_USERS = "new, m = "  # how the names of `evaluate`'s groups start
_CARTS = "cart of "
Frames = Iterable[pd.DataFrame]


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
    return (
        f": estimated {percent(chance)} chance of a hit"
        if is_summed and not np.isnan(chance)
        else ""
    )


def explanation(frames: Frames) -> Iterator[str]:
    (frame,) = frames
    yield from aligned(frame.drop(columns=["user", "item"]))
    what = "prediction" if frame["part"].iloc[0] == "prior" else "score"
    user, item = (printable(frame[name].iloc[0]) for name in ("user", "item"))
    total = frame["contribution"].sum()
    yield f"The parts sum to {total:.3f}, the {what} of item {item} for user {user}."


def evaluation(frames: Frames) -> Iterator[str]:
    (frame,) = frames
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


def audit(frames: Frames) -> Iterator[str]:
    (frame,) = frames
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
    count = int((frame["verdict"] == "violated").sum())
    yield (
        f"FAILED: {count} of the guarantees were significantly violated."
        if count
        else "Passed: no guarantee was significantly violated."
    )


def monitoring(frames: Frames) -> Iterator[str]:
    (frame,) = frames
    yield from aligned(frame.drop(columns="about"))
    yield ""
    for row in frame.drop_duplicates(["promise", "about"]).itertuples():
        yield paragraph(f"{row.promise}: {row.about}.", "    ")
    if (frame["verdict"] == "violated").any():
        yield "FAILED: a promise was significantly violated. `cfgraph update` corrects for it."
    else:
        yield "Passed: no promise was significantly violated."


def facts_frame(facts: dict[str, Any]) -> pd.DataFrame:
    def flat(prefix: str, value: Any) -> Iterator[tuple[str, str]]:
        if prefix == "track_record" and value:
            for e in value[-_SHOWN_ENTRIES:]:
                found = (
                    f"promised {e['promised']:.3f}, observed {e['observed']:.3f} on "
                    f"{e['users']:,} users"
                )
                yield prefix, f"{e['date']} {e['promise']}: {found}, {e['verdict']}".strip()
        elif prefix == "scorecard" and value:
            yield from ((prefix, scorecard_line(line)) for line in value)
        elif isinstance(value, dict) and value:
            for key, item in value.items():
                yield from flat(f"{prefix}.{key}" if prefix else key, item)
        else:
            yield prefix, shown(prefix, value)

    def shown(prefix: str, value: Any) -> str:
        if isinstance(value, list | tuple):
            return (" to " if prefix in ("scale", "period") else ", ").join(
                shown(prefix, v) for v in value
            ) or "none"
        return (
            "none"
            if value is None or value == {}
            else f"{value:.6g}"
            if isinstance(value, float)
            else str(value)
        )

    return pd.DataFrame(flat("", facts), columns=["fact", "value"])


def catalogue(entries: list[dict[str, Any]]) -> Iterator[str]:
    for entry in entries:
        serves = f"; {', '.join(entry['feedback'])}" if entry["feedback"] else ""
        yield printable(f"{entry['name']} ({entry['kind']}, {entry['origin']}{serves})")
        yield paragraph(f"  {entry['summary']}", "  ")
        for each in entry["settings"]:
            about = f". {each['help']}" if each["help"] else ""
            yield paragraph(
                f"    {each['name']}={str(each['default']).lower()}: {each['type']}{about}",
                "        ",
            )
        yield ""
