"""The pipeline against simple rules on the backtest's lists. It only reports, and picks nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.request import Request
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.recorded import RecordedLists
from cfgraph.ranking.backtest.replay import ndcg
from cfgraph.ranking.pipeline import ScorecardLine
from cfgraph.ranking.rules import SimpleRules

_DEPTH = 10
_MOST_LISTS = 500  # of a fold, on which the rules are tried
_FEWEST_LISTS = 10


class RuleScores(NamedTuple):
    """The rules on some lists of a fold."""

    with_own: bool  # whether the lists may hold what the user already has
    places: Indices  # of the lists that had something to find
    relevant: Indices  # how much
    by_rule: dict[str, Floats]  # each list's NDCG


def score_rules(rules: SimpleRules, fold: Fold, offered: ItemFilter) -> list[RuleScores]:
    """Without the users' own items, and with them if the filter offers them."""
    found = []
    for with_own in sorted({False, offered.include_seen}):
        own = replace(offered, include_seen=with_own, values=None)
        relevant = fold.relevant(own)
        places = np.flatnonzero(relevant)[:_MOST_LISTS]
        some = fold.take(places)
        by_rule = {
            name: ndcg(
                some.hits(rules.lists(rule, fold.task, some.users, own, _DEPTH)), relevant[places]
            )
            for name, rule in rules.offered(fold.task, with_own).items()
        }
        found.append(RuleScores(with_own, places, relevant[places], by_rule))
    return found


def compare(
    about: str,
    parts: Sequence[tuple[RecordedLists, RuleScores]],
    graph: ItemGraph,
    offered: ItemFilter,
) -> ScorecardLine | None:
    """One line, from the same kind of lists in several folds. None where they are too few."""
    if sum(len(scores.places) for _, scores in parts) < _FEWEST_LISTS:
        return None
    lists = RecordedLists.join([recorded.take(scores.places) for recorded, scores in parts])
    first = parts[0][1]
    hits = lists.replay(
        graph, Request(n=_DEPTH), replace(offered, include_seen=first.with_own)
    ).hits
    ours = ndcg(hits, np.concatenate([scores.relevant for _, scores in parts]))
    means = {
        name: float(np.concatenate([scores.by_rule[name] for _, scores in parts]).mean())
        for name in first.by_rule
    }
    rule = max(means, key=means.__getitem__)
    about += ", with repeats" * first.with_own
    return ScorecardLine(about, lists.size, float(ours.mean()), rule, means[rule])
