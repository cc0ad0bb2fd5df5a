"""From `Lines`, wherever they came from, to `Ratings`."""

from dataclasses import replace
from typing import Any

from cfgraph.base.errors import counted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.feedback import Feedback
from cfgraph.data.lines import Lines
from cfgraph.data.prices import usual_prices
from cfgraph.data.ratings import ASIDE, Ratings
from cfgraph.data.rows import Rows, gather


def assemble(lines: Lines, meaning: Feedback, is_ordered: bool = False) -> Ratings:
    meaning = meaning._replace(is_graded=meaning.is_graded or lines.is_graded)
    (feedback, scale, stars, *_), rated = meaning, meaning.is_explicit
    lines, guests = _with_guests(lines)
    rows = lines.named_rows().rows
    matrix, times = gather(rows, (len(lines.users), len(lines.items)), meaning.adds_up)
    if rated and not scale.declared and matrix.nnz:  # a replaced rating sets no scale
        scale = replace(scale, low=float(matrix.data.min()), high=float(matrix.data.max()))
    repeats = len(lines) - matrix.nnz
    report_skipped(lines)
    if repeats and rated:
        winner = "last row" if times is None else "latest rating"
        notice(f"{lines.source}: {counted(repeats, 'repeated pair')}; the {winner} of each wins.")
    return Ratings(
        users=lines.users,
        items=lines.items,
        matrix=matrix,
        feedback=feedback,
        scale=scale,
        times=times,
        events=None if rated or not (rows.has_sequence or is_ordered) else rows,
        is_ordered=is_ordered,
        stars=stars,
        is_graded=meaning.is_graded,
        goal=meaning.goal,
        guests=guests,
        titles=lines.titles,
        prices=usual_prices(lines),
        reading={"repeated_pairs": repeats, "skipped": dict(lines.skipped), "read_as": lines.facts}
        | ({"events": dict(lines.events)} if lines.events else {}),
        **rows_aside(lines),
    )


def rows_aside(lines: Lines) -> dict[str, Any]:
    """The fields of `Ratings` for them."""
    return {name: side.named_rows() for name, side in lines.sides().items() if name in ASIDE}


def _with_guests(lines: Lines) -> tuple[Lines, Rows | None]:
    """The items that only guests bought join the others."""
    if lines.guests is None or not len(lines.guests):
        return lines, None
    guests = lines.guests.trimmed()
    items, own, theirs = lines.items.union(guests.items)
    lines = replace(lines, items=items, item=own[lines.item], titles=guests.titles | lines.titles)
    rows = guests.named_rows().rows._replace(item=theirs[guests.item])
    return lines, rows._replace(time=None) if lines.time is None else rows


def report_skipped(lines: Lines) -> None:
    if lines.skipped:
        reasons = ", ".join(f"{counted(n, 'row')} {why}" for why, n in lines.skipped.items())
        by_status = any("cancelled" in why for why in lines.skipped)
        override = f" ({option('status_column', 'none')} keeps those orders)" * by_status
        notice(f"{lines.source}: skipped {reasons}{override}.")
    if lines.guests is not None and len(lines.guests):
        notice(
            f"{lines.source}: {counted(len(lines.guests), 'row')} without a user, read as guests' "
            "orders. They show which items go together, and are nobody's history."
        )
    if undated := lines.facts.get("undated_rows"):
        notice(f"{lines.source}: {counted(undated, 'row')} without a date, taken as the oldest.")
