"""How each command's result reads as a table."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.errors import counted, printable
from cfgraph.cli.tables import aligned, paragraph
from cfgraph.results.columns import ESTIMATES
from cfgraph.results.scorecard import scorecard_line
from cfgraph.uncertainty.floor_wording import FLOOR, percent
from cfgraph.uncertainty.wording import share

_SHOWN_ENTRIES = 12
Frames = Iterable[pd.DataFrame]


def recommendations(frames: Frames) -> Iterator[str]:
    """A block for each user. It ends in their bound, unless one summary stands for all lists."""
    shown = False
    summaries: dict[str, list[pd.DataFrame]] = {}
    for frame in frames:
        if frame.empty:
            continue
        header, *lines = aligned(_list_table(frame))
        starts = np.flatnonzero(frame["rank"] == 1)
        firsts = frame.iloc[starts]
        for (start, stop), first in zip(
            pairwise([*starts, len(frame)]), firsts.itertuples(), strict=True
        ):
            is_summed = FLOOR in str(first.sentence)
            yield "\n" * shown + f"User {printable(first.user)}{_remark(first, is_summed)}"
            ending = [] if is_summed else [paragraph(str(first.sentence))]
            yield "\n".join([header, *lines[start:stop], *ending])
            shown = True
        chances = frame["chance"].to_numpy() if "chance" in frame else np.full(len(frame), np.nan)
        totals = firsts[["sentence", "value"]].assign(expected=np.add.reduceat(chances, starts))
        for sentence, part in totals.groupby("sentence", sort=False):
            if FLOOR in str(sentence):
                summaries.setdefault(str(sentence), []).append(part[["value", "expected"]])
    for sentence, parts in summaries.items():
        yield "\n" + paragraph(_summary(sentence, pd.concat(parts)))
    if not shown:
        yield "There is nothing to recommend: no item passes the filters and limits."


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
    return f": {percent(chance)} chance of a hit" if is_summed and not np.isnan(chance) else ""


def _summary(sentence: str, lists: pd.DataFrame) -> str:
    counts = counted(len(lists), "list")
    if lists["expected"].notna().all():
        counts += f", with {lists['expected'].sum():,.1f} hits expected"
    floor = share(float(lists["value"].mean()), lower=True)
    return f"{counts}. {sentence.replace(FLOOR, floor)}"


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
            yield f"Users: {group} ({part['users'].iloc[0]:,})"
            yield from aligned(wide.reset_index())
            yield ""
    yield "± is one standard error over users. That of a difference is paired, user by user."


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
        "can explain among this many checks."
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
