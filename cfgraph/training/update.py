"""Adding ratings and forgetting users, by rebuilding with the same settings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.errors import CfgraphError, listed
from cfgraph.base.notices import muted, notice
from cfgraph.base.spelling import option
from cfgraph.data.ratings import Ratings
from cfgraph.io.feedback import assemble
from cfgraph.io.inputs import Ids, RatingsSource
from cfgraph.io.lines import Lines, joined
from cfgraph.io.lists import read_ids
from cfgraph.io.options import ReadOptions
from cfgraph.io.read import lines_of_ratings, parts_of, read_more
from cfgraph.model import Explicit, Model
from cfgraph.training.fit import fit
from cfgraph.training.job import Chosen, FitJob
from cfgraph.training.supplied import supplied_of


class Changes(NamedTuple):
    ratings: RatingsSource | None = None
    forget: Ids = ()
    retune: bool = False
    calibrate_on: RatingsSource | None = None


def update(model: Model, changes: Changes, reading: ReadOptions) -> Model:
    """A new model; the old one is untouched."""
    parts = [] if changes.ratings is None else parts_of(changes.ratings)
    more = [read_more(part, model.feedback, reading) for part in parts]
    further, forget = None, read_ids(changes.forget, "user", reading)
    if changes.calibrate_on is not None:
        further = read_more(changes.calibrate_on, model.feedback, reading)
    if not more and not forget and further is None and not changes.retune:
        raise CfgraphError(
            f"There is nothing to update. Give new ratings, or a user to {option('forget')}."
        )
    old, record = model.ratings, model.learned.calibration
    applied = _applied(model.applied or (old.fingerprint(),), old, more)
    config = replace(model.config, calibrate=model.config.calibrate or further is not None)
    stale = further is None and record is not None and record.source in ("file", "stale")
    job = FitJob(
        replace(config, calibrate=False, refit=True) if stale else config,
        further,
        chosen=Chosen() if changes.retune else _chosen_by(model),
    )
    new = fit(_combined(old, more, forget), job, supplied_of(config.graph, old.items))
    new = replace(new, applied=applied, config=replace(config, graph=new.config.graph))
    if not stale:
        return new
    notice(
        "The calibration is stale: it came from a file, before this update. Its bounds are now "
        f"approximate; renew them with {option('calibrate_on')}."
    )
    assert record is not None
    moved = new.users.ids.find(old.users.texts), new.catalogue.ids.find(old.items.texts)
    carried: Any = record.carried_over(*moved)
    return replace(new, learned=replace(new.learned, calibration=carried))


def _chosen_by(model: Model) -> Chosen:
    if isinstance(learned := model.learned, Explicit):
        return Chosen(model.learner, learned.choices, learned.affinity.learner)
    return Chosen(model.learner)


def _applied(applied: tuple[str, ...], old: Ratings, more: Sequence[Ratings]) -> tuple[str, ...]:
    for at, part in enumerate(more, 1):
        if part.fingerprint() in applied or _is_contained(part, old):
            which = "These rows were" if len(more) == 1 else f"File {at} of the {len(more)} was"
            raise CfgraphError(f"{which} already applied to the model. Nothing was changed.")
        applied += (part.fingerprint(),)
    return applied


def _is_contained(more: Ratings, ratings: Ratings) -> bool:
    """Whether every row is there already. Undated purchases could be repeats, so they never are."""
    dated = more.times is not None and ratings.times is not None
    if not (dated or ratings.is_explicit):
        return False
    new, old = more.rows(), ratings.rows()
    user, item = ratings.users.find(more.users.texts), ratings.items.find(more.items.texts)
    new = new._replace(user=user[new.user], item=item[new.item])
    if min(user.min(), item.min()) < 0:
        return False
    old = old.take(np.isin(old.user, user))
    both: Any = old[: 3 + dated], new[: 3 + dated]
    known, asked = map(pd.MultiIndex.from_arrays, both)
    return bool(asked.isin(known).all())


def _combined(ratings: Ratings, more: Sequence[Ratings], forget: Sequence[Any]) -> Ratings:
    lines = lines_of_ratings(ratings)
    skipped = Counter(ratings.reading.get("skipped", {}))
    for part in more:
        lines = joined([lines, _dated_like(lines_of_ratings(part), lines)])
        skipped += Counter(part.reading.get("skipped", {}))
    if len(forget):
        lines = _without_users(lines, forget)
    with muted():  # a rating that replaces an older one is what an update is for
        combined = assemble(lines, ratings.meaning)
    return replace(combined, reading=combined.reading | {"skipped": dict(skipped)})


def _dated_like(more: Lines, old: Lines) -> Lines:
    if old.time is None:
        return replace(more, time=None)
    if more.time is None:
        notice("The new rows have no dates, so they count as of the model's latest date.")
        return replace(more, time=np.full(len(more), old.time.max()))
    return more


def _without_users(lines: Lines, forget: Sequence[Any]) -> Lines:
    """Their rows, their ids, and the items and titles that only they brought."""
    rows = lines.users.find(forget)
    if (rows < 0).any():
        unknown = [user for user, row in zip(forget, rows, strict=True) if row < 0]
        raise CfgraphError(f"The model has no user {listed(unknown)}. Nothing was changed.")
    theirs = np.isin(lines.user, rows)
    if theirs.all():
        raise CfgraphError(
            "Forgetting these users would leave no ratings. Delete the model instead."
        )
    orphans = np.setdiff1d(lines.item[theirs], lines.item[~theirs])
    lines = lines.without(theirs, None)
    users = np.setdiff1d(np.arange(len(lines.users)), rows)
    items = np.setdiff1d(np.arange(len(lines.items)), orphans)
    gone = set(lines.items.texts[orphans])
    return replace(
        lines,
        users=lines.users.take(users),
        user=np.searchsorted(users, lines.user).astype(np.int32),
        items=lines.items.take(items),
        item=np.searchsorted(items, lines.item).astype(np.int32),
        titles={item: title for item, title in lines.titles.items() if item not in gone},
    )
