"""Fitting the correction for selection, from the model's ratings that answer random questions.

A model keeps only which ratings those are. Every update measures the correction afresh, so it
shrinks as the model learns from the answers, and a forgotten user's part in it goes with them.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.notices import muted
from cfgraph.bounds.proved.selection import (
    UserItemPairs,
    count_unrated,
    draw_unrated,
    pair_hash,
)
from cfgraph.data.histories import Histories, holds
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.users import Users
from cfgraph.graph.building import build_graph
from cfgraph.learners.predict.correction import TRAITS, AnsweredPairs, Correction, Shift, traits_of
from cfgraph.learners.predict.leave_out import FOLDS, fold_of, user_hash
from cfgraph.learners.predict.user import Predictors
from cfgraph.model.fit.fit import fit_graph
from cfgraph.model.fit.job import Chosen, FitJob, Purpose
from cfgraph.model.model import Model

_ONLY_PREDICTIONS = Purpose(lists=False, intervals=False, tuning=False)
# Ridge penalties, in answers' worth of belief that nothing needs correcting.
_SLOPE_PENALTY = 100.0  # on traits of unit variance
_INTERCEPT_PENALTY = 10.0  # so that a handful of answers cannot move everything
_HIDDEN_SHARE = 0.1  # of the ratings: a refit without so many still predicts as the model does
_MOST_USERS = 1000  # whose hidden ratings, or unrated items, are looked at
_ITEMS_EACH = 10  # unrated ones: the traits vary more between users than within one


class Asked(NamedTuple):
    """Pairs that were asked at random, by the texts of their ids."""

    users: Array
    items: Array
    is_top: Flags

    @classmethod
    def held_by(cls, model: Model) -> "Asked":
        if model.correction is None:
            return cls(np.zeros(0, object), np.zeros(0, object), np.zeros(0, bool))
        answers = model.correction.answers
        users = model.users.ids.texts[answers.user]
        return cls(users, model.catalogue.ids.texts[answers.item], answers.is_top)

    def followed_by(self, more: "Asked") -> "Asked":
        return Asked(*map(np.append, self, more))


def correct(model: Model, asked: Asked) -> Model:
    """The model with a correction from those of the pairs that it holds, if there are any."""
    if not len(asked.users):
        return model
    ratings = model.users.rows
    places, is_top = _find(ratings, asked)
    if not len(places) or not count_unrated(ratings).any():
        return replace(model, correction=None)
    answers = ratings.pairs().take(places)
    served = Predictors(model.learned.trained, model.in_graph)
    unrated = draw_unrated(ratings, _MOST_USERS, _ITEMS_EACH, model.config.graph.seed)
    usual = _compute_traits(served, ratings, unrated)
    mean = usual.mean(axis=0)
    spread = np.where(np.ptp(usual, axis=0) > 1e-9, usual.std(axis=0), np.inf)
    low = usual.min(axis=0)
    high = usual.max(axis=0)

    def standardise(traits: Floats) -> Floats:
        standard = (np.clip(traits, low, high) - mean) / spread
        return np.column_stack([np.ones(len(traits)), standard])

    # Ordinary ratings are many, and show how the error varies. Only answers show its level.
    hidden, traits = _hide_ordinary(model, places)
    first = _fit_ridge(standardise(traits), hidden.value - traits[:, 0], hidden.user)[0]
    first[0] = 0.0

    traits = np.zeros((len(places), TRAITS))
    for is_own in _split_folds(ratings, answers.user, model.config.graph.seed):
        traits[is_own] = _traits_when_hidden(model, places[is_own])
    design = standardise(traits)
    raw_errors = answers.value - traits[:, 0]
    # Answers about users' best items are no sample of the unrated ones, so they come last.
    is_used = is_top if is_top.all() else ~is_top
    remaining = raw_errors - design @ first
    second, of_used = _fit_ridge(design[is_used], remaining[is_used], answers.user[is_used])
    left_out = remaining - design @ second
    left_out[is_used] = of_used
    errors = answers.value - ratings.scale.clip(answers.value - left_out)

    weights = first + second
    slopes = weights[1:] / spread
    shift = Shift(float(weights[0] - mean @ slopes), slopes, low, high)
    size = float(np.mean(ratings.scale.clip(usual[:, 0] + shift.at(usual)) - usual[:, 0]))
    pairs = AnsweredPairs(answers.user, answers.item, is_top, raw_errors, errors)
    return replace(model, correction=Correction(shift, size, pairs))


def _find(ratings: Ratings, asked: Asked) -> tuple[Indices, Flags]:
    """Where the pairs stand among the ratings, in rising order, and which were from a top list."""
    users = ratings.users.find(asked.users)
    items = ratings.items.find(asked.items)
    is_held = (users >= 0) & (items >= 0) & holds(Histories.of(ratings), users, items)
    pairs = ratings.pairs()
    size = np.int64(len(ratings.items))
    wanted = (users * size + items)[is_held]
    places, first = np.unique(np.searchsorted(pairs.user * size + pairs.item, wanted), True)
    return places, asked.is_top[is_held][first]


def _split_folds(ratings: Ratings, users: Indices, seed: int) -> Iterator[Flags]:
    """Of the answers. All of one user's are hidden together, as most users have given none."""
    count = min(math.ceil(len(users) / (_HIDDEN_SHARE * len(ratings))), FOLDS)
    folds = fold_of(ratings.users.texts[users], seed, count)
    return (folds == fold for fold in np.unique(folds))


