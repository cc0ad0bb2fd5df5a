"""The selection-stability bound: one refit beside held-out and unrated pairs, and the premise.

`formulas/selection.py` has the notation. Nothing that is measured depends on G or δ, so a model
measures once.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats, Indices, pointers, slices, stream, with_values
from cfgraph.base.errors import counted
from cfgraph.base.memo import Memo
from cfgraph.base.spelling import option
from cfgraph.base.threads import beside
from cfgraph.bounds import wording
from cfgraph.bounds.bound import Bound, Value
from cfgraph.bounds.formulas.betting import mean_upper_bound
from cfgraph.bounds.formulas.losses import from_distance, loss_range, to_metric
from cfgraph.bounds.formulas.selection import (
    HELD_OUT,
    PairWeights,
    covered_limit,
    mean_limit,
    weigh,
)
from cfgraph.bounds.proved import premises
from cfgraph.data.histories import Histories
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.users import Users
from cfgraph.graph.building import build_graph, with_parts
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.view import GraphView
from cfgraph.learners.predict.search import open_grid
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import Predictors
from cfgraph.plugin import Learner

METRICS = ("rmse", "mae")
# Each user costs a solve. Beyond these sizes samples stand in, at some cost in tightness.
_MOST_USERS = 2500  # whose held-out ratings are bet on
_MOST_PAIRS = 1_000_000  # unrated ones, to visit them all
_DRAWN_USERS = 1500
_DRAWN_ITEMS = 30  # for each of them
_USERS_PER_JOB = 32
_RANKED_USERS = 300  # enough for a dozen held-out ratings in most tenths
_TENTHS = 10
_SMALL_GRID = 100  # settings: sharing δ over them adds about 5% to the bound
NAME = "selection-stability"
NEW_USER = "it is about the model's users, and this user is not one of them"
SOME_ITEMS = "it is about the whole catalogue, and not about the allowed items"
_SAMPLES_SHARE = 0.2  # of δ, where the unrated pairs are sampled
_BETS_SHARE = 0.9  # of the rest: the unrated pairs are many, so their own term needs little
_ONE_SIDED = 0.95  # of the ratings in one half of the scale: users then give only their favourites
_ASK = "`cfgraph ask`"


class UnratedLosses(NamedTuple):
    """Means over U in one metric's loss: one exact value, or one for each independent draw."""

    apart: Floats  # a times the loss of the served prediction against the refit's
    uncovered: Floats  # 1 - a times the served prediction's worst possible loss
    worst: float  # the served prediction's worst possible loss


class SelectionEvidence(NamedTuple):
    errors: Floats  # the refit's absolute errors on the held-out ratings that are bet on
    weights: Floats  # their r
    unrated: int  # |U|
    covered: float  # Σ_U a
    squares: float  # Σa² outside T
    losses: dict[str, UnratedLosses]  # by metric
    is_sampled: bool
    choices: int  # the settings that the refit could have had, which share δ
    evened_error: float  # the held-out MAE, with each tenth of closeness to the history alike


class UserItemPairs(NamedTuple):
    user: Indices
    item: Indices


def measure(
    served: Predictors, ratings: Ratings, untuned: Learner, is_tuned: bool
) -> SelectionEvidence:
    """Some pair must be unrated. `untuned` has only the settings that no rating chose."""
    config = served.trained.graph.config
    is_held = pair_hash(ratings, config.seed, "held out") < HELD_OUT
    kept = ratings.with_pairs(~is_held)
    graph = with_parts(build_graph(kept, config), untuned.needs)
    learner = untuned
    choices = 1
    if is_tuned:
        learner, choices = _settle(untuned, served.trained.learner, graph)
    refit = Predictors(TrainedLearner.of(graph, learner), Histories.of(kept))
    weights = weigh(kept.pairs().user, kept.pairs().item, kept.matrix.shape)
    held = ratings.pairs().take(is_held)
    covered = weights.total - weights.covered(held.user, held.item).sum()

    chances, bet_weights = _thin(weights, kept, held)
    is_bet = pair_hash(ratings, config.seed, "thinned")[is_held] < chances
    count = int(count_unrated(ratings).sum())
    is_sampled = count > _MOST_PAIRS or len(ratings.users) > _MOST_USERS
    if is_sampled:
        unrated = draw_unrated(ratings, _DRAWN_USERS, _DRAWN_ITEMS, config.seed)
    else:
        unrated = _every_unrated(ratings)

    is_visited = np.isin(held.user, np.union1d(held.user[is_bet], unrated.user))
    visited = held.take(is_visited)
    both = UserItemPairs(
        np.append(visited.user, unrated.user), np.append(visited.item, unrated.item)
    )
    on_held, on_unrated = np.split(predict_pairs(refit, kept, both), [len(visited.user)])
    errors = np.abs(on_held - visited.value)

    predictions = predict_pairs(served, ratings, unrated)
    shares = weights.covered(*unrated)
    draws = _DRAWN_USERS if is_sampled else 1
    losses = {}
    for metric in METRICS:
        apart = shares * from_distance(metric, np.abs(predictions - on_unrated))
        worst = from_distance(metric, ratings.scale.farthest(predictions))
        losses[metric] = UnratedLosses(
            apart=apart.reshape(draws, -1).mean(axis=1),
            uncovered=((1 - shares) * worst).reshape(draws, -1).mean(axis=1),
            worst=float(worst.mean()),
        )
    return SelectionEvidence(
        errors=errors[is_bet[is_visited]],
        weights=bet_weights[is_bet],
        unrated=count,
        covered=max(float(covered), 0.0),
        squares=weights.squares,
        losses=losses,
        is_sampled=is_sampled,
        choices=choices,
        evened_error=_evened_error(kept, visited, errors, config.seed),
    )


