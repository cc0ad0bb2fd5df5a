"""A model with the rest of the log laid over it."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from cfgraph.base.errors import CfgraphError, import_extra
from cfgraph.base.memo import Lock
from cfgraph.base.notices import notice
from cfgraph.data.formats.database import DatabaseError
from cfgraph.data.reading.item_changes import apply_changes
from cfgraph.model.engine import Engine
from cfgraph.model.model import Model
from cfgraph.model.recent import Recent
from cfgraph.store.entries import (
    Entry,
    Records,
    make_events,
    make_forgettings,
    make_item_changes,
    replay,
)

if TYPE_CHECKING:
    from cfgraph.store.log import Log

MAX_UNREAD = 500_000  # entries that no update has taken in; each worker holds them in memory
GAP = (
    "The store has pruned entries that this model never took in. Unless its own rows cover those "
    "days, use the latest model, or update this one with an export of them."
)


class LogIsFull(CfgraphError):
    pass


def open_log(location: str | os.PathLike[str], model: Model) -> "Log":
    import_extra("sqlalchemy", "sql", "A store")
    from cfgraph.store.log import Log

    if model.is_exported:
        raise CfgraphError(
            "An exported model cannot be updated, so it takes no store. Use the original."
        )
    return Log(location)


class Live:
    """Safe in threads. `engine` has all that was in the log when `catch_up` last began."""

    def __init__(self, log: "Log", frozen: Engine) -> None:
        self.log = log
        self.problem = ""  # why the log could not be read last time
        self.has_gap = False
        self._lock = Lock()
        self._unread: list[Entry] = []  # by the frozen model
        self._read = frozen.model.bookmark
        self._start_from(frozen)
        self._read_on()

    def follow(self, frozen: Engine) -> None:
        """Another model. What was read of the log stays, since the store may be down."""
        with self._lock:
            if frozen is self._frozen:
                return
            store = self._read.store
            taken = frozen.model.bookmark.position_in(store)
            if self._frozen.model.bookmark.position_in(store) <= taken <= self._read.position:
                self._unread = [entry for entry in self._unread if entry.position > taken]
            else:
                self._unread = []
                self._read = frozen.model.bookmark
            self._start_from(frozen)

    def _start_from(self, frozen: Engine) -> None:
        self._frozen = frozen
        self.has_gap = False
        self._lay_over(frozen.with_recent(Recent()), self._unread)

    def catch_up(self) -> None:
        """If the store is down, answers go on from what was last read."""
        try:
            self._read_on()
        except DatabaseError as error:
            if not self.problem:
                notice(f"Answering from what was last read of the store. {error}")
            self.problem = str(error)
        else:
            self.problem = ""

    def _read_on(self) -> None:
        while True:
            start = self._read
            page = self.log.read(start)  # without the lock, since a database may hang
            with self._lock:
                if self._read is not start:  # another thread was faster, or the model changed
                    continue
                if page.has_gap and not self.has_gap:
                    notice(GAP)
                self.has_gap |= page.has_gap
                self._lay_over(self.engine, page.entries)
                self._unread += page.entries
                if (page.store, page.position) != (start.store, start.position):
                    self._read = start._replace(store=page.store, position=page.position)
                return

    def _lay_over(self, engine: Engine, entries: Iterable[Entry]) -> None:
        model = engine.model
        changes = replay(entries, model.bookmark, engine.recent).item_changes
        if changes:
            table = apply_changes(model.catalogue.table, changes, model.ratings.ignored_items)
            engine = engine.with_table(table)
        self.engine = engine

    def observe(self, rows: Records) -> None:
        self.append(self.check_events(rows))

    def check_events(self, rows: Records) -> list[Entry]:
        return make_events(rows, self.engine.model.users.rows)

    def change_items(self, rows: Records) -> None:
        self.append(make_item_changes(rows, self.engine.model.catalogue.table))

    def forget(self, users: Iterable[Any]) -> None:
        """Even when the log is full."""
        self.log.append(make_forgettings(users))

    def append(self, entries: list[Entry]) -> None:
        if len(self._unread) + len(entries) > MAX_UNREAD:
            raise LogIsFull(
                f"The store holds {len(self._unread):,} entries that the model has not taken in, "
                f"and the limit is {MAX_UNREAD:,}. Update the model with it, and send this again."
            )
        self.log.append(entries)