def _hide_ordinary(model: Model, answers: Indices) -> tuple[Rows, Floats]:
    """Some ratings that are no answers, and their traits in a model without them."""
    ratings = model.users.rows
    seed = model.config.graph.seed
    pairs = ratings.pairs()
    is_drawn = user_hash(ratings.users.texts, seed, "hidden") < _MOST_USERS / len(ratings.users)
    is_hidden = is_drawn[pairs.user] & (pair_hash(ratings, seed, "hidden") < _HIDDEN_SHARE)
    is_hidden[answers] = False
    return pairs.take(is_hidden), _traits_when_hidden(model, np.flatnonzero(is_hidden))


def _traits_when_hidden(model: Model, places: Indices) -> Floats:
    """Any learner may remember a rating that it was fitted on, so this one is fitted again."""
    ratings = model.users.rows
    is_kept = np.ones(len(ratings), bool)
    is_kept[places] = False
    kept = ratings.with_pairs(is_kept)
    config = replace(model.config, calibrate=False, refit=True)
    job = FitJob(config, purpose=_ONLY_PREDICTIONS, chosen=Chosen(model.learner))
    with muted():
        refit = fit_graph(build_graph(kept, config.graph), job)
    hidden = ratings.pairs().take(places)
    predictors = Predictors(refit.learned.trained, refit.in_graph)
    return _compute_traits(predictors, kept, UserItemPairs(hidden.user, hidden.item))


def _compute_traits(predictors: Predictors, ratings: Ratings, pairs: UserItemPairs) -> Floats:
    """pairs × traits. The first trait is the prediction."""
    traits = np.zeros((len(pairs.user), TRAITS))
    order = np.argsort(pairs.user, kind="stable")
    rows, starts = np.unique(pairs.user[order], return_index=True)
    users = predictors.each(Users(ratings).batch(rows))
    for own, user in zip(np.split(order, starts)[1:], users, strict=True):
        items = pairs.item[own]
        traits[own] = traits_of(user.task, items, user.predict(items))
    return traits


def _fit_ridge(design: Floats, targets: Floats, users: Indices) -> tuple[Floats, Floats]:
    """The weights, and each row's residual in a fit without the rows of its user."""
    penalties = np.append(_INTERCEPT_PENALTY, np.full(TRAITS, _SLOPE_PENALTY))
    gram = design.T @ design + np.diag(penalties)
    moments = design.T @ targets
    distinct, user = np.unique(users, return_inverse=True)
    own_grams = np.zeros((len(distinct), *gram.shape))
    own_moments = np.zeros((len(distinct), len(moments)))
    np.add.at(own_grams, user, design[:, :, None] * design[:, None, :])
    np.add.at(own_moments, user, design * targets[:, None])
    without = np.linalg.solve(gram - own_grams, (moments - own_moments)[:, :, None])[:, :, 0]
    return np.linalg.solve(gram, moments), targets - np.einsum("ij,ij->i", design, without[user])
