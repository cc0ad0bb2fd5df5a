"""The top N of each row of scores, with ties going to the more popular item."""

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices
from cfgraph.base.compiled import compiled
from cfgraph.graph.cooccurrence.products import select

_INSERTION_LIMIT = 160
_LONG_LIST = 40
_STRIDE = 128


def in_order(items: Indices, scores: Floats, support: Floats) -> Indices:
    """Positions from best to worst: by score, then popularity, then index."""
    order = (-scores).argsort()
    ranked = scores[order]
    if (ranked[1:] < ranked[:-1]).all():  # no ties, and one key sorts five times as fast
        return order
    return np.lexsort((items, -support[items], -scores))


def best_of_row(scores: Floats, n: int, support: Floats) -> Indices:
    """The best n of the finite scores, in no particular order. It suits a long list."""
    bar = np.partition(scores, -n)[-n] if n < len(scores) else -np.inf
    open_ = np.flatnonzero(scores >= bar if bar > -np.inf else scores > bar).astype(np.int32)
    return open_ if len(open_) <= n else open_[in_order(open_, scores[open_], support)[:n]]


def top_n(scores: Floats, n: int, support: Floats) -> tuple[Indices, Floats]:
    """Items and scores, both rows × n. A row with too few finite scores ends in -1 and -inf."""
    items = np.empty((len(scores), n), np.int32)
    best = np.empty(items.shape, np.float32)
    items.fill(-1)
    best.fill(-np.inf)
    if n > _INSERTION_LIMIT:
        for row, line in enumerate(scores):
            chosen = best_of_row(line, n, support)
            chosen = chosen[in_order(chosen, line[chosen], support)]
            items[row, : len(chosen)] = chosen
            best[row, : len(chosen)] = line[chosen]
    elif n:
        _top_n(scores, support, items, best)
    return items, best


@compiled
def _first_bar(line: Array, n: int) -> np.float32:
    """A score that at least n items reach, which spares a long list most of its insertions."""
    lanes = 3 * n
    bar = np.float32(-3.4e38)
    if n < _LONG_LIST or len(line) < 2 * lanes:
        return bar
    peaks = np.empty(lanes, np.float32)
    for at in range(lanes):
        peaks[at] = bar
    for start in range(0, len(line), lanes):
        part = line[start : start + lanes]
        for at in range(len(part)):
            peaks[at] = part[at] if part[at] > peaks[at] else peaks[at]
    return np.float32(select(peaks, lanes, lanes - n))


@compiled
def _reaching(scores: Array, bar: np.float32) -> np.int32:
    count = np.int32(0)
    for at in range(len(scores)):
        count += np.int32(scores[at] >= bar)
    return count


@compiled
def _top_n(scores: Array, support: Array, items: Array, best: Array) -> None:
    last = items.shape[1] - 1
    size = scores.shape[1]
    for row in range(len(scores)):
        chosen = items[row]
        values = best[row]
        bar = _first_bar(scores[row], last + 1)
        for start in range(0, size, _STRIDE):
            part = scores[row, start : start + _STRIDE]
            # Counting vectorises, and once the list is full almost every stride counts zero.
            if _reaching(part, bar) == 0:
                continue
            for at in range(len(part)):
                score = part[at]
                place = last + 1
                if score < bar:
                    continue
                while place and (
                    score > values[place - 1]
                    or (
                        score == values[place - 1]
                        and support[start + at] > support[chosen[place - 1]]
                    )
                ):
                    place -= 1
                    if place < last:
                        chosen[place + 1] = chosen[place]
                        values[place + 1] = values[place]
                if place <= last:
                    chosen[place] = start + at
                    values[place] = score
                    bar = max(bar, values[last])
