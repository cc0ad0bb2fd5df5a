"""How each command's result reads as a table."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.errors import printable
from cfgraph.cli.tables import aligned, paragraph
from cfgraph.results.columns import ESTIMATES

_SHOWN_ENTRIES = 12
Frames = Iterable[pd.DataFrame]


def recommendations(frames: Frames) -> Iterator[str]:
    """A block for each user, which ends in their bound."""
    shown = False
    for frame in frames:
        if frame.empty:
            continue
        rated = bool(frame["prediction"].notna().any())
        columns = ["rank", "item", "title", "score", *(ESTIMATES if rated else ())]
        columns += ["chance"] * ("chance" in frame and bool(frame["chance"].notna().any()))
        table = frame[[name for name in columns if name in frame]]
        if "because" in frame and (frame["because"] != "").any():
            titles = frame.get("because_title", frame["because"])
            heading = "because you rated" if rated else "because you had"
            table = table.assign(**{heading: titles.where(titles != "", frame["because"])})
        header, *lines = aligned(table)
        starts = np.flatnonzero(frame["rank"] == 1)
        for (start, stop), first in zip(
            pairwise([*starts, len(frame)]), frame.iloc[starts].itertuples(), strict=True
        ):
            yield "\n" * shown + f"User {printable(first.user)}"
            yield "\n".join([header, *lines[start:stop], paragraph(str(first.sentence))])
            shown = True
    if not shown:
        yield "There is nothing to recommend: no item passes the filters and limits."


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
    for row in frame.itertuples():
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
