"""A model without users: fitted again, from nothing that fewer than five users stand behind.

Rare items go here. Rare pairs go wherever links are built, by `graph.backing`, so that the
re-ranker and the calibration learn from the very links that are served.
"""

from dataclasses import replace

import numpy as np

from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import muted, notice
from cfgraph.bounds.calibrated.calibration import tabulated
from cfgraph.bounds.proved.references import References
from cfgraph.data.assembly import lines_in_memory
from cfgraph.data.orders.settling import settle
from cfgraph.data.orders.usual import shared_prices, shared_titles
from cfgraph.data.plan import Plan
from cfgraph.data.query.request import Levels
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.events import kind_of
from cfgraph.data.times import DAY
from cfgraph.data.users import Users
from cfgraph.graph.cooccurrence.backing import FEWEST_USERS
from cfgraph.graph.rows import TrainingRows
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.model.engine import Engine
from cfgraph.model.model import Explicit, Implicit, Model
from cfgraph.model.update.update import refitted
from cfgraph.ranking.value import item_prices


def export_model(model: Model, levels: Levels) -> Model:
    if model.is_exported:
        return model
    _require_no_rows(model)
    graph = model.config.graph
    graph = replace(graph, settings=replace(graph.settings, form="lowrank"), may_hold_users=False)
    recipe = replace(model, config=replace(model.config, graph=graph))
    with muted():
        fitted = refitted(recipe, _drop_rare_items(_keep_shared_facts(model.ratings)), False, None)
    _note_lost_items(model.ratings, fitted.ratings)
    if model.correction is not None:
        notice("The exported model lacks the correction from answers, which rests on single users.")
    fitted = replace(fitted, track=model.track, ancestor=model.lineage)
    empty = fitted.ratings.without_users_and_rows()
    known = empty.items.texts
    given = {item: empty.given_titles[item] for item in known if item in empty.given_titles}
    empty = replace(empty, given_titles=given, plan=_keep_event_plan(model.ratings.plan))
    titles = {item: empty.titles[item] for item in known if item in empty.titles}
    learned = _drop_users(fitted, levels, TrainingRows.of(empty))
    return replace(
        fitted,
        catalogue=replace(fitted.catalogue, titles=titles),
        users=Users(empty, learned.reads_orders),
        learned=learned,
        links=Engine(fitted).similar_items.to_keep(),
    )


def _require_no_rows(model: Model) -> None:
    for each in (model.learned.trained, *model.learned.pipeline.further):
        if not each.is_built_in and each.learner.for_export() is None:
            raise CfgraphError(
                f"The learner '{each.learner.name}' reads the users' rows, and may keep them, so "
                "it cannot be exported. Fit with a built-in learner."
            )


def _keep_event_plan(plan: Plan) -> Plan:
    """A history's events are read as the model's were. One of no known kind may be personal."""
    options = {name: own for name, own in plan.options.items() if name == "event_weight"}
    events = {name: kind for name, kind in plan.guesses.get("events", {}).items() if kind}
    own_words = {name: kind for name, kind in events.items() if kind != kind_of(name)}
    return Plan(options, {}, {"events": own_words})


def _keep_shared_facts(ratings: Ratings) -> Ratings:
    """With only the titles and prices that enough users had."""
    lines = replace(settle(lines_in_memory(ratings), ratings.meaning), guests=None)
    titles = shared_titles(lines, FEWEST_USERS)
    prices = shared_prices(lines, FEWEST_USERS)
    return replace(ratings, usual_titles=titles, prices=prices, ledger=None)


def _drop_rare_items(ratings: Ratings) -> Ratings:
    """Fitting brings those of a catalogue or a supplied graph back, as items that nobody has."""
    stays = np.bincount(ratings.matrix.indices, minlength=len(ratings.items)) >= FEWEST_USERS
    if not stays.any():
        raise CfgraphError(
            f"An exported model keeps only items that {FEWEST_USERS} users have, and there is "
            "none. Fit on more rows."
        )
    items = ratings.items.take(stays)
    same_users = np.arange(len(ratings.users))
    places = np.where(stays, np.cumsum(stays) - 1, -1)
    return ratings.renumbered(ratings.users, same_users, items, places)


def _note_lost_items(before: Ratings, after: Ratings) -> None:
    lost = int((after.items.find(before.items.texts) < 0).sum())
    if lost:
        guests = "" if before.guests is None else " Guests do not count as users."
        notice(
            f"The exported model lacks {lost:,} of the {len(before.items):,} items, which fewer "
            f"than {FEWEST_USERS} users have.{guests}"
        )


def _drop_users(model: Model, levels: Levels, nobody: TrainingRows) -> Explicit | Implicit:
    def bare(trained: TrainedLearner) -> TrainedLearner:
        now = trained.graph.now and trained.graph.now // DAY * DAY  # the moment is one user's
        return replace(trained, graph=replace(trained.graph, source=nobody, now=now))

    learned = model.learned
    pipeline = learned.pipeline
    pipeline = replace(
        pipeline, learner=bare(pipeline.learner), further=tuple(map(bare, pipeline.further))
    )
    if isinstance(learned, Implicit):
        offered = replace(Engine(model).default_filter, stopped=None, returned=None, declined=None)
        prices = item_prices(model.ratings)
        record = learned.calibration and learned.calibration.without_users(
            model.graph, offered, prices
        )
        return replace(learned, pipeline=pipeline, calibration=record)
    calibration = learned.calibration
    if calibration is not None:
        corrected = replace(calibration, corrections=model.track.corrections.applied)
        calibration = tabulated(corrected, levels)
    references = References(learned.references.untuned)
    return Explicit(bare(learned.trained), pipeline, calibration, references, learned.choices)
