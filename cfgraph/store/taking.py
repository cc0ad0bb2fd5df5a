"""An update that takes the log in.

The model file is the only record of how far the log was read, and it is replaced in one step. So an
update that is killed has either taken its entries in or left them unread.
"""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cfgraph.base.errors import counted
from cfgraph.base.notices import notice
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.query.request import Levels
from cfgraph.model.frames.answers import update_with_answers
from cfgraph.model.model import Model
from cfgraph.model.recent import Recent
from cfgraph.model.update.update import Changes
from cfgraph.store.entries import replay
from cfgraph.store.live import GAP

if TYPE_CHECKING:
    from cfgraph.store.log import Log


def update_with_log(
    model: Model,
    log: "Log | None",
    changes: Changes,
    answers: Any,
    reading: ReadOptions,
    levels: Levels,
) -> Model:
    """A new model, or the same one if nothing is new. The log is not changed."""
    bookmark = model.bookmark
    if changes.items is not None:  # a change that arrives during this update is later
        bookmark = bookmark._replace(catalogue=time.time_ns())
    if log is not None:
        page = log.read(bookmark)
        if page.has_gap:
            notice(GAP)
        notice(f"Taking in {counted(len(page.entries), 'new record')} of {log.name}.")
        changes = changes._replace(logged=replay(page.entries, model.bookmark, Recent()))
        if page.entries or page.has_gap:
            bookmark = bookmark._replace(store=page.store, position=page.position)
    updated = update_with_answers(model, changes, answers, reading, levels)
    return updated if updated.bookmark == bookmark else replace(updated, bookmark=bookmark)
