"""How strongly a history points to each item, on scales that mean the same for every user."""

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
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


@compiled
def look_up(rows: Floats, indptr: Indices, items: Indices, as_shares: bool, found: Floats) -> None:
    """Fills in each user's scores of their items. A single row holds for all users.

    A share is of all that the user's scores have above their mean, so that scores on any scale
    become a distribution. Minus infinity has no part in it.
    """
    nothing = np.float32(0)
    for user in range(len(indptr) - 1):
        line = rows[min(user, len(rows) - 1)]
        for pair in range(indptr[user], indptr[user + 1]):
            found[pair] = line[items[pair]]
        if not as_shares:
            continue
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
            found[pair] = max(found[pair] - mean, nothing) / excess


@compiled
def with_leaders(indptr: Indices, items: Indices, leaders: Indices) -> tuple[Indices, Indices]:
    """Each user's leaders, without the padding of -1, and then their items."""
    led_ptr = np.zeros(len(indptr), np.int32)
    led = np.empty(len(items) + leaders.size, np.int32)
    filled = 0
    for user in range(len(leaders)):
        for own in (leaders[user], items[indptr[user] : indptr[user + 1]]):
            for item in own:
                led[filled] = item
                filled += item >= 0
        led_ptr[user + 1] = filled
    return led_ptr, led[:filled]


@compiled
def against_leaders(raw: Floats, led_ptr: Indices, indptr: Indices) -> tuple[Floats, Floats]:
    """For each user's items after the leaders: a signal over its mean on those, and that mean.

    So a signal means the same for every user, under any filter, and on a graph of more rows.
    """
    relative = np.empty((len(raw), indptr[-1]), np.float32)
    levels = np.empty((len(raw), indptr[-1]), np.float32)
    for row in range(len(raw)):
        for user in range(len(indptr) - 1):
            shift = led_ptr[user + 1] - indptr[user + 1]
            leaders = raw[row, led_ptr[user] : indptr[user] + shift]
            total = np.float32(0)
            for signal in leaders:
                total += abs(signal)
            level = np.float32(np.maximum(total / max(len(leaders), 1), 1e-12))
            for pair in range(indptr[user], indptr[user + 1]):
                relative[row, pair] = raw[row, pair + shift] / level
                levels[row, pair] = level
    return relative, levels
