"""The page's HTML. Every value passes through `_text`."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any

import pandas as pd

from cfgraph.base.errors import counted, printable
from cfgraph.bounds.wording import next_ratings, rounded_outward, share
from cfgraph.evaluation.report import charts
from cfgraph.evaluation.report.findings import LIST_LENGTH, Findings, find_row
from cfgraph.evaluation.report.verdict import IN_WORDS, advise, estimate
from cfgraph.model.promises.lists import FIRST_ORDERS, KNOWN
from cfgraph.shop.floors.guarantees import METRIC

_SHOWN_ENTRIES = 30  # of the track record: the last ten nights or more
_AUDIT_COLUMNS = "bound metric group status value realised violated allowed verdict"
_ITEM_GRAPH = (
    "The most popular items, each joined to the two most like it among them. Thicker arcs are "
    "stronger, and colours mark clusters."
)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def _text(value: Any) -> str:
    return escape(printable(f"{value:,.3f}" if isinstance(value, float) else value))


def _paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{_text(text)}</p>'


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(cells: Sequence[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line(row, "td") for row in rows)
    return f'<div class="scroll"><table>{line(header, "th") if header else ""}{body}</table></div>'


def _figures(*figures: tuple[str, str]) -> str:
    each = "".join(
        f"<figure>{svg}<figcaption>{_text(text)}</figcaption></figure>"
        for svg, text in figures
        if svg
    )
    return each and f'<div class="figures">{each}</div>'


def render_page(findings: Findings, files_read: Sequence[str]) -> str:
    tone, headline, reasons = advise(findings)
    title = "cfgraph report"
    if files_read:
        title += _text(f" on {', '.join(files_read[:3])}")
    sections = {
        "Did the promises hold?": ""
        if findings.is_unchecked
        else _render_promises(findings) + _render_bounds(findings),
        "The unrated items": _render_unrated(findings),
        "Did the chances come true?": _render_chances(findings),
        "Track record": _render_track_record(findings),
        "The lists": _render_lists(findings) + _render_examples(findings),
        "Beside the alternatives, in detail": _render_learners(findings),
        "The data": _render_data(findings),
        "The item graph": _figures((charts.draw_item_graph(findings.model), _ITEM_GRAPH)),
    }
    style = files("cfgraph.evaluation.report").joinpath("style.css").read_text("utf-8")
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>{title}</title><style>{style}</style></head><body><main><h1>{title}</h1>",
            f'<section class="verdict {tone}"><h2>{_text(headline)}</h2>',
            _render_uses(findings),
            "<ul>",
            *(f"<li>{_text(reason)}</li>" for reason in reasons),
            "</ul></section>",
            *(
                f"<section><h2>{name}</h2>{content}</section>"
                for name, content in sections.items()
                if content
            ),
            "</main></body></html>\n",
        ]
    )


def _render_uses(findings: Findings) -> str:
    if not findings.uses:
        return ""
    blocks = []
    for use in findings.uses:
        title, expected, evidence = estimate(use, findings)
        blocks += [f"<h3>{_text(title)}</h3>", _paragraph(expected), _paragraph(evidence, "note")]
    limits = (
        "These are estimates, not promises. They count what people took anyway, without seeing "
        "a list. Only a control group, which gets no list, shows what the lists add."
    )
    method = (
        f"The test: {findings.split}. The estimates suppose that business goes on as "
        "it did there, and a season or a sale can change them severalfold. The best rule was "
        "picked with hindsight."
    )
    return "".join(blocks) + _paragraph(limits, "limits") + _paragraph(method, "note")


def _render_data(findings: Findings) -> str:
    ratings = findings.model.ratings
    facts = ratings.summary()
    shown = {name: f"{facts[name]:,}" for name in ("users", "items")}
    if findings.is_rated:
        shown[ratings.feedback] = f"{len(ratings):,}"
        shown[f"scale ({facts['scale_source']})"] = str(ratings.scale)
        shown["mean"] = f"{facts['mean']:.2f}"
        spread = charts.draw_ratings(ratings), "How the ratings are spread."
    else:
        shown["distinct pairs"] = f"{len(ratings):,}"
        spread = charts.draw_demand(ratings), "How far demand is concentrated."
    tiles = "".join(
        f"<div><b>{_text(value)}</b>{_text(name)}</div>" for name, value in shown.items()
    )
    notes = []
    if "period" in facts:
        notes.append(f"From {facts['period'][0][:10]} to {facts['period'][1][:10]}.")
    if "guest_orders" in facts:
        notes.append(f"Guests' orders: {facts['guest_orders']:,}.")
    notes += [f"Rows skipped {why}: {count:,}." for why, count in facts.get("skipped", {}).items()]
    return f'<div class="tiles">{tiles}</div>{_paragraph(" ".join(notes))}' + _figures(
        (charts.draw_activity(ratings), "How much is known about each user."),
        spread,
    )


def _render_learners(findings: Findings) -> str:
    figures = [
        (charts.draw_learners(rows, findings.learner, rows["metric"].iloc[0]), caption)
        for rows, _, caption in findings.measures
    ]
    rows = findings.evaluation
    wide = rows.pivot(index="learner", columns="metric", values="value")
    wide = wide.loc[rows["learner"].unique(), rows["metric"].unique()]
    table = _table(["", *wide.columns], wide.astype(object).where(wide.notna(), "").itertuples())
    method = (
        f"Measured with {findings.split}, on lists of {LIST_LENGTH}. NDCG is 1 where a list begins "
        "with exactly the items that the user went on to take, and 0 where it has none. ALS is "
        "the matrix factorisation of the implicit library. Whiskers are two standard errors."
    )
    names = pd.concat([rows, *(each.rows for each in findings.measures)])["learner"].unique()
    key = " · ".join(f"{name}: {IN_WORDS[name]}" for name in names if name in IN_WORDS)
    return (
        _paragraph(method)
        + _figures(*figures)
        + _paragraph(key, "note")
        + f"<details><summary>Every figure</summary>{table}</details>"
    )


def _render_promises(findings: Findings) -> str:
    """The main ones, as sentences."""
    audited = findings.audited.query("status != 'heuristic'")
    rows = []
    came = f"come back within {findings.horizon:g} days"
    floors = {
        KNOWN: f"Of known customers who {came}, at least {{}} have a listed item in that order",
        FIRST_ORDERS: f"Of new customers who {came}, at least {{}} have one in that order",
        "carts": "Of carts that get more items, at least {} get a listed one",
        "next clicks": "At least {} of next clicks go to a listed item",
        "next items": "At least {} of next items are on the list",
    }
    if math.isnan(findings.horizon):
        floors[KNOWN] = "Of known users with hidden items, at least {} have a listed one among them"
    for group, promise in floors.items():
        floor = find_row(audited[audited["gates"]], metric=METRIC, group=group)
        if floor and floor.vacuous < 1:
            happened = f"{floor.realised:.1%} did ({counted(floor.users, 'user')})"
            rows.append((promise.format(share(floor.value, lower=True)), happened, floor.verdict))
    for frame, period in ((audited, ""), (findings.later, " in the latest period")):
        held = find_row(frame, bound="interval", group="all users")
        if held:
            promise = (
                f"{findings.coverage:.0%} of the ratings that users go on to give lie in their "
                "intervals"
            )
            rows.append((promise, f"{1 - held.violation_rate:.1%} did{period}", held.verdict))
    own = find_row(audited, bound="calibrated", scope="user", metric="rmse", group="all users")
    if own:
        horizons = findings.examples["horizon"].dropna()
        ratings = next_ratings(
            int(horizons.median()) if len(horizons) else 1, findings.model.graph.now is not None
        )
        promise = (
            f"For {1 - own.allowed:.0%} of users, the error stays within their own bound. For a "
            f"typical user that is {own.value:.2f} (RMSE) on {ratings}"
        )
        rows.append((promise, f"It did for {1 - own.violation_rate:.1%}", own.verdict))
    if rows:
        return _table(["Promised before the hidden rows", "What happened", "Verdict"], rows)
    return ""


def _render_unrated(findings: Findings) -> str:
    if not findings.unrated:
        return ""
    (sentence,) = (bound.sentence for bound in findings.unrated if bound.metric == "mae")
    text = (
        "The figures above are on ratings that users chose to give. No hidden rating can check "
        "the others, so a bound on them needs a premise."
    )
    rows = (
        (
            b.bound,
            b.metric,
            rounded_outward(b.value, False, 3),
            "vacuous" if b.vacuous else b.status,
        )
        for b in findings.unrated
    )
    table = _table(["Bound", "Metric", "At most", "Status"], rows)
    return _paragraph(text) + _paragraph(sentence) + table


def _render_chances(findings: Findings) -> str:
    groups = findings.chances
    if groups is None:
        return ""
    text = (
        f"The listed items had an average chance of {groups['chance'].mean():.1%}, and "
        f"{groups['taken'].mean():.1%} were taken within {findings.horizon:g} days. A shop's "
        "level moves with the season, so expect some gap. What a mailing needs is that higher "
        "chances come true more often."
    )
    return _paragraph(text) + _figures(
        (charts.draw_chances(groups), "The listed items in five groups, by their chance.")
    )


def _render_track_record(findings: Findings) -> str:
    entries = findings.model.track.entries[::-1][:_SHOWN_ENTRIES]
    if not entries:
        return ""
    text = "Each update first checks the model's promises on the new rows. The latest come first."
    rows = (
        (e.date, e.promise.replace("_", " "), e.promised, e.observed, e.verdict) for e in entries
    )
    return _paragraph(text) + _table(["Date", "Promise", "Promised", "Observed", "Verdict"], rows)


def _render_lists(findings: Findings) -> str:
    flaws = findings.flaws
    text = (
        f"The item on most lists is {flaws.commonest}, on {flaws.with_commonest:.0%} of them. Here "
        "are the lists of a light, a typical and a heavy user."
    )
    if findings.is_refreshed:
        text += (
            " They come from the tested model, given the hidden rows too. A new fit learns from "
            "those rows as well, so its lists will differ somewhat."
        )
    return _paragraph(text)


def _render_bounds(findings: Findings) -> str:
    audited = findings.audited
    figures = ""
    if findings.is_rated:
        held = "How often intervals (by group) and bounds held. Quartile 1 holds the rarest items."
        by_length = (
            "Bounds tighten as a user rates more. The sequential bound is about all unrated items, "
            "the calibrated one about further ratings."
        )
        figures = _figures(
            (charts.draw_coverage(audited), held), (charts.draw_by_history(audited), by_length)
        )
    shown = audited.assign(
        bound=audited["bound"] + ", " + audited["scope"],
        violated=[f"{r.violation_rate:.1%} of {r.trials:,}" for r in audited.itertuples()],
        allowed=audited["allowed"].map("{:.0%}".format),
    )[_AUDIT_COLUMNS.split()]
    table = _table(list(shown.columns), shown.itertuples(index=False))
    return f"<details><summary>Every check</summary>{figures}{table}</details>"


def _render_examples(findings: Findings) -> str:
    ratings = findings.model.ratings
    blocks = []
    for user, rows in findings.examples.groupby("user", sort=False):
        (row,) = ratings.users.find([user])
        count = ratings.matrix.indptr[row + 1] - ratings.matrix.indptr[row]
        columns = {"item": _names(rows, "item", "title")}
        if findings.is_rated:
            columns["prediction"] = [
                f"{r.prediction:.1f} ({r.lower:.1f} to {r.upper:.1f})" for r in rows.itertuples()
            ]
        if "chance" in rows and rows["chance"].notna().all():
            columns["estimated chance"] = [f"{chance:.1%}" for chance in rows["chance"]]
        columns["because of"] = _names(rows, "because", "because_title")
        blocks += [
            f"<h3>{_text(f'User {user}, with {count:,} items')}</h3>",
            _table(list(columns), zip(*columns.values(), strict=True)),
        ]
        if not findings.is_refreshed:
            blocks.append(_paragraph(rows["sentence"].iloc[0], "note"))
    return "".join(blocks) or _paragraph("Every user already has every item.")


def _names(rows: pd.DataFrame, ids: str, titles: str) -> list[str]:
    return [
        str(title or id_) for id_, title in zip(rows[ids], rows.get(titles, rows[ids]), strict=True)
    ]
