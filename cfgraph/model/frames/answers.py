"""`update` with answers to random questions: they become ratings, and correct the predictions."""

from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.notices import muted, notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.histories import holds
from cfgraph.data.query.request import Levels
from cfgraph.data.reading.read import read_more
from cfgraph.model.frames.sheet import is_sheet, read_answers
from cfgraph.model.frames.users import ANONYMOUS
from cfgraph.model.model import Model
from cfgraph.model.update.correcting import Asked, correct
from cfgraph.model.update.update import Changes, update


def update_with_answers(
    model: Model, changes: Changes, answers: Any, reading: ReadOptions, levels: Levels
) -> Model:
    """`answers` is the output of `ask` with ratings, or any ratings of items shown at random."""
    if answers is None or model.is_exported:  # which `update` refuses
        return update(model, changes, reading, levels)
    if not model.feedback.is_explicit:
        raise CfgraphError(
            f"{option('answers')} corrects predicted ratings, and this model is of purchases or "
            "clicks. Give new rows without it."
        )
    asked = Asked.held_by(model).followed_by(_read_asked(answers, model, reading))
    bare = replace(model, correction=None)
    updated = correct(update(bare, Changes(answers, are_answers=True), reading, levels), asked)
    others = changes._replace(forget=changes.forget or None)
    if any(value is not None and value is not False for value in others):
        updated = update(updated, changes, reading, levels)
    correction = updated.correction
    if correction is not None:
        notice(
            f"From {counted(len(correction.answers.user), 'answer')}, the predictions for unrated "
            f"items move by {correction.size:+.2f} on average."
        )
    return updated


def _check_sheet(source: Any, model: Model, reading: ReadOptions) -> list[Any]:
    """As `certify` checks it. Returns the users who were asked about their best items only."""
    labels, everyone = read_answers(source, model, reading)
    if not any(answers.given for answers in everyone):
        raise CfgraphError("No question has an answer yet. Fill the column 'rating'.")
    if ANONYMOUS in list(labels) and model.users.ids.find([ANONYMOUS])[0] < 0:
        raise CfgraphError(
            "These are the answers of a visitor without an id, and a model keeps ratings by user. "
            "Give `ask` an id for each visitor, such as that of their session."
        )
    return [user for user, answers in zip(labels, everyone, strict=True) if answers.pool.is_top]


def _read_asked(source: Any, model: Model, reading: ReadOptions) -> Asked:
    top_users = _check_sheet(source, model, reading) if is_sheet(source, reading) else None
    with muted():  # the update reads them again, and says what it skipped
        given = read_more(source, model.ratings, reading)
    pairs = given.pairs()
    users = given.users.texts[pairs.user]
    items = given.items.texts[pairs.item]
    if top_users is not None:
        return Asked(users, items, np.isin(pairs.user, given.users.find(top_users)))
    # A pair that the user had rated already is no draw from their unrated items.
    rows = model.users.ids.find(users)
    columns = model.catalogue.ids.find(items)
    is_new = (columns < 0) | ~holds(model.users.histories, rows, columns)
    if not is_new.any() and model.correction is None:
        raise CfgraphError(
            "The model holds all these ratings already, so they say nothing of unrated items. Give "
            "answers about other items, as `ask` draws them."
        )
    return Asked(users[is_new], items[is_new], np.zeros(is_new.sum(), bool))
