"""The page's charts, as inline SVG. They are narrow, so that they stay legible on a phone.

One with nothing to show is an empty string.
"""

import io
import warnings
from typing import cast

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Arc
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.sparse import csgraph, csr_array

from cfgraph.base.arrays import compact
from cfgraph.base.errors import printable
from cfgraph.data.ratings import Ratings
from cfgraph.evaluation.report.findings import LIST_LENGTH
from cfgraph.graph.builders import as_edges
from cfgraph.graph.forest import Forest
from cfgraph.graph.kernel.similarity import strongest_entries
from cfgraph.model.model import Model
from cfgraph.model.promises.proofs import LENGTH_GROUPS

_BLUE, _ORANGE, _GREY = "#1f63a8", "#c2570c", "#8a94a0"
_GROUP_COLOURS = (_BLUE, _ORANGE, "#2a7f4f", "#8a4fa3", "#946c00", "#b03060")
_DRAWN_ITEMS = 32  # whose names fit down a page
_CURVE_POINTS = 200  # look smooth at the chart's width
_MOST_BARS = 20  # enough for half stars on a scale of ten
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "cfgraph",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _make_axes(height: float = 2.8) -> Axes:
    return Figure((4.4, height), layout="constrained").subplots()


def _to_svg(axes: Axes) -> str:
    file = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        without = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        cast(Figure, axes.figure).savefig(file, format="svg", metadata=without)
    return file.getvalue()[file.getvalue().index("<svg") :]


@mpl.rc_context(_STYLE)
def draw_activity(ratings: Ratings) -> str:
    lengths = np.diff(ratings.matrix.indptr)
    axes = _make_axes(2.4)
    edges = np.unique(np.geomspace(1, lengths.max() + 1, 24).round())
    axes.hist(lengths[lengths > 0], edges, color=_BLUE)
    axes.set(xscale="log", xlabel="Items per user", ylabel="Users")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.tick_params(which="minor", labelbottom=False)
    return _to_svg(axes)


@mpl.rc_context(_STYLE)
def draw_demand(ratings: Ratings) -> str:
    """How few items most interactions go to."""
    counts = np.sort(np.bincount(ratings.matrix.indices))[::-1]
    shares = np.append(0, np.cumsum(counts) / counts.sum())
    at = np.unique(np.linspace(0, len(counts), _CURVE_POINTS).astype(int))
    axes = _make_axes(2.4)
    axes.plot(at, shares[at], color=_BLUE)
    axes.set(xlabel="Most popular items", ylabel="Share of all pairs")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _to_svg(axes)


@mpl.rc_context(_STYLE)
def draw_ratings(ratings: Ratings) -> str:
    levels, counts = np.unique(ratings.matrix.data, return_counts=True)
    if len(levels) > _MOST_BARS:
        counts, edges = np.histogram(ratings.matrix.data, _MOST_BARS)
        levels = (edges[1:] + edges[:-1]) / 2
    axes = _make_axes(2.4)
    axes.bar(levels, counts, 0.8 * min(np.diff(levels), default=1), color=_BLUE)
    axes.set(xlabel="Rating", ylabel="Ratings")
    return _to_svg(axes)


@mpl.rc_context(_STYLE)
def draw_learners(evaluation: pd.DataFrame, learner: str, metric: str) -> str:
    rows = evaluation[evaluation["metric"] == metric][::-1]
    if not rows["value"].any():
        return ""
    axes = _make_axes(0.9 + 0.32 * len(rows))
    colours = [_BLUE if name == learner else _GREY for name in rows["learner"]]
    names = [printable("cfgraph" if n == learner else n)[:28] for n in rows["learner"]]
    bars = axes.barh(names, rows["value"], xerr=2 * rows["standard_error"], color=colours)
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.margins(x=0.2)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set_xlabel(
        "RMSE (lower is better)" if metric == "rmse" else f"NDCG@{LIST_LENGTH} (higher is better)"
    )
    return _to_svg(axes)


@mpl.rc_context(_STYLE)
def draw_chances(groups: pd.DataFrame) -> str:
    top = 1.15 * max(groups["chance"].max(), (groups["taken"] + 2 * groups["error"]).max())
    axes = _make_axes(3.2)
    axes.plot([0, top], [0, top], color=_GREY, linestyle="--", label="Exactly as stated")
    axes.errorbar(groups["chance"], groups["taken"], 2 * groups["error"], fmt="o", color=_BLUE)
    axes.set(xlabel="Stated chance", ylabel="Share that was taken", xlim=(0, top), ylim=(0, top))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4))
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return _to_svg(axes)


