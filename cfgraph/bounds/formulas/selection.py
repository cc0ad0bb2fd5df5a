"""A stability bound on all unrated pairs that stays a theorem when users choose what they rate.

Each rating is held out independently, with probability ε. T is the kept ratings, and U the unrated
pairs. Everything here is given T. A refit on T has a loss ℓ in [0, 1] on each pair outside T, and
that pair is held out with some probability p, or else lies in U.

Each such pair gets two weights in [0, 1] from T: a is the share of it that the bound covers, and r
its weight as evidence. Over the pairs of any one loss, g = Σpr / Σ(1 - p)a says how well the
evidence represents them.

Premise. Pairs are rated independently, and no loss has a g that is more than G times lower than
that of a smaller loss.

The theorem holds for any a and r. `weigh` chooses them so that g does not depend on how active the
users or how popular the items are, which leaves G to the selection beyond that.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from cfgraph.base.arrays import Floats, Indices
from cfgraph.bounds.formulas.betting import least_refuted

HELD_OUT = 0.2  # ε
_COUNT_STEP = 0.02  # counts within 2% of each other are one kind, so there are a few hundred
_LARGEST_SHARE = 0.99  # the odds of a user who rated everything stay finite
_SWEEPS = 15  # enough for the odds to settle to three digits
# Pairs below the floor are expected to lack this many held-out ratings. A lower floor covers more
# pairs with less evidence, and from 15 to 60 the bound hardly moves. Any floor from T is valid.
_MISSING_RATINGS = 30
_STAKES = 0.9 / 2.0 ** np.arange(8)
_STAKE_SHARES = _STAKES / _STAKES.sum()  # a bold stake is nearly always the best


class PairWeights(NamedTuple):
    """a and r, as tables over the kinds of users and of items."""

    user_kind: Indices
    item_kind: Indices
    shares: Floats  # a
    evidence: Floats  # r
    total: float  # Σa over the pairs outside T
    squares: float  # Σa² over them

    def covered(self, users: Indices, items: Indices) -> Floats:
        return self.shares[self.user_kind[users], self.item_kind[items]]

    def as_evidence(self, users: Indices, items: Indices) -> Floats:
        return self.evidence[self.user_kind[users], self.item_kind[items]]


class _Kinds(NamedTuple):
    """The users, or the items, grouped by their number of kept ratings."""

    of_each: Indices
    ratings: Floats  # that number, for each kind
    sizes: Indices

    @classmethod
    def group(cls, indices: Indices, size: int) -> "_Kinds":
        counts = np.bincount(indices, minlength=size)
        steps = np.round(np.log1p(counts) / _COUNT_STEP)
        _, of_each, sizes = np.unique(steps, return_inverse=True, return_counts=True)
        return cls(of_each, np.bincount(of_each, counts) / sizes, sizes)

    @property
    def active(self) -> Indices:
        """The sizes without those who have no kept rating: only held-out ones say they exist."""
        return self.sizes * (self.ratings > 0)

    @property
    def bands(self) -> Indices:
        """For each kind, a number that rises where the count doubles. No band is all inactive."""
        counts = np.maximum(self.ratings, self.ratings[self.ratings > 0].min())
        return np.unique(np.floor(np.log2(counts)), return_inverse=True)[1]


def weigh(users: Indices, items: Indices, shape: tuple[int, int]) -> PairWeights:
    """From the pairs of T, without an array of all pairs.

    Let o(m, n) be the odds of being rated that fit a user with m kept ratings and an item with n:
    a factor for the user, times one for the item (Rasch's model), times one for the block of pairs
    whose counts lie in the same two bands. Without that, light users who never rate rare items
    would be taken to do so, and their unseen errors there would count as covered. With a floor f:

        a = min(1, o(m, n) / f),   r = min(1, f / o(m + 1, n + 1))

    Counts are noisy, and a Poisson count n with mean λ has E[λ r(n)] = E[n r(n - 1)]. So adding 1
    in r, and only there, makes E[pr] proportional to E[(1 - p)a] however rare the item really is.
    The block's count gets 1 more in r too.
    """
    by_user = _Kinds.group(users, shape[0])
    by_item = _Kinds.group(items, shape[1])
    kept = np.zeros((len(by_user.sizes), len(by_item.sizes)), np.int64)
    np.add.at(kept, (by_user.of_each[users], by_item.of_each[items]), 1)
    outside = np.outer(by_user.sizes, by_item.sizes) - kept
    if not len(users):
        nothing = np.zeros(outside.shape)
        return PairWeights(by_user.of_each, by_item.of_each, nothing, nothing, 0.0, 0.0)
    user_factors: Floats = np.ones(len(by_user.sizes))
    for _ in range(_SWEEPS):
        item_factors = _fit_factors(by_item.ratings, user_factors, by_user.active)
        user_factors = _fit_factors(by_user.ratings, item_factors, by_item.active)
    product = np.outer(user_factors, item_factors)
    block_factors, blocks_with_one_more = _fit_blocks(kept, product, by_user, by_item)
    odds = block_factors * product
    with_one_more = blocks_with_one_more * np.outer(
        _fit_factors(by_user.ratings + 1, item_factors, by_item.active),
        _fit_factors(by_item.ratings + 1, user_factors, by_user.active),
    )
    floor = _find_floor(with_one_more[odds > 0], outside[odds > 0])
    shares = np.minimum(odds / floor, 1)
    return PairWeights(
        user_kind=by_user.of_each,
        item_kind=by_item.of_each,
        shares=shares,
        evidence=np.minimum(floor / with_one_more, 1),
        total=float(np.sum(outside * shares)),
        squares=float(np.sum(outside * shares**2)),
    )


def _fit_factors(ratings: Floats, others: Floats, sizes: Indices) -> Floats:
    """For each count, the factor x at which (1 - ε) Σ xy / (1 + xy) over the others equals it."""
    wanted = np.minimum(ratings / (1 - HELD_OUT), _LARGEST_SHARE * sizes.sum())
    factors = np.zeros(len(ratings))
    for _ in range(_SWEEPS):  # Newton's steps rise to the root of a concave function from below
        unrated = 1 / (1 + np.outer(factors, others))
        factors += (wanted - (1 - unrated) @ sizes) / (unrated**2 @ (others * sizes))
    return factors


def _fit_blocks(kept: Indices, odds: Floats, users: _Kinds, items: _Kinds) -> tuple[Floats, Floats]:
    """The factors on `odds` that fit each block's kept ratings, and those that fit one more."""
    pairs = np.outer(users.active, items.active)
    blocks = np.add.outer(users.bands * len(items.sizes), items.bands)
    factors = np.zeros((2, *odds.shape))
    for block in np.unique(blocks):
        own = blocks == block
        counts = kept[own].sum() + np.array([0.0, 1.0])
        factors[:, own] = _fit_factors(counts, odds[own], pairs[own])[:, None]
    return factors[0], factors[1]


def _find_floor(odds: Floats, pairs: Indices) -> float:
    """The f that solves ε Σ (f - o)₊ = 30, where so many `pairs` have each of the odds."""
    order = np.argsort(odds)
    order = order[pairs[order] > 0]
    # The k lowest odds alone give an f that is too high, except for the right k.
    totals = _MISSING_RATINGS / HELD_OUT + np.cumsum((pairs * odds)[order])
    return float(np.min(totals / np.cumsum(pairs[order]))) if len(order) else 1.0


def mean_limit(losses: Floats, weights: Floats, odds_ratio: float, delta: float) -> float:
    """A limit μ̂ on μ* = Σ(1 - p)aℓ / Σ(1 - p)a, where p is a pair's chance of being held out.

    `losses` and `weights` are ℓ and r of the held-out ratings, and `odds_ratio` is G. With
    φ(x) = max(x, x/G), μ̂ is the least μ at which this reaches 1/δ, or else 1:

        W(μ) = a weighted mean, over eight stakes s, of Π (1 - s.r.φ(ℓ - μ))

    Proof. By the premise, some c has g ≥ c where ℓ > μ*, and g ≤ cG elsewhere, so gφ(x) ≥ cx. Then
    Σ p.r.φ(ℓ - μ*) ≥ c Σ(1 - p)a(ℓ - μ*) = 0, and each product has an expectation of at most 1.
    W rises with μ, so by Markov's inequality μ* ≤ μ̂, except with probability δ.

    The same holds if each held-out rating is used only with a probability t that T decides, and
    has a weight in proportion to r/t, of at most 1.
    """

    def is_refuted(mean: float) -> bool:
        excess = losses - mean
        bets = weights * np.maximum(excess, excess / odds_ratio)
        wealth = np.log1p(-_STAKES[:, None] * bets).sum(axis=1)
        return bool(logsumexp(wealth, b=_STAKE_SHARES) >= math.log(1 / delta))

    return least_refuted(is_refuted)


def covered_limit(mean: float, covered: float, squares: float, delta: float) -> float:
    """Σ_U aℓ ≤ μ* Σ_U a + √(ln(1/δ) Σa² / 2), for `covered` = Σ_U a and a limit `mean` on μ*.

    Σ_U a(ℓ - μ*) is a sum of independent terms, one for each pair outside T, with mean 0 and ranges
    of at most a. This is Hoeffding's inequality for it.
    """
    return min(mean * covered + math.sqrt(math.log(1 / delta) * squares / 2), covered)
