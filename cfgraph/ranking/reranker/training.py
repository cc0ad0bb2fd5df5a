"""Training one task's re-ranker on the backtest's examples, by two-fold cross-fitting.

The examples come in two halves. The trees that are grown on one half are validated on the other,
and give the other's lists their recorded scores. The served model uses both halves.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.ragged import filter_entries
from cfgraph.base.threads import parallel
from cfgraph.ranking.features.group import BlendTerm
from cfgraph.ranking.reranker.blend import Layout, blend, fit_blend
from cfgraph.ranking.reranker.boosting import Boosted, BoostingSettings, boost
from cfgraph.ranking.reranker.examples import Examples
from cfgraph.ranking.reranker.logistic import Trials, fit_logistic
from cfgraph.ranking.reranker.reranker import Reranker, Weigher
from cfgraph.ranking.reranker.trees import Trees

# Standard deviations of the priors, in log odds: of the intercept, and of any other coefficient.
_OF_ALL_ITEMS = (10.0, 0.5)
_OF_ONE_KIND = (1.0, 0.3)  # about the fit to all items, since a small shop has few of a kind
_STANDARD_ERRORS = 2.0  # by which trees must improve the unseen lists, or the blend serves alone
_LEAST_SLOPE = 0.1  # so that calibration never turns the blend's order round


class TrainedReranker(NamedTuple):
    served: Reranker
    unseen: tuple[Reranker, Reranker]  # for the lists of each half


def untrained_reranker(terms: Mapping[str, BlendTerm], has_repeats: bool) -> Reranker:
    """The blend at its prior, for a task that the backtest has no labels for."""
    layout = Layout.arrange(terms, ())
    weigher = Weigher(layout.prior(terms), _uncalibrated(layout))
    return Reranker(layout=layout, for_new=weigher, for_own=weigher if has_repeats else None)


def train_reranker(
    layout: Layout,
    prior: Floats,
    halves: Sequence[Examples],
    owners: Indices,
    has_repeats: bool,
    growth: BoostingSettings,
    seed: int,
) -> TrainedReranker:
    """Fits the blend, calibrates it, and adds trees if they beat it on the held-out half.

    New items and repurchases each get a model, or repurchases would dominate the labels. The blend
    for repurchases learns from all candidates, since many users own only one or two.
    """
    kinds = [[filter_entries(half, ~half.is_own) for half in halves]]
    blend_examples = [kinds[0]]
    if has_repeats:
        kinds.append([filter_entries(half, half.is_own) for half in halves])
        blend_examples.append(list(halves))
    ordered = [[half.with_a_hit(layout.weights) for half in each] for each in blend_examples]
    blends = list(parallel(lambda each: fit_blend(layout, prior, each), ordered))
    common = _calibrate(layout, blends[-1].weights, halves, _uncalibrated(layout), _OF_ALL_ITEMS)
    weighers = [
        Weigher(fitted.weights, _calibrate(layout, fitted.weights, kind, common, _OF_ONE_KIND))
        for fitted, kind in zip(blends, kinds, strict=True)
    ]

    def grow(job: tuple[int, int]) -> Boosted:
        kind, half = job
        train, unseen = (
            (each, weighers[kind].log_odds(layout, each.features))
            for each in (kinds[kind][half], kinds[kind][1 - half])
        )
        return boost(train, unseen, growth, seed + 2 * kind + half)

    jobs = [(kind, half) for kind in range(len(kinds)) for half in (0, 1)]
    boosted = dict(zip(jobs, parallel(grow, jobs, "Training"), strict=True))
    served = []
    unseen: tuple[list[Weigher], list[Weigher]] = ([], [])
    importance = np.zeros(len(layout.names))
    for kind, (weigher, fitted) in enumerate(zip(weighers, blends, strict=True)):
        both = boosted[kind, 0], boosted[kind, 1]
        # One customer's lists rise and fall together, so the standard error counts customers.
        gains = np.bincount(owners - owners.min(), sum(each.improvement for each in both))
        is_useful = gains.sum() > _STANDARD_ERRORS * np.linalg.norm(gains)
        # The likelihood can rise on hits far down the lists, which nobody is shown.
        is_useful &= sum(each.gain_at_the_top for each in both) > 0
        importance[: layout.weights] += fitted.importance
        for half in (0, 1):
            without = _with_weights(weigher, fitted.without[half], layout, kinds[kind][half])
            unseen[half].append(without._replace(trees=both[1 - half].trees if is_useful else None))
        if is_useful:
            weigher = weigher._replace(trees=Trees.average([each.trees for each in both]))
            importance += 2 * gains.sum() * _as_shares(both[0].gains + both[1].gains)
        served.append(weigher)

    def reranker(each: list[Weigher]) -> Reranker:
        return Reranker(layout=layout, for_new=each[0], for_own=each[1] if has_repeats else None)

    whole = replace(reranker(served), importance=tuple(_as_shares(importance).tolist()))
    return TrainedReranker(whole, (reranker(unseen[0]), reranker(unseen[1])))


def _with_weights(weigher: Weigher, weights: Floats, layout: Layout, examples: Examples) -> Weigher:
    """Swaps the blend's weights, and shifts the intercept to expect as many hits as before.

    A softmax is blind to a constant, so two fits of the blend may differ by one.
    """
    other = weigher._replace(weights=weights)
    before, after = (
        examples.stands_for @ expit(each.log_odds(layout, examples.features)) + 1e-9
        for each in (weigher, other)
    )
    calibration = weigher.calibration.copy()
    calibration[0] += np.log(before / after)
    return other._replace(calibration=calibration)


def fit_return_model(trials: Trials) -> Floats | None:
    """The logistic regression of whether a user returns. None where everybody did."""
    if trials.hits.all():
        return None
    design = np.vstack([np.ones(len(trials.hits)), trials.design])
    precision = _precision(len(design), _OF_ALL_ITEMS)
    return fit_logistic(trials._replace(design=design), np.zeros(len(design)), precision)


def _uncalibrated(layout: Layout) -> Floats:
    """The blend's score is about the log of a share, and so near the log odds of one pick."""
    return np.append([0.0, 1.0], np.zeros(layout.gates + layout.clues))


def _calibrate(
    layout: Layout,
    weights: Floats,
    halves: Sequence[Examples],
    prior: Floats,
    deviations: tuple[float, float],
) -> Floats:
    """A logistic regression of the hits on the blend's score and the user's features."""
    designs = []
    for half in halves:
        scores = blend(layout, weights, half.features)
        designs.append(np.vstack([np.ones(len(scores)), scores, half.features[layout.about_users]]))
    trials = Trials(
        np.hstack(designs),
        np.concatenate([half.hits for half in halves]),
        np.concatenate([half.weights * half.stands_for for half in halves]),
    )
    coefficients = fit_logistic(trials, prior, _precision(len(prior), deviations))
    coefficients[1] = max(coefficients[1], _LEAST_SLOPE)
    return coefficients


def _precision(size: int, deviations: tuple[float, float]) -> Floats:
    return np.diag(np.append(deviations[0], np.full(size - 1, deviations[1])) ** -2.0)


def _as_shares(values: Floats) -> Floats:
    return values / max(values.sum(), 1e-30)