@mpl.rc_context(_STYLE)
def draw_coverage(audited: pd.DataFrame) -> str:
    audited = audited[audited["status"] != "heuristic"]
    intervals = audited[(audited["bound"] == "interval") & (audited["group"] != "all ratings")]
    bounds = audited[
        (audited["metric"] == "rmse")
        & (audited["group"] == "all users")
        & audited["bound"].isin(["calibrated", "sequential"])
        & (audited["scope"] == "user")
    ]
    rows = pd.concat([intervals, bounds])
    if rows.empty:
        return ""
    errors = [rows["ci_high"] - rows["violation_rate"], rows["violation_rate"] - rows["ci_low"]]
    groups = intervals["group"].str.replace("item popularity, quartile", "popularity quartile")
    labels = list(groups.str.replace(r"^m |m = ", "history of ", regex=True))
    labels += [f"{name} bound" for name in bounds["bound"]]
    places = -np.arange(len(labels))
    axes = _make_axes(1.2 + 0.24 * len(labels))
    observed = 1 - rows["violation_rate"]
    axes.errorbar(observed, places, xerr=np.abs(errors), fmt="o", color=_BLUE, label="Observed")
    promised = 1 - rows["allowed"]
    axes.plot(promised, places, "|", color=_ORANGE, ms=15, mew=2.5, label="Promised")
    axes.set_yticks(places, labels)
    axes.set(xlabel="Coverage", ylim=(-len(labels) + 0.4, 0.6))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.figure.legend(loc="outside upper right", ncols=2)
    return _to_svg(axes)


@mpl.rc_context(_STYLE)
def draw_by_history(audited: pd.DataFrame) -> str:
    rows = audited[audited["group"].isin(LENGTH_GROUPS) & (audited["metric"] == "rmse")]
    if not (rows["bound"].isin(["sequential", "calibrated"]) & np.isfinite(rows["value"])).any():
        return ""
    axes = _make_axes()
    for name, colour in (("sequential", _GREY), ("calibrated", _ORANGE)):
        own = rows[rows["bound"] == name].drop_duplicates("group")
        line = own.set_index("group").reindex(LENGTH_GROUPS)
        if len(own):
            label = f"{name.capitalize()} bound"
            axes.plot(line["value"].to_numpy(), "o-", color=colour, label=label)
            errors = line["realised"].to_numpy()
            axes.plot(errors, "s--", color=colour, label="Its true error")
    ticks = [group.removeprefix("m ") for group in LENGTH_GROUPS]
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set(xlabel="Items in the user's history", ylabel="Median RMSE")
    axes.set_ylim(bottom=0)
    axes.figure.legend(loc="outside upper center", ncols=2)
    return _to_svg(axes)


@mpl.rc_context(_STYLE)
def draw_item_graph(model: Model) -> str:
    """The most popular items down the page, in the order of their spanning tree, with arcs."""
    ratings = model.ratings
    items = np.argsort(-model.graph.moments.support, kind="stable")[:_DRAWN_ITEMS]
    similarity = np.array([model.graph.similarity_to(item)[items] for item in items])
    links = as_edges(strongest_entries(csr_array(similarity), 2))
    if not links.nnz:
        return ""
    forest = Forest.of(links)
    cluster = forest.clusters(len(_GROUP_COLOURS))
    tree = compact(csr_array((forest.weight, (forest.first, forest.second)), shape=links.shape))
    walks = (
        csgraph.depth_first_order(tree, start, directed=False)[0] for start in range(len(items))
    )
    order = np.array(list(dict.fromkeys(item for walk in walks for item in walk)))
    order = order[np.argsort(cluster[order], kind="stable")]
    place = np.argsort(order)
    edges = links.tocoo()
    axes = _make_axes(0.3 + 0.2 * len(items))
    colours = np.array(_GROUP_COLOURS)[cluster % len(_GROUP_COLOURS)]
    for first, second, weight in zip(edges.row, edges.col, edges.data, strict=True):
        gap = place[second] - place[first]
        if gap > 0:
            colour = colours[first] if cluster[first] == cluster[second] else _GREY
            width = 0.4 + 2 * weight / edges.data.max()
            centre = 0, -(place[first] + gap / 2)
            reach = 2 * (gap / len(items)) ** 0.6
            axes.add_patch(Arc(centre, reach, gap, theta1=-90, theta2=90, color=colour, lw=width))
    axes.scatter(np.zeros(len(items)), -place, 28, colours, zorder=3)
    names = [
        printable(ratings.titles.get(text, text)) for text in ratings.items.texts[items[order]]
    ]
    axes.set_yticks(
        -np.arange(len(items)), [n if len(n) <= 30 else n[:29] + "…" for n in names], fontsize=9
    )
    axes.set(xticks=[], xlim=(-0.05, 1.02), ylim=(-len(items) + 0.4, 0.6), frame_on=False)
    axes.tick_params(length=0)
    return _to_svg(axes)
