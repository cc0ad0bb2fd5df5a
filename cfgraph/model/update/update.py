"""Adding rows and forgetting users: check the promises on the new rows, then refresh the model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.bounds.calibrated.track import TrackRecord
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Levels, Request
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.inputs import Ids, RatingsSource, TableSource
from cfgraph.data.reading.item_changes import apply_changes
from cfgraph.data.reading.lists import read_ids
from cfgraph.data.reading.read import read_more
from cfgraph.data.times import show_moment
from cfgraph.model.engine import Engine
from cfgraph.model.fit.fit import fit, note_plugins
from cfgraph.model.fit.job import Chosen, FitJob
from cfgraph.model.fit.supplied import needs_no_fit, supplied_of, with_catalogue
from cfgraph.model.model import Model
from cfgraph.model.promises.observations import Depth
from cfgraph.model.promises.verdicts import VIOLATED, check_new_rows, record_findings
from cfgraph.model.recent import Logged, Recent
from cfgraph.model.update.adding import fingerprint_of_all, with_more
from cfgraph.model.update.correcting import Asked, correct
from cfgraph.model.update.held import forget_users
from cfgraph.model.update.refresh import carry_calibration, refresh, why_retrain


class Changes(NamedTuple):
    ratings: RatingsSource | None = None
    forget: Ids = ()
    retune: bool = False
    calibrate_on: RatingsSource | None = None
    items: TableSource | None = None
    change_items: TableSource | None = None
    confirm_drop: bool = False
    retrain: bool = False
    are_answers: bool = False  # the ratings are of random items, which no promise is about
    logged: Logged | None = None  # by a store

    @property
    def has_items(self) -> bool:
        is_logged = self.logged is not None and bool(self.logged.item_changes)
        return is_logged or self.items is not None or self.change_items is not None


def update(model: Model, changes: Changes, reading: ReadOptions, levels: Levels) -> Model:
    """A new model, or the same one if there is nothing new. The old one is untouched."""
    if model.is_exported:
        raise CfgraphError("This model was exported without users. Update the original instead.")
    further = None
    forget = [] if changes.forget is None else read_ids(changes.forget, "user", reading)
    logged = changes.logged or Logged(Recent(), [])
    gone = [*forget, *logged.recent.forgotten]
    is_refitted = bool(gone or changes.retrain or changes.retune)
    is_refitted |= reading.ignore_items is not None or changes.calibrate_on is not None
    added = with_more(model, changes.ratings, reading, logged.recent)
    if changes.calibrate_on is not None:
        further = read_more(changes.calibrate_on, added.ratings, reading)
    if not (is_refitted or added.is_changed or changes.has_items):
        if changes.ratings is not None or changes.logged is not None:
            notice("There are no new rows, so the model stays as it is.")
            return model
        raise CfgraphError(
            f"There is nothing to update. Give new ratings, {option('items')}, "
            f"{option('change_items')}, or a user to {option('forget')}."
        )
    ratings = forget_users(added.ratings, forget)
    if changes.has_items:
        table = apply_changes(ratings.table, logged.item_changes, ratings.ignored_items)
        ratings = replace(ratings, table=table)
        ratings = with_catalogue(
            ratings, changes.items, changes.change_items, reading, changes.confirm_drop
        )
        if not (is_refitted or added.is_changed) and needs_no_fit(model.ratings, ratings):
            catalogue = replace(model.catalogue, table=ratings.table, titles=ratings.titles)
            return replace(model, catalogue=catalogue)
    applied = added.applied
    if gone and applied:  # a file's fingerprint would confirm a guess at what a forgotten user had
        applied = (fingerprint_of_all(ratings), *[""] * (len(applied) - 1))
    engine = Engine(model)
    fresh = None if changes.are_answers else added.fresh
    track, has_failed = _check_and_record(engine, fresh, gone, levels)
    due = "a promise failed" if has_failed else why_retrain(model, ratings, engine.horizon)
    if due and not is_refitted:
        notice(f"The model is trained again, because {due}.")
    if is_refitted or due:
        updated = refitted(model, ratings, changes.retune, further)
    else:
        updated = refresh(model, ratings)
    note_plugins(updated)
    updated = replace(updated, applied=applied, track=track, ancestor=model.lineage)
    return correct(updated, Asked.held_by(model))


def refitted(model: Model, ratings: Ratings, retune: bool, further: Ratings | None) -> Model:
    record: Any = model.learned.calibration
    config = replace(model.config, calibrate=model.config.calibrate or further is not None)
    stale = further is None and record is not None and record.is_from_file
    asked = replace(config, calibrate=False, refit=True) if stale else config
    job = FitJob(asked, further, chosen=Chosen() if retune else chosen_by(model))
    new = fit(ratings, job, supplied_of(config.graph, model.catalogue.ids))
    new = replace(new, config=replace(config, graph=new.config.graph))
    if not stale:
        return new
    carried: Any = carry_calibration(model, record, new.ratings)
    return replace(new, learned=replace(new.learned, calibration=carried))


def chosen_by(model: Model) -> Chosen:
    return Chosen(model.learner, model.learned.choices, model.learned.pipeline.learner.learner)


def _check_and_record(
    engine: Engine, fresh: Ratings | None, forget: Sequence[Any], levels: Levels
) -> tuple[TrackRecord, bool]:
    """Also whether a promise was violated."""
    model = engine.model
    if fresh is None:
        return model.track, False
    fresh = fresh.without_users(np.isin(np.arange(len(fresh.users)), fresh.users.find(forget)))
    query = Query(
        model.users.batch(np.zeros(0, int)), Request(levels=levels), engine.default_filter
    )
    findings = check_new_rows(engine, fresh, query, Depth.UPDATE)
    violated = [each for each in findings if each.verdict == VIOLATED]
    for each in violated:
        notice(
            f"On the new rows a promise was violated: {each.check.about}. It was "
            f"{each.observed:.3f}, and {each.side} {each.promised:.3f} was promised."
        )
    date = ""
    if fresh.times is not None and len(fresh):
        date = show_moment(int(fresh.times.max()))[:10]
    return record_findings(model.track, findings, date), bool(violated)
