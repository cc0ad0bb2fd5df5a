"""Gradient-boosted trees with logistic loss, grown leaf by leaf on histograms (Ke et al., 2017).

scikit-learn's own take five times as long on such small trees, and hold the GIL while several
sets are trained side by side. The tests compare the two.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Floats, stream
from cfgraph.base.compiled import compiled
from cfgraph.base.lanes import add_four
from cfgraph.ranking.reranker.examples import Examples
from cfgraph.ranking.reranker.trees import EVERY_LEAF, LEAVES, SLOTS, Trees

_BINS = 128
_BINNED_EXAMPLES = 20_000  # that the bins' edges are taken from
_HITS_PER_LEAF = 250  # few hits get small trees
_FEWEST_LEAVES = 4
_FEATURE_SHARE = 0.35  # that each tree may read
_SMALLEST_LEAF = 100  # examples
_RIDGE = 30.0
_CHECK_EVERY = 10  # trees
_PATIENCE = 2  # checks without a gain, after which boosting stops


class BoostingSettings(NamedTuple):
    trees: int  # at most
    rate: float


class Boosted(NamedTuple):
    trees: Trees
    gains: Floats  # how much each feature's splits lowered the loss
    improvement: Floats  # of each unseen list's log likelihood
    gain_at_the_top: float = 0.0  # in their first ten items, all together


def boost(
    train: tuple[Examples, Floats],
    unseen: tuple[Examples, Floats],
    growth: BoostingSettings,
    seed: int,
) -> Boosted:
    """Each set of examples comes with its log odds so far, which the trees correct.

    Trees are kept as long as they improve the order within the unseen lists.
    """
    examples, log_odds = train
    leaves = int(np.clip(examples.hits.sum() // _HITS_PER_LEAF, _FEWEST_LEAVES, LEAVES))
    trees = Trees(
        features=np.zeros((growth.trees, leaves - 1), np.int32),
        thresholds=np.full((growth.trees, leaves - 1), np.inf, np.float32),
        survivors=np.full((growth.trees, leaves - 1), EVERY_LEAF, np.uint32),
        leaves=np.zeros((growth.trees, LEAVES), np.float32),
    )
    others, of_others = unseen
    at_best = of_others
    start = others.log_likelihoods(of_others)
    best = Boosted(trees.take(slice(0)), np.zeros(len(examples.features)), start * 0)
    if not (examples.hits.any() and others.hits.any()):
        return best
    grown = _grow_trees(examples, log_odds.astype(np.float32), trees, growth.rate, seed)
    for count, gains in enumerate(grown, 1):
        if count % _CHECK_EVERY:
            continue
        latest = trees.take(slice(count - _CHECK_EVERY, count))
        of_others = of_others + latest.log_odds(others.features)
        improvement = others.log_likelihoods(of_others) - start
        if improvement.sum() > best.improvement.sum():
            best = Boosted(trees.take(slice(count)), gains, improvement)
            at_best = of_others
        elif count >= len(best.trees.leaves) + _PATIENCE * _CHECK_EVERY:
            break
    return best._replace(gain_at_the_top=others.top_gain(at_best) - others.top_gain(unseen[1]))


def _grow_trees(
    examples: Examples, log_odds: Floats, trees: Trees, rate: float, seed: int
) -> Iterator[Floats]:
    """Fills in one tree after another, and yields each feature's gain so far."""
    features = examples.features
    hits = examples.hits
    weights = examples.weights * examples.stands_for
    bins, edges = _binned(features)
    useful = np.union1d(0, np.flatnonzero(np.ptp(features, axis=1) > 0)).astype(np.int32)
    gains = np.zeros(len(features))
    random = stream(seed, "features of trees")
    for tree in range(len(trees.leaves)):
        chances = 1 / (1 + np.exp(-log_odds))
        slopes = np.stack([weights * (hits - chances), weights * chances * (1 - chances)], axis=1)
        read = np.sort(random.permutation(useful)[: int(_FEATURE_SHARE * len(useful)) + 2])
        read = np.resize(read, -(-len(read) // 4) * 4)  # they are counted four at a time
        order = np.arange(len(hits), dtype=np.uint32)
        splits, split_gains, sums = _grow(bins, read, slopes, order, trees.features.shape[1] + 1)
        feature, last_bin, start, middle = splits.T
        # The leaves are stretches of `order`, so their starts put them in order from the left.
        starts = np.sort(np.append(0, middle))
        values = rate * sums[:, 0] / (sums[:, 1] + _RIDGE)
        values = values[np.argsort(np.append(0, middle))].astype(np.float32)
        log_odds[order] += values.repeat(np.diff(starts, append=len(order)))
        on_left = (1 << starts.searchsorted(middle)) - (1 << starts.searchsorted(start))
        trees.features[tree, : len(splits)] = feature
        trees.thresholds[tree, : len(splits)] = edges[feature, last_bin]
        trees.survivors[tree, : len(splits)] = EVERY_LEAF ^ on_left
        trees.leaves[tree, SLOTS[: len(values)]] = values
        gains = gains + np.bincount(feature, split_gains, len(gains))
        yield gains


def _binned(features: Floats) -> tuple[Array, Floats]:
    """features × examples, and features × bins: each bin's largest value."""
    sample = np.sort(features[:, :: max(features.shape[1] // _BINNED_EXAMPLES, 1)], axis=1)
    edges = np.full((len(features), _BINS), np.inf, np.float32)
    edges[:, :-1] = sample[:, np.arange(1, _BINS) * (sample.shape[1] - 1) // _BINS]
    bins = np.empty(features.shape, np.uint8)
    _find_bins(features, edges, bins)
    return bins, edges


@compiled
def _find_bins(features: Array, edges: Array, bins: Array) -> None:
    """A binary search without branches."""
    for row in range(len(features)):
        for at in range(features.shape[1]):
            found = 0
            step = _BINS // 2
            while step:
                found += step if features[row, at] > edges[row, found + step - 1] else 0
                step //= 2
            bins[row, at] = found


@compiled
def _grow(
    bins: Array, read: Array, slopes: Array, order: Array, leaves: int
) -> tuple[Array, Array, Array]:
    """One tree. It sorts `order` so that each leaf is a stretch of it.

    Returns each split's feature, last bin on the left, and the starts of its two sides; each
    split's gain; and each leaf's summed slopes. Leaf k is the right side of split k - 1.
    """
    histograms = np.empty((leaves, len(read), _BINS, 4), np.float32)
    starts = np.zeros(leaves, np.int64)
    stops = np.zeros(leaves, np.int64)
    best = np.zeros((leaves, 3))  # each leaf's gain, place in `read` and last bin
    splits = np.zeros((leaves - 1, 4), np.int64)
    gains = np.zeros(leaves - 1)
    spare = np.empty_like(order)
    stops[0] = len(order)
    _count(bins, read, slopes, order, histograms[0])
    _best_split(histograms[0], best[0])
    grown = 1
    while grown < leaves:
        left = 0
        for leaf in range(grown):
            if best[leaf, 0] > best[left, 0]:
                left = leaf
        if best[left, 0] <= 0:
            break
        right = grown
        feature = read[int(best[left, 1])]
        last_bin = int(best[left, 2])
        rows = order[starts[left] : stops[left]]
        on_left = _partition(bins[feature], last_bin, rows, spare)
        splits[right - 1, 0] = feature
        splits[right - 1, 1] = last_bin
        splits[right - 1, 2] = starts[left]
        splits[right - 1, 3] = starts[left] + on_left
        gains[right - 1] = best[left, 0]
        starts[right] = starts[left] + on_left
        stops[right] = stops[left]
        stops[left] = starts[right]
        # Only the smaller side is counted. The other is what remains of their parent.
        is_left_smaller = 2 * on_left < len(rows)
        counted = rows[:on_left] if is_left_smaller else rows[on_left:]
        _count(bins, read, slopes, counted, histograms[right])
        _subtract(histograms[left].reshape(-1), histograms[right].reshape(-1), is_left_smaller)
        _best_split(histograms[left], best[left])
        _best_split(histograms[right], best[right])
        grown += 1
    sums = np.zeros((grown, 2))
    for leaf in range(grown):
        for at in range(_BINS):
            sums[leaf, 0] += histograms[leaf, 0, at, 0]
            sums[leaf, 1] += histograms[leaf, 0, at, 1]
    return splits[: grown - 1], gains[: grown - 1], sums


@compiled
def _count(bins: Array, read: Array, slopes: Array, rows: Array, histogram: Array) -> None:
    """For each feature and bin: the sums of the two slopes, and the number of examples.

    Four features take turns. One alone would wait for its own last addition to the same bin.
    """
    cells = histogram.reshape(-1)
    for at in range(len(cells)):
        cells[at] = 0
    terms = np.ones((len(rows), 4), np.float32)
    for at in range(len(rows)):
        terms[at, 0] = slopes[rows[at], 0]
        terms[at, 1] = slopes[rows[at], 1]
    for place in range(0, len(read), 4):
        columns = (
            bins[read[place]],
            bins[read[place + 1]],
            bins[read[place + 2]],
            bins[read[place + 3]],
        )
        sums = histogram[place : place + 4].reshape(-1, 4)
        for at in range(len(rows)):
            row = rows[at]
            add_four(sums, columns[0][row], terms, at)
            add_four(sums, _BINS + columns[1][row], terms, at)
            add_four(sums, 2 * _BINS + columns[2][row], terms, at)
            add_four(sums, 3 * _BINS + columns[3][row], terms, at)


@compiled
def _subtract(parent: Array, counted: Array, swaps: bool) -> None:
    """Leaves the left side's histogram in `parent`, and the right side's in `counted`."""
    for at in range(len(parent)):
        rest = parent[at] - counted[at]
        parent[at] = counted[at] if swaps else rest
        counted[at] = rest if swaps else counted[at]


@compiled
def _best_split(histogram: Array, best: Array) -> None:
    best[0] = 0.0
    slope = 0.0
    curvature = 0.0
    examples = 0.0
    for cell in range(_BINS):
        slope += histogram[0, cell, 0]
        curvature += histogram[0, cell, 1]
        examples += histogram[0, cell, 2]
    unsplit = slope**2 / (curvature + _RIDGE)
    for place in range(len(histogram)):
        left_slope = 0.0
        left_curvature = 0.0
        on_left = 0.0
        for cell in range(_BINS - 1):
            left_slope += histogram[place, cell, 0]
            left_curvature += histogram[place, cell, 1]
            on_left += histogram[place, cell, 2]
            if examples - on_left < _SMALLEST_LEAF:
                break
            if on_left >= _SMALLEST_LEAF and histogram[place, cell, 2] > 0:
                gain = left_slope**2 / (left_curvature + _RIDGE) - unsplit
                gain += (slope - left_slope) ** 2 / (curvature - left_curvature + _RIDGE)
                if gain > best[0]:
                    best[0] = gain
                    best[1] = place
                    best[2] = cell


@compiled
def _partition(column: Array, last_bin: int, rows: Array, spare: Array) -> int:
    """Moves the rows of the left side to the front, keeping their order. Returns their number."""
    on_left = 0
    on_right = 0
    for at in range(len(rows)):
        row = rows[at]
        goes_left = column[row] <= last_bin
        rows[on_left] = row  # both are written, which is faster than a branch
        spare[on_right] = row
        on_left += goes_left
        on_right += not goes_left
    for at in range(on_right):
        rows[on_left + at] = spare[at]
    return on_left
