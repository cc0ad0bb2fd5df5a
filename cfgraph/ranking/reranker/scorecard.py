"""The pipeline beside the simple rules, on the backtest's lists. Whichever is better is served."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.ranking.backtest.metrics import clustered_mean
from cfgraph.ranking.backtest.replay import Outcomes
from cfgraph.ranking.pipeline import FAVOURITES, MAIN_SCORERS
from cfgraph.ranking.reranker.reranker import FIRST_STAGE, TREES, Reranker, Score
from cfgraph.ranking.reranker.training import Judged

_DEPTH = 10
_FEWEST_TEACHERS = 100  # users with a hit to find; trees that learned from fewer are not trusted
_FEWEST_JUDGES = 10


def scored(judged: Sequence[Judged], reranker: Reranker, with_own: bool) -> Score | None:
    """Ours is kept unless another order beats it by more than a standard error."""
    first = judged[0].part
    main = MAIN_SCORERS[first.fold.question]
    others = [name for name in first.shortlist.scores if with_own or name != FAVOURITES]

    def outcomes(order: str) -> Outcomes:
        serving = replace(reranker, scorecard=(Score.serving(order, with_own),))
        return Outcomes.joined([each.outcomes(serving, _DEPTH, with_own) for each in judged])

    found = {name: outcomes(name) for name in others}
    counts = found[main].relevant > 0
    users = np.concatenate([each.part.fold.owner for each in judged])[counts]
    judges = len(np.unique(users))
    if judges < _FEWEST_JUDGES:
        return None
    ours = main
    if reranker.trees is not None:
        found[TREES] = outcomes(TREES)
        ours = TREES if judges >= _FEWEST_TEACHERS else main
    ndcg: dict[str, Floats] = {name: each.ndcg()[counts] for name, each in found.items()}
    means = {name: float(values.mean()) for name, values in ndcg.items()}
    best = max(means, key=means.__getitem__)
    gain, error = clustered_mean(ndcg[best] - ndcg[ours], users)
    served = best if gain > error else ours
    rule = max((name for name in others if name != FIRST_STAGE), key=means.__getitem__)
    ours = served if served in (TREES, FIRST_STAGE) else ours
    return Score(with_own, int(counts.sum()), means[ours], rule, means[rule], served)
