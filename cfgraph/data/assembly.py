"""From `Lines`, wherever they came from, to `Ratings`, and back. Fits and updates both end here."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.feedback import Feedback
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import DETAILS, Lines, nobody
from cfgraph.data.orders.period import DATE_FACTS
from cfgraph.data.orders.settling import (
    HANDED_BACK,
    SENT_BACK,
    UNKNOWN,
    count_statuses,
    settle,
    with_own_weights,
)
from cfgraph.data.orders.usual import usual_prices, usual_titles
from cfgraph.data.plan import STATUSES_UNKNOWN
from cfgraph.data.ratings import ASIDE, Ratings
from cfgraph.data.rows import LATEST, NamedRows, Rows, gather

_SOURCE = "the ratings"


def assemble(
    read: Lines,
    meaning: Feedback,
    is_ordered: bool = False,
    *,
    keep_ids: bool = False,
    beside: Lines | None = None,
) -> Ratings:
    """`keep_ids` keeps users and items without entries. `beside` is as in `settle`."""
    meaning = meaning._replace(is_graded=meaning.is_graded or read.is_graded)
    is_rated = meaning.is_explicit
    rows_read = len(read)
    if is_rated and read.title is not None:  # a replaced rating has no vote on the title
        numbered = read.rows._replace(value=np.arange(len(read), dtype=float))
        latest, _ = gather(numbered, (len(read.users), len(read.items)), LATEST)
        read = read.without(np.bincount(latest.data.astype(int), minlength=rows_read) == 0, None)
    lines = settle(read, meaning, beside)
    lines = lines if keep_ids else lines.trimmed()
    titles = usual_titles(lines)
    prices = usual_prices(lines)
    lines, guests = _with_guests(lines)
    rows = lines.rows
    if is_ordered:
        rows = rows.in_sequence()
        guests = guests and guests.in_sequence()
    matrix, times = gather(rows, (len(lines.users), len(lines.items)), meaning.adds_up)
    scale = meaning.scale
    if is_rated and not scale.declared and matrix.nnz:  # a replaced rating sets no scale
        scale = replace(scale, low=float(matrix.data.min()), high=float(matrix.data.max()))
    repeats = (rows_read if is_rated else len(lines)) - matrix.nnz
    report_skipped(lines)
    report_loans(lines)
    if repeats and is_rated:
        winner = "last row" if times is None else "latest rating"
        notice(f"{lines.source}: {counted(repeats, 'repeated pair')}; the {winner} of each wins.")
    return Ratings(
        users=lines.users,
        items=lines.items,
        matrix=matrix,
        meaning=meaning._replace(scale=scale),
        times=times,
        events=None if is_rated or not (rows.has_sequence or is_ordered) else rows,
        is_ordered=is_ordered,
        guests=guests,
        ledger=ledger_of(read, lines.facts, is_ordered),
        usual_titles=titles,
        prices=prices,
        reading={"repeated_pairs": repeats} | reading_of(lines),
        **rows_aside(lines),
    )


def ledger_of(read: Lines, facts: dict[str, Any], is_ordered: bool) -> Lines | None:
    """The lines to keep, or None where `lines_of_rows` can make them from the settled rows."""
    sales = [read, read.guests] if read.guests else [read]
    has_details = any(getattr(own, name) is not None for own in sales for name in DETAILS)
    has_more = read.withdrawn or read.refunds or read.logins
    has_events = any(side.key is not None for side in read.sides().values())
    has_other_dates = facts.keys() & DATE_FACTS or (is_ordered and read.time is not None)
    if has_details or has_events or has_more or has_other_dates:
        return read.trimmed().detached()
    return None


def reading_of(lines: Lines) -> dict[str, Any]:
    reading = {"skipped": dict(lines.skipped), "read_as": lines.facts}
    if lines.events:
        reading["events"] = dict(lines.events)
    return reading


def rows_aside(lines: Lines) -> dict[str, Any]:
    """The fields of `Ratings` for them."""
    return {name: side.named_rows() for name, side in lines.sides().items() if name in ASIDE}


def _with_guests(lines: Lines) -> tuple[Lines, Rows | None]:
    """The items that only guests bought join the others."""
    if lines.guests is None or not len(lines.guests):
        return lines, None
    guests = lines.guests.trimmed()
    items, own, theirs = lines.items.union(guests.items)
    lines = replace(lines, items=items, item=own[lines.item])
    rows = guests.rows._replace(item=theirs[guests.item])
    return lines, rows._replace(time=None) if lines.time is None else rows


def nothing_read(source: str, skipped: dict[str, int]) -> CfgraphError:
    why = "".join(f"; {counted(count, 'row')} {reason}" for reason, count in skipped.items())
    return CfgraphError(
        f"There are no ratings or interactions in {source}{why}. "
        "It needs rows with a user and an item."
    )


def report_skipped(lines: Lines) -> None:
    if lines.skipped:
        reasons = ", ".join(f"{counted(n, 'row')} {why}" for why, n in lines.skipped.items())
        by_status = any("cancelled" in why or why == SENT_BACK for why in lines.skipped)
        override = f" ({option('status_column', 'none')} keeps those orders)" * by_status
        notice(f"{lines.source}: skipped {reasons}{override}.")
    if lines.guests is not None and len(lines.guests):
        notice(
            f"{lines.source}: {counted(len(lines.guests), 'row')} without a user, read as guests' "
            "orders. They show which items go together, and are nobody's history."
        )
    report_dates(lines.source, lines.facts)


def report_loans(lines: Lines) -> None:
    returned = count_statuses(lines)[HANDED_BACK]
    if returned:
        notice(
            f"{lines.source}: {counted(returned, 'row')} count as returned as loans do, so they "
            f"are kept. To skip them, name their column with {option('status_column')}."
        )


def report_dates(source: str, facts: dict[str, Any]) -> None:
    if "undated_rows" in facts:
        rows = counted(facts["undated_rows"], "row")
        notice(f"{source}: {rows} without a date, taken as the oldest.")
    if "far_dated_rows" in facts:
        notice(
            f"{source}: {counted(facts['far_dated_rows'], 'row')} with a date far from all the "
            "others, taken as the latest or the oldest until more rows bear the date out."
        )


def lines_in_memory(source: Any) -> Lines:
    """Of `Ratings` or a sparse matrix, as they were read, before `settle`."""
    if not isinstance(source, Ratings):
        return _matrix_lines(source)
    lines = replace(
        source.ledger or lines_of_rows(source),
        source=_SOURCE,
        is_quantity=not source.is_explicit,
        facts=source.reading.get("read_as", {}),
        events=Counter(source.reading.get("events", {})),
        skipped=Counter(),
        is_graded=source.is_graded,
    )
    return with_own_weights(lines, source.meaning.goal)


def rows_in_memory(source: Any) -> Lines:
    """As `lines_in_memory`, but of ratings only the rows that count, and what they returned."""
    if isinstance(source, Ratings):
        source = replace(source, ledger=None, returned=None, prices={}, usual_titles={})
    return lines_in_memory(source)


def lines_of_rows(ratings: Ratings) -> Lines:
    """For ratings without a ledger. Each line gets its item's usual price and title."""
    lines = Lines.of(_SOURCE, NamedRows(ratings.users, ratings.items, ratings.rows()))
    if ratings.returned is not None:
        lines = lines.with_restored(Lines.of(_SOURCE, ratings.returned).trimmed())
    lines = with_usual_details(lines, ratings)
    if ratings.guests is not None:
        guests = Lines.of(_SOURCE, NamedRows(nobody(), ratings.items, ratings.guests))
        lines.guests = with_usual_details(guests, ratings)
    if STATUSES_UNKNOWN in ratings.plan.guesses and not ratings.is_explicit:
        for own in filter(None, (lines, lines.guests)):
            own.status = np.full(len(own), UNKNOWN, np.int8)
    lines.returns = ratings.returns and Lines.of(_SOURCE, ratings.returns)
    lines.declined = ratings.declined and Lines.of(_SOURCE, ratings.declined)
    return lines


def with_usual_details(lines: Lines, ratings: Ratings) -> Lines:
    texts = lines.items.texts
    if ratings.prices:
        prices = np.array([ratings.prices.get(text, np.nan) for text in texts])
        lines = replace(lines, price=prices[lines.item])
    if ratings.usual_titles:
        titles = np.array([ratings.usual_titles.get(text, "") for text in texts], object)
        lines = replace(lines, title=titles[lines.item])
    return lines


def _matrix_lines(matrix: Any) -> Lines:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise CfgraphError("A matrix must hold real numbers, users as rows and items as columns.")
    entries = sparse.coo_array(matrix)
    user, item = (index.astype(np.int32) for index in entries.coords)
    values = entries.data.astype(np.float64)
    lines = Lines(
        "the matrix",
        Vocabulary.counting(matrix.shape[0]),
        Vocabulary.counting(matrix.shape[1]),
        user,
        item,
        values,
        where=lambda entry: f"the matrix, row {user[entry]}, column {item[entry]}",
        facts={"format": "matrix"},
    )
    if np.isinf(values).any():
        raise CfgraphError(f"{lines.where(int(np.argmax(np.isinf(values))))}: 'inf' is no rating.")
    return lines.without(np.isnan(values), "without a rating")
