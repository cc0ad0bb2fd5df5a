"""Adding ratings and forgetting users, by rebuilding with the same settings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import CfgraphError, listed
from cfgraph.base.notices import muted, notice
from cfgraph.guarantees.calibration import Calibration
from cfgraph.guarantees.hit_record import HitRecord
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.feedback import assemble
from cfgraph.ratings.lines import Lines, joined
from cfgraph.ratings.read import lines_of_ratings
from cfgraph.training.fit import fit
from cfgraph.training.model import Model
from cfgraph.training.supplied import supplied_of

Record = TypeVar("Record", Calibration, HitRecord)


def update(
    model: Model,
    more: Sequence[Ratings],
    forget: Sequence[Any] = (),
    *,
    retune: bool = False,
    calibrate_on: Ratings | None = None,
) -> Model:
    """A new model; the old one is untouched."""
    if not more and not len(forget) and calibrate_on is None and not retune:
        raise CfgraphError("There is nothing to update. Give new ratings, or --forget USER.")
    applied = model.applied or (model.ratings.fingerprint(),)
    for at, part in enumerate(more, 1):
        if part.fingerprint() in applied or _is_contained(part, model.ratings):
            which = "These rows were" if len(more) == 1 else f"File {at} of the {len(more)} was"
            raise CfgraphError(f"{which} already applied to the model. Nothing was changed.")
        applied += (part.fingerprint(),)
    ratings = _combined(model.ratings, more, forget)
    plan = replace(model.plan, calibrate=model.plan.calibrate or calibrate_on is not None)
    old: Any = model.calibration or vars(model).get("hits")
    stale = calibrate_on is None and old is not None and old.source in ("file", "stale")
    new = fit(
        ratings,
        replace(plan, calibrate=False, refit=True) if stale else plan,
        supplied=supplied_of(plan.blueprint, model.ratings.items),
        calibrate_on=calibrate_on,
        chosen=None if retune else model.fitted.learner,
    )
    new.restore(applied=applied, plan=replace(plan, blueprint=new.plan.blueprint))
    if not retune:
        ranker = model.ranker.learner if ratings.is_rated else None
        new.restore(choices=model.choices, relevance=ranker)
    if stale:
        record = _carried_over(old, new.ratings.users.find(model.ratings.users.texts))
        new.restore(**{"calibration" if ratings.is_rated else "hits": record})
        notice(
            "The calibration is stale: it came from a file, before this update. Its bounds are now "
            "approximate; renew them with --calibrate-on."
        )
    return new


def _is_contained(more: Ratings, ratings: Ratings) -> bool:
    """Whether every row is there already. Undated purchases could be repeats, so they never are."""
    dated = more.times is not None and ratings.times is not None
    if not (dated or ratings.is_rated):
        return False
    new, old = more.rows(), ratings.rows()
    user, item = ratings.users.find(more.users.texts), ratings.items.find(more.items.texts)
    new = new._replace(user=user[new.user], item=item[new.item])
    if min(user.min(), item.min()) < 0:
        return False
    old = old.take(np.isin(old.user, user))
    known, asked = (pd.MultiIndex.from_arrays(rows[: 3 + dated]) for rows in (old, new))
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
        combined = assemble(lines, ratings.feedback, ratings.scale, ratings.stars)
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


def _carried_over(record: Record, new_rows: Indices) -> Record:
    known = record.user >= 0
    user = np.where(known, new_rows[np.maximum(record.user, 0)], record.user)
    return replace(record, user=user, source="stale").keeping(~known | (user >= 0))
