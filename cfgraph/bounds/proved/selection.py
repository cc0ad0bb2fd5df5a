"""The selection-stability bound as rows: its value, its premise, and what refutes that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import counted
from cfgraph.base.memo import Memo
from cfgraph.base.spelling import option
from cfgraph.bounds import wording
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.formulas.betting import mean_upper_bound
from cfgraph.bounds.formulas.losses import from_distance, loss_range, to_metric
from cfgraph.bounds.formulas.selection import covered_limit, mean_limit
from cfgraph.bounds.proved import premises
from cfgraph.bounds.proved.selection_evidence import (
    METRICS,
    SelectionEvidence,
    count_unrated,
    measure,
)
from cfgraph.data.ratings import Ratings
from cfgraph.learners.predict.user import Predictors
from cfgraph.plugin import Learner

NAME = "selection-stability"
NEW_USER = "it is about the model's users, and this user is not one of them"
SOME_ITEMS = "it is about the whole catalogue, and not about the allowed items"
_SAMPLES_SHARE = 0.2  # of δ, where the unrated pairs are sampled
_BETS_SHARE = 0.9  # of the rest: the unrated pairs are many, so their own term needs little
_ONE_SIDED = 0.95  # of the ratings in one half of the scale: users then give only their favourites
_ASK = "`cfgraph ask`"


class _Limit(NamedTuple):
    """In the metric's units."""

    value: float
    stability: float  # the distance between the refit and the served predictions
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
        measured = partial(measure, self.served, self.ratings, self.untuned, self.is_tuned)
        return self._memo.get(NAME, measured)

    def bounds(self, odds_ratio: float, delta: float, faults: Sequence[str] = ()) -> list[Bound]:
        """`faults` say why it is not about what was asked. `m` and `u` are left to the caller."""
        if not self.is_available:
            return []
        limits = {metric: self._limit(metric, odds_ratio, delta) for metric in METRICS}
        faults = [*faults, *self._refutations(limits["mae"])]
        return [self._row(metric, limits[metric], odds_ratio, delta, faults) for metric in METRICS]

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

        def with_uncovered(error: float) -> float:
            return to_metric(metric, float(from_distance(metric, np.array(error))) + uncovered)

        return _Limit(with_uncovered(refit + stability), stability, with_uncovered(refit))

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
        if self._evidence.evened_error > mae.value:
            found.append(
                "users rate items that are close to those they have, and the error on the others "
                f"is larger than this bound ({self._evidence.evened_error:.2f} over all alike)"
            )
        correction = self.served.correction
        errors = np.zeros(0) if correction is None else np.abs(correction.answers.raw_errors)
        if len(errors) > 1 and errors.mean() - 2 * _standard_error(errors) > mae.of_refit:
            found.append(
                f"the answers to random questions show a larger error ({errors.mean():.2f} before "
                "the correction) than the premise allows"
            )
        return found

    def _row(
        self, metric: str, limit: _Limit, odds_ratio: float, delta: float, faults: Sequence[str]
    ) -> Bound:
        users = counted(int(self.ratings.has_entries.sum()), "user")
        scale = self.ratings.scale
        premise = (
            "ratings are given independently of each other, and one that a refit of the model "
            f"would get wrong is at most {odds_ratio:g} times less likely to be given than any "
            "that it would predict better (in odds, each relative to what its user's and item's "
            "numbers of ratings suggest)"
        )
        needs = (
            f"it is about the average over all {self._evidence.unrated:,} unrated pairs of the "
            f"model's {users}; {premise}; {premises.on_the_scale(scale)}"
        )
        trained = self.served.trained
        if not trained.is_trusted:
            needs += "; the plugin learns only from the ratings that it is given"
        if trained.graph.config.supplied is not None:
            needs += "; the supplied graph was not made from these ratings"
        status, assumes = premises.judge_premises("conditional", needs, faults)
        worst = to_metric(metric, self._evidence.losses[metric].worst)
        bound = Bound(
            bound=NAME,
            scope="population",
            metric=metric,
            side="upper",
            value=limit.value,
            complexity=limit.stability,
            delta=delta,
            status=status,
            vacuous=limit.value >= worst,
            m=0,
            u=0,
            assumes=assumes,
        )
        remedy = f"answers to a few hundred questions from {_ASK} give a proved bound"
        if bound.vacuous:
            remedy = f"{self._what_helps(metric, delta, worst)}; {remedy}"
            bound = bound._replace(assumes=f"{assumes}; {remedy}")
        error = wording.predicted(metric, limit.value, f"the unrated items of the model's {users}")
        claim = f"if {premise}, then with {wording.confidence(delta)} confidence {error}"
        notes = ["that is no promise about one user, or about a list of the best"]
        if not scale.declared:
            notes.append(f"it takes the scale to be {scale}")
        notes.append(f"your ratings cannot confirm the premise; {_ASK} can")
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
        if self._limit(metric, 1.0, delta).value < worst:
            text += f", as would a lower {option('selection_odds')} if you can defend it"
        return text


def _standard_error(values: Floats) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))