def _settle(untuned: Learner, tuned: Learner, graph: ItemGraph) -> tuple[Learner, int]:
    """The refit's settings, and the size of a set that holds them and that the kept ratings decide.

    Tuning saw the held-out ratings, so its choice may be used only if δ is shared over its grid.
    That is cheap for a small grid. With a large one, the untuned settings give the tighter bound.
    """
    grid = open_grid(untuned, GraphView(graph, None, {*untuned.needs, "prior"}), fixed=())
    options = {name: [*values, getattr(untuned.settings, name)] for name, values in grid.items()}
    choices = math.prod(map(len, options.values()))
    if choices > _SMALL_GRID:
        return untuned, 1
    chosen = {name: getattr(tuned.settings, name) for name in options}
    in_grid = {name: value for name, value in chosen.items() if value in options[name]}
    return untuned.with_settings(**in_grid), choices


def pair_hash(ratings: Ratings, seed: int, purpose: str) -> Floats:
    """A number in [0, 1) for each rating, from its two ids alone.

    So neither its value nor any other row decides whether it is held out, and an update holds out
    the same ratings again.
    """
    random = stream(seed, purpose)
    users = pd.util.hash_array(ratings.users.texts, hash_key=random.bytes(8).hex())
    items = pd.util.hash_array(ratings.items.texts, hash_key=random.bytes(8).hex())
    pairs = ratings.pairs()
    return (pd.util.hash_array(users[pairs.user] + items[pairs.item]) >> 11) / 2.0**53


def _thin(weights: PairWeights, kept: Ratings, held: Rows) -> tuple[Floats, Floats]:
    """Each held-out rating's chance t of being bet on, and its weight then.

    Most have a small r, so that drawing them in proportion to it loses little.
    """
    own = weights.as_evidence(held.user, held.item)
    if np.count_nonzero(kept.has_entries) <= _MOST_USERS:
        return np.ones(len(own)), own
    pairs = kept.pairs()
    expected = weights.as_evidence(pairs.user, pairs.item).sum() * HELD_OUT / (1 - HELD_OUT)
    factor = _MOST_USERS / expected
    return np.minimum(factor * own, 1), np.maximum(own, 1 / factor) * min(factor, 1)


def count_unrated(ratings: Ratings) -> Indices:
    """For each user. Those whose rows a split hides are no users of the model, and have none."""
    lengths = Histories.of(ratings).lengths.astype(np.int64)
    return (len(ratings.items) - lengths) * (lengths > 0)


def _every_unrated(ratings: Ratings) -> UserItemPairs:
    histories = Histories.of(ratings)
    everything = np.arange(len(ratings.items), dtype=np.int32)
    counts = count_unrated(ratings)
    rows = np.flatnonzero(counts).tolist()
    each = [np.delete(everything, histories.history(row).items) for row in rows]
    return UserItemPairs(np.arange(histories.size).repeat(counts), np.concatenate(each))


def draw_unrated(ratings: Ratings, users: int, items: int, seed: int) -> UserItemPairs:
    """Uniform draws from the unrated pairs: so many users, with repeats, and `items` for each."""
    histories = Histories.of(ratings)
    random = stream(seed, "unrated pairs")
    counts = count_unrated(ratings)
    rows = random.choice(len(counts), users, p=counts / counts.sum())
    drawn = []
    for row in rows.tolist():
        rated = histories.history(row).items
        places = random.integers(counts[row], size=items)
        drawn.append(places + np.searchsorted(rated - np.arange(len(rated)), places, "right"))
    return UserItemPairs(rows.repeat(items), np.concatenate(drawn).astype(np.int32))


