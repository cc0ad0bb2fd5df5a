"""The page's HTML. Every value passes through `_text`."""

import os
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any

import pandas as pd

from cfgraph.base.errors import printable
from cfgraph.report import charts
from cfgraph.report.findings import LIST_LENGTH, Findings, verdict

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
    each = (
        f"<figure>{svg}<figcaption>{_text(text)}</figcaption></figure>" for svg, text in figures
    )
    return f'<div class="figures">{"".join(each)}</div>'


def page(findings: Findings, sources: Sequence[str]) -> str:
    tone, headline, reasons = verdict(findings)
    title = _text(
        f"cfgraph report on {', '.join(os.path.basename(path.rstrip('/')) for path in sources[:3])}"
    )
    sections = {
        "The data": _data(findings),
        "Learners compared": _learners(findings),
        "Did the bounds hold?": _bounds(findings),
        "The item graph": _figures(
            (
                charts.item_graph(findings.model),
                "The most popular items, each joined to the two most like it among them. "
                "Thicker arcs are stronger, and colours mark clusters.",
            )
        ),
        "Example recommendations": _examples(findings),
    }
    style = files("cfgraph.report").joinpath("style.css").read_text("utf-8")
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>{title}</title><style>{style}</style></head><body><main><h1>{title}</h1>",
            f'<section class="verdict {tone}"><h2>{_text(headline)}</h2><ul>',
            *(f"<li>{_text(reason)}</li>" for reason in reasons),
            "</ul></section>",
            *(f"<section><h2>{name}</h2>{content}</section>" for name, content in sections.items()),
            "</main></body></html>\n",
        ]
    )


def _data(findings: Findings) -> str:
    ratings = findings.model.ratings
    facts = ratings.summary()
    shown = {name: f"{facts[name]:,}" for name in ("users", "items")}
    shown[ratings.feedback if ratings.is_explicit else "distinct pairs"] = f"{len(ratings):,}"
    if ratings.is_explicit:
        shown |= {
            f"scale ({facts['scale_source']})": str(ratings.scale),
            "mean": f"{facts['mean']:.2f}",
        }
    tiles = "".join(
        f"<div><b>{_text(value)}</b>{_text(name)}</div>" for name, value in shown.items()
    )
    notes = (
        [f"From {facts['period'][0][:10]} to {facts['period'][1][:10]}."]
        if "period" in facts
        else []
    )
    notes += [f"Rows skipped {why}: {count:,}." for why, count in facts.get("skipped", {}).items()]
    return f'<div class="tiles">{tiles}</div>{_paragraph(" ".join(notes))}' + _figures(
        (charts.activity(ratings), "How much is known about each user."),
        (
            charts.values(ratings),
            "How the ratings are spread."
            if ratings.is_explicit
            else "How far demand is concentrated.",
        ),
    )


def _learners(findings: Findings) -> str:
    rows = findings.evaluation
    captions = {
        "rmse": "The error of predicted ratings.",
        "ndcg": "How high the items that users went on to take were ranked.",
    }
    figures = [
        (charts.learners(findings, metric), caption)
        for metric, caption in captions.items()
        if metric in set(rows["metric"])
    ]
    wide = rows.pivot(index="learner", columns="metric", values="value").loc[
        rows["learner"].unique(), rows["metric"].unique()
    ]
    table = _table(["", *wide.columns], wide.astype(object).where(wide.notna(), "").itertuples())
    method = (
        f"Measured with {findings.split}, on lists of {LIST_LENGTH}. Whiskers are two "
        "standard errors. "
        f"The rest of this page is about {findings.learner}."
    )
    return _paragraph(method) + _figures(*figures) + table


def _bounds(findings: Findings) -> str:
    rated, audited = findings.model.ratings.is_explicit, findings.audited
    promised = (
        "How often intervals (by group) and bounds held. m is the number of ratings; quartile 1 "
        "holds the rarest items."
    )
    by_length = (
        "Bounds tighten as a user rates more. The sequential bound is about all unrated items, "
        "the calibrated one about further ratings."
    )
    if not rated:
        promised = "The promised floor against what happened."
        by_length = "The floor is for the average user, so one group can fall below it."
    rows = (
        (
            f"{r.bound}, {r.scope}",
            r.metric,
            r.group,
            r.status,
            r.value,
            r.realised,
            f"{r.violation_rate:.1%} of {r.trials:,}",
            f"{r.allowed:.0%}",
            r.verdict,
        )
        for r in audited.itertuples()
    )
    table = _table(
        [
            "bound",
            "metric",
            "group",
            "status",
            "value",
            "realised",
            "violated",
            "allowed",
            "verdict",
        ],
        rows,
    )
    figures = _figures(
        (charts.promises(audited, rated), promised), (charts.by_history(findings), by_length)
    )
    return f"{figures}<details><summary>Every check</summary>{table}</details>"


def _examples(findings: Findings) -> str:
    ratings, blocks = findings.model.ratings, []
    for user, rows in findings.examples.groupby("user", sort=False):
        (row,) = ratings.users.find([user])
        count = ratings.matrix.indptr[row + 1] - ratings.matrix.indptr[row]
        columns = {"item": _names(rows, "item", "title")}
        if ratings.is_explicit:
            columns["prediction"] = [
                f"{r.prediction:.1f} ({r.lower:.1f} to {r.upper:.1f})" for r in rows.itertuples()
            ]
        columns["because of"] = _names(rows, "because", "because_title")
        blocks += [
            f"<h3>{_text(f'User {user}, with {count:,} items')}</h3>",
            _table(list(columns), zip(*columns.values(), strict=True)),
            _paragraph(rows["sentence"].iloc[0], "note"),
        ]
    return "".join(blocks) or _paragraph("Every user already has every item.")


def _names(rows: pd.DataFrame, ids: str, titles: str) -> list[str]:
    return [
        str(title or id_) for id_, title in zip(rows[ids], rows.get(titles, rows[ids]), strict=True)
    ]
