"""How strongly a history points to each item, on scales that mean the same for every user."""

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.compiled import compiled
from cfgraph.data.histories import Histories, History
from cfgraph.learners.predict.explanation import declared_contributions, strongest
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.ranking.new_items import content_parts, put_unsold_last

_CACHED_CELLS = 700_000


def affinity(trained: TrainedLearner, histories: Histories) -> Floats:
    """users × items. A user without a history gets the popular items."""
    scores = learner_scores(trained, histories)
    put_unsold_last(trained.graph, histories, scores)
    return scores


def learner_scores(trained: TrainedLearner, histories: Histories) -> Floats:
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


def shares_at(rows: Floats, indptr: Indices, items: Indices) -> Floats:
    """Each user's items' shares of all that the user's scores have above their mean.

    Scores on any scale so become a distribution. Minus infinity has no part in it.
    """
    shares = np.empty(len(items), np.float32)
    _shares_at(rows, indptr, items, shares)
    return shares


@compiled
def _shares_at(rows: Array, indptr: Array, items: Array, shares: Array) -> None:
    nothing = np.float32(0)
    for user in range(len(rows)):
        line = rows[user]
        total = nothing
        count = np.int32(0)
        for item in range(len(line)):
            is_finite = line[item] > -np.float32(np.inf)
            total += line[item] if is_finite else nothing
            count += np.int32(is_finite)
        mean = total / np.float32(count + (count == 0))
        excess = np.float32(1e-30)
        for item in range(len(line)):
            excess += line[item] - mean if line[item] > mean else nothing
        for pair in range(indptr[user], indptr[user + 1]):
            shares[pair] = max(line[items[pair]] - mean, nothing) / excess


def against_leaders(raw: Floats, indptr: Indices, is_leader: Flags) -> tuple[Floats, Floats]:
    """For the pairs that are no leaders: each signal over its mean on the leaders, and that mean.

    So a signal means the same for every user, under any filter, and on a graph of more rows.
    """
    relative, levels = np.empty((2, len(raw), np.count_nonzero(~is_leader)), np.float32)
    _against_leaders(raw, indptr, is_leader, relative, levels)
    return relative, levels


@compiled
def _against_leaders(
    raw: Array, indptr: Array, is_leader: Array, relative: Array, levels: Array
) -> None:
    for row in range(len(raw)):
        column = 0
        for user in range(len(indptr) - 1):
            first = indptr[user]
            total = np.float32(0)
            while first < indptr[user + 1] and is_leader[first]:
                total += abs(raw[row, first])
                first += 1
            level = np.float32(max(total / max(first - indptr[user], 1), 1e-12))
            for pair in range(first, indptr[user + 1]):
                relative[row, column] = raw[row, pair] / level
                levels[row, column] = level
                column += 1