def predict_pairs(predictors: Predictors, ratings: Ratings, pairs: UserItemPairs) -> Floats:
    """Each user's history is their row of `ratings`."""
    order = np.argsort(pairs.user, kind="stable")
    rows, counts = np.unique(pairs.user, return_counts=True)
    starts = pointers(counts)
    users = Users(ratings).batch(rows)
    predictions = np.zeros(len(order))

    def fill(places: Indices) -> None:
        for place, user in zip(places, predictors.each(users.take(places)), strict=True):
            own = order[starts[place] : starts[place + 1]]
            predictions[own] = user.predict(pairs.item[own])

    beside(fill, *predictors.trained.jobs(users.histories.lengths, _USERS_PER_JOB), "Refitting")
    return predictions


def _evened_error(kept: Ratings, held: Rows, errors: Floats, seed: int) -> float:
    """Most held-out items are close to the user's history, while unrated ones are spread evenly."""
    rows = stream(seed, "ranked users").permutation(np.unique(held.user))[:_RANKED_USERS]
    totals = np.zeros(_TENTHS)
    counts = np.zeros(_TENTHS)
    for row, closeness in zip(rows, _closeness(kept, rows), strict=True):
        own = slice(*np.searchsorted(held.user, [row, row + 1]))
        others = np.sort(np.delete(closeness, Histories.of(kept).history(row).items))
        tenths = _TENTHS * np.searchsorted(others, closeness[held.item[own]]) // len(others)
        totals += np.bincount(tenths, errors[own], _TENTHS)
        counts += np.bincount(tenths, minlength=_TENTHS)
    return float(np.mean(totals[counts > 0] / counts[counts > 0])) if counts.any() else 0.0


def _closeness(kept: Ratings, rows: Indices) -> Iterator[Floats]:
    """For each user, every item's summed cosine with their items, by who rated them."""
    matrix = kept.matrix
    support = np.bincount(matrix.indices, minlength=matrix.shape[1])
    ones = with_values(matrix, np.ones(matrix.nnz, np.float32))
    unit = with_values(matrix, (support[matrix.indices] ** -0.5).astype(np.float32))
    for span in slices(len(rows), _USERS_PER_JOB):
        yield from (unit.T @ (unit @ ones[rows[span]].toarray().T)).T


class _Limit(NamedTuple):
    found: Value  # its complexity is the distance between the refit and the served predictions
    of_refit: float  # the value without that distance


