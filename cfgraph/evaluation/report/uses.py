"""For each use of a list: how often it held what was taken, beside the best simple rule."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data.query.query import Query
from cfgraph.model.promises.lists import KNOWN, ListReplay
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import clustered_mean, replay
from cfgraph.ranking.rules import SimpleRules
from cfgraph.ranking.tasks import CART, NEXT
from cfgraph.ranking.value import item_prices

MAILING = "mailing"
REPURCHASES = "mailing with repurchases"
WIDGET = "cart widget"
NEXT_CLICK = "next click"


class Tally(NamedTuple):
    hits: int  # lists of which an item was taken
    worth: float  # of one unit of each such item. NaN without prices


class Use(NamedTuple):
    name: str
    lists: int
    users: int  # who took anything. A guest's order counts as one
    ours: Tally
    rule: str
    of_rule: Tally
    lead_error: float  # the standard error of the difference in hits


def measure_uses(cases: ListReplay, with_repurchases: Query) -> Iterator[Use]:
    rules = SimpleRules(cases.split.train)
    for group, outcomes, *_ in cases.served:
        fold = group.fold
        if group.name == KNOWN:
            name = MAILING
        elif fold.task == NEXT:
            name = NEXT_CLICK
        elif fold.task == CART and group.gates:
            name = WIDGET
        else:
            continue
        # Whoever took nothing is a miss for every list, so they need no further lists.
        has_come = fold.truth.lengths > 0
        if not has_come.any():
            continue
        came = fold.where(has_come)
        use = _compare(name, came, outcomes.items[has_come], rules, cases.query)
        yield use._replace(lists=fold.size)
        if name == MAILING and came.repeats().any():
            lists = replay(cases.engine.ranker, came, with_repurchases).items
            use = _compare(REPURCHASES, came, lists, rules, with_repurchases)
            yield use._replace(lists=fold.size)


def _compare(name: str, fold: Fold, lists: Indices, rules: SimpleRules, query: Query) -> Use:
    prices = item_prices(rules.ratings)

    def find_hits(listed: Indices) -> Flags:
        return fold.hits(listed).sum(axis=1) > 0

    def count(listed: Indices) -> Tally:
        worth = np.nan if prices is None else np.nansum(prices[listed[fold.hits(listed)]])
        return Tally(int(find_hits(listed).sum()), float(worth))

    others = {
        rule: rules.lists(score, fold.task, fold.users, query.filter, query.request.n)
        for rule, score in rules.offered(fold.task, query.filter.include_seen).items()
    }
    best = max(others, key=lambda rule: find_hits(others[rule]).sum())
    _, error = clustered_mean(1.0 * find_hits(lists) - find_hits(others[best]), fold.owner)
    users = len(np.unique(fold.owner))
    return Use(name, fold.size, users, count(lists), best, count(others[best]), error * fold.size)
