"""Affinity: how strongly a history of interactions points to each item."""

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.data.histories import Histories, History
from cfgraph.learners.predict.explanation import declared_contributions, strongest
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.ranking.new_items import content_parts, put_unsold_last

_CACHED_CELLS = 700_000


def affinity(trained: TrainedLearner, histories: Histories) -> Floats:
    """users × items. A user without a history gets the popular items."""
    scores = _learned(trained, histories)
    put_unsold_last(trained.graph, histories, scores)
    return scores


def _learned(trained: TrainedLearner, histories: Histories) -> Floats:
    size = trained.graph.size
    scores = trained.ask("complete_batch", trained.batch(histories), (histories.size, size))
    if scores is None:
        tasks = (trained.task(trained.view(), histories.history(u)) for u in range(histories.size))
        scores = [trained.ask("complete", task.about(np.arange(size)), (size,)) for task in tasks]
    scores = np.ascontiguousarray(scores, np.float32)
    scores[histories.indptr[1:] == histories.indptr[:-1]] = trained.graph.popularity[0]
    return scores


def affinity_reasons(
    trained: TrainedLearner, history: History, items: Indices, among: Flags | bool = True
) -> Indices:
    """For each item, the entry of the history that points to it most, or -1."""
    task = trained.task(trained.view(), history).about(items)
    contributions = declared_contributions(trained, task)
    described = content_parts(trained.graph, history.items, items)
    return strongest(
        task, (described if contributions is None else contributions + described) * among
    )


def rows_at_once(trained: TrainedLearner) -> int:
    """Few enough rows of scores to stay in cache, unless a matrix product wants more."""
    size = trained.graph.size
    for_products = min(128, 20_000_000 // size) if uses_matrix_products(trained) else 1
    return min(max(_CACHED_CELLS // size, for_products, 1), 256)


def uses_matrix_products(trained: TrainedLearner) -> bool:
    return any(
        isinstance(part, np.ndarray) and part.ndim == 2 and min(part.shape) > 2
        for part in trained.state.values()
    )