@dataclass(frozen=True, eq=False)
class SelectionBounds:
    """About all the unrated pairs of a model's users. Nothing is computed until it is asked for."""

    served: Predictors
    ratings: Ratings
    untuned: Learner
    is_tuned: bool
    _memo: Memo = field(default_factory=Memo, init=False)

    @property
    def is_available(self) -> bool:
        """It needs every rating in this process, and something unrated."""
        rows = self.served.trained.graph.rows
        has_all = rows.is_whole and len(self.ratings) >= len(rows.ratings)
        return has_all and self.ratings.scale.width > 0 and bool(count_unrated(self.ratings).any())

    @property
    def _evidence(self) -> SelectionEvidence:
        parts = self.served, self.ratings, self.untuned, self.is_tuned
        return self._memo.get(NAME, lambda: measure(*parts))

    def bounds(self, odds_ratio: float, delta: float, faults: Sequence[str] = ()) -> list[Bound]:
        """`faults` say why it is not about what was asked. `m` and `u` are left to the caller."""
        if not self.is_available:
            return []
        limits = {metric: self._limit(metric, odds_ratio, delta) for metric in METRICS}
        faults = [*faults, *self._refutations(limits["mae"])]
        return [self._row(limit.found, odds_ratio, delta, faults) for limit in limits.values()]

    def _limit(self, metric: str, odds_ratio: float, delta: float) -> _Limit:
        """With h served, ℓ the refit's loss, d their distance, and all means over U:

            MAE ≤ mean aℓ + mean ad + mean (1 - a).worst(h)
            RMSE² ≤ (√mean aℓ + √mean ad²)² + mean (1 - a).worst(h)

        These are the triangle inequality, so h may be anything. Only ℓ is unknown.
        """
        evidence = self._evidence
        ceiling = loss_range(metric, self.ratings.scale)
        for_samples = delta * _SAMPLES_SHARE * evidence.is_sampled
        for_refit = (delta - for_samples) / evidence.choices
        losses = from_distance(metric, evidence.errors) / ceiling
        mean = mean_limit(losses, evidence.weights, odds_ratio, _BETS_SHARE * for_refit)
        covered = covered_limit(
            mean, evidence.covered, evidence.squares, (1 - _BETS_SHARE) * for_refit
        )
        refit = to_metric(metric, ceiling * covered / evidence.unrated)

        def limit_mean(values: Floats) -> float:
            if not evidence.is_sampled:
                return float(values.mean())
            # The draws are made after everything else is fixed, so the settings share nothing.
            return ceiling * mean_upper_bound(np.minimum(values / ceiling, 1), for_samples / 2)

        stability = to_metric(metric, limit_mean(evidence.losses[metric].apart))
        uncovered = limit_mean(evidence.losses[metric].uncovered)

        value = to_metric(metric, from_distance(metric, refit + stability) + uncovered)
        of_refit = to_metric(metric, from_distance(metric, refit) + uncovered)
        return _Limit(Value(metric, value, stability), of_refit)

    def _refutations(self, mae: _Limit) -> list[str]:
        """The data can refute the premise, and never establish it."""
        found = []
        scale = self.ratings.scale
        values = self.ratings.matrix.data
        middle = (scale.low + scale.high) / 2
        one_sided = max(np.mean(values >= middle), np.mean(values <= middle))
        if one_sided >= _ONE_SIDED:
            found.append(
                f"{wording.share(one_sided, lower=True)} of the ratings lie in one half of the "
                "scale, so users seem to leave the others out"
            )
        if self._evidence.evened_error > mae.found.value:
            found.append(
                "users rate items that are close to those they have, and the error on the others "
                f"is larger than this bound ({self._evidence.evened_error:.2f} over all alike)"
            )
        correction = self.served.correction
        if correction is not None and len(correction.answers.raw_errors) > 1:
            errors = np.abs(correction.answers.raw_errors)
            if errors.mean() - 2 * errors.std(ddof=1) / math.sqrt(len(errors)) > mae.of_refit:
                found.append(
                    f"the answers to random questions show a larger error ({errors.mean():.2f} "
                    "before the correction) than the premise allows"
                )
        return found

    def _row(self, found: Value, odds_ratio: float, delta: float, faults: Sequence[str]) -> Bound:
        metric = found.metric
        users = counted(int(self.ratings.has_entries.sum()), "user")
        scale = self.ratings.scale
        independent = "ratings are given independently of each other"
        selected = (
            f"a rating that a refit of the model would get wrong is at most {odds_ratio:g} times "
            "less likely to be given than any that it would predict better"
        )
        odds = "odds, each relative to what its user's and item's numbers of ratings suggest"
        further = []
        trained = self.served.trained
        if not trained.is_trusted:
            further.append("the plugin learns only from the ratings that it is given")
        if trained.graph.config.supplied is not None:
            further.append("the supplied graph was not made from these ratings")
        needs = (
            f"it is about the average over all {self._evidence.unrated:,} unrated pairs of the "
            f"model's {users}; {independent}; {selected} (in {odds}); "
            f"{'; '.join([premises.on_the_scale(scale), *further])}"
        )
        worst = to_metric(metric, self._evidence.losses[metric].worst)
        bound = found.as_bound(NAME, "population", "conditional", delta, worst)
        remedy = f"answers to a few hundred questions from {_ASK} give a proved bound"
        if bound.vacuous:
            remedy = f"{self._what_helps(metric, delta, worst)}; {remedy}"
            needs += f"; {remedy}"
        bound = wording.judge_premises(bound, needs, faults)
        error = wording.predicted(metric, found.value, f"the unrated items of the model's {users}")
        count = ("two", "three", "four")[len(further)]
        claim = (
            f"with {wording.confidence(delta)} confidence, {error}, if {count} premises hold. "
            f"First, {independent}. Second, {selected}. That compares {odds}"
        )
        for ordinal, premise in zip(("Third", "Fourth"), further, strict=False):
            claim += f". {ordinal}, {premise}"
        notes = ["the bound is no promise about one user, or about a list of the best"]
        if not scale.declared:
            notes.append(f"it takes the scale to be {scale}")
        notes.append(f"your ratings cannot confirm the premises; {_ASK} does without them")
        return wording.in_words(bound, claim, faults, notes, remedy)

    def _what_helps(self, metric: str, delta: float, worst: float) -> str:
        evidence = self._evidence
        uncovered = 1 - evidence.covered / evidence.unrated
        text = "more ratings would help"
        if uncovered > 1 / 2:
            text += (
                f", above all of rare items and light users: {wording.share(uncovered, True)} of "
                "the unrated pairs have too few to be judged"
            )
        if self._limit(metric, 1.0, delta).found.value < worst:
            text += f", as would a lower {option('selection_odds')} if you can defend it"
        return text
