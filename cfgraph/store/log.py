"""The store's two tables.

Ids that a database hands out can commit out of order, and a reader who remembers the highest one
would then lose rows. So every writer first locks the one row of `cfgraph_head`, and takes its
positions from there: entries become visible in the order of their positions.

A position is the writer's clock in nanoseconds, or the last position plus one if that is more. So
positions go on rising after the store is restored from a backup.
"""

import json
import os
import secrets
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sa

from cfgraph.base.errors import CfgraphError
from cfgraph.base.files import create_if_missing
from cfgraph.data.formats.database import Database
from cfgraph.data.reading.lists import Event
from cfgraph.model.recent import Bookmark
from cfgraph.store.entries import EVENT, FORGET, Entry

_REMEDY = "Try again, and check that it is a store that you may write to."
_CREATING = 0x63666772  # "cfgr", which names PostgreSQL's advisory lock

_TABLES = sa.MetaData()
_HEAD = sa.Table(
    "cfgraph_head",
    _TABLES,
    sa.Column("identity", sa.Text, primary_key=True),
    sa.Column("position", sa.BigInteger, nullable=False),  # of the latest entry
    sa.Column("pruned", sa.BigInteger, nullable=False),  # the entries up to here are gone
)
_LOG = sa.Table(
    "cfgraph_log",
    _TABLES,
    sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("key", sa.BigInteger, nullable=False, unique=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("user_id", sa.Text, index=True),
    sa.Column("body", sa.Text, nullable=False),
)
_READ_HEAD = sa.select(_HEAD)
_LOCK_HEAD = _HEAD.update().values(position=_HEAD.c.position).returning(_HEAD)
_HAS_KEY = _LOG.c.key.in_(sa.bindparam("keys", expanding=True))
_FIND = sa.select(_LOG.c.key, _LOG.c.body).where(_HAS_KEY, _LOG.c.kind == EVENT)
_READ = (
    sa.select(_LOG)
    .where(_LOG.c.position > sa.bindparam("after"), _LOG.c.position <= sa.bindparam("last"))
    .order_by(_LOG.c.position)
)


class Page(NamedTuple):
    """The entries after some position."""

    store: str
    position: int  # up to which there is no other entry
    entries: list[Entry]
    has_gap: bool  # entries after that position were pruned


class Log:
    """Its tables, and a SQLite file, are created if need be."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._database = Database(location)
        self.name = self._database.name
        self.is_local = self._database.file is not None  # reading waits for no network or writer
        if self._database.engine.name not in ("sqlite", "postgresql"):
            raise CfgraphError(f"A store is a SQLite file or a PostgreSQL URL, not {self.name}.")
        if self._database.file is not None:
            create_if_missing(self._database.file)
            sa.event.listen(self._database.engine, "connect", _configure_sqlite)
        self._create()

    def close(self) -> None:
        self._database.close()

    def _create(self) -> None:
        with self._database.connect(_REMEDY) as connection:
            if sa.inspect(connection).has_table(_HEAD.name):
                return
        with self._database.connect(_REMEDY) as connection:  # several servers may start at once
            if self._database.file is None:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATING)))
            else:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            _TABLES.create_all(connection)
            if connection.execute(_READ_HEAD).first() is None:
                head = {"identity": secrets.token_hex(8), "position": 0, "pruned": 0}
                connection.execute(_HEAD.insert(), head)
            connection.commit()

    def read(self, bookmark: Bookmark) -> Page:
        with self._database.connect(_REMEDY) as connection:
            head = connection.execute(_READ_HEAD).one()
            after = bookmark.position_in(head.identity)
            entries = []
            if head.position > after:
                rows = connection.execute(_READ, {"after": after, "last": head.position})
                entries = list(map(_decode, rows))
        return Page(head.identity, max(head.position, after), entries, head.pruned > after)

    def append(self, entries: Sequence[Entry]) -> None:
        """All or none, and on disk when this returns.

        An entry replaces the one with its key. Only a new rating does that to an event.
        """
        with self._writing() as (connection, head):
            found = connection.execute(_FIND, {"keys": [each.key for each in entries]})
            held = {row.key: json.loads(row.body)["rating"] for row in found}
            new = _choose_new(entries, held)
            if not new:
                return
            replacing = [each.key for each in new if each.key in held or each.kind != EVENT]
            users = [each.body for each in new if each.kind == FORGET]
            if replacing:
                connection.execute(_LOG.delete().where(_HAS_KEY), {"keys": replacing})
            if users:
                connection.execute(_delete_events(users))
            first = max(head.position + 1, time.time_ns())
            rows = [_encode(each) | {"position": first + at} for at, each in enumerate(new)]
            connection.execute(_LOG.insert(), rows)
            connection.execute(_HEAD.update(), {"position": first + len(new) - 1})
        if users:
            self._empty_journal()

    def prune(self, taken: Bookmark, forgotten: Collection[str] = ()) -> None:
        """Deletes what a saved model has taken in, and the events of users whom it forgot."""
        with self._writing() as (connection, head):
            position = min(taken.position_in(head.identity), head.position)
            connection.execute(_LOG.delete().where(_LOG.c.position <= position))
            connection.execute(_HEAD.update(), {"pruned": max(position, head.pruned)})
            if forgotten:
                connection.execute(_delete_events(forgotten))
        self._empty_journal()

    @contextmanager
    def _writing(self) -> Iterator[tuple[sa.Connection, Any]]:
        """A transaction that no other writer overlaps, and the row of `cfgraph_head`."""
        with self._database.connect(_REMEDY) as connection:
            yield connection, connection.execute(_LOCK_HEAD).one()
            connection.commit()

    def _empty_journal(self) -> None:
        """SQLite's write-ahead log still has the pages that held the deleted rows."""
        if self.is_local:
            with self._database.connect(_REMEDY) as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    """Readers do not wait for a writer, a commit reaches the disk, and deleted rows are erased."""
    for setting in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
        connection.execute(f"PRAGMA {setting}")


def _choose_new(entries: Sequence[Entry], held: dict[int, float | None]) -> list[Entry]:
    """`held` has the rating of each event that the log has, by its key."""
    latest: dict[int, Entry] = {}
    for entry in entries:
        earlier = latest.get(entry.key)
        if earlier is None or entry.kind != EVENT or entry.body.rating != earlier.body.rating:
            latest.pop(entry.key, None)
            latest[entry.key] = entry
    return [
        each for key, each in latest.items() if key not in held or held[key] != each.body.rating
    ]


def _delete_events(users: Collection[str]) -> sa.Delete:
    return _LOG.delete().where(_LOG.c.kind == EVENT, _LOG.c.user_id.in_(users))


def _encode(entry: Entry) -> dict[str, Any]:
    body = entry.body
    user = None
    if entry.kind == EVENT:
        user = body.user
        body = body._asdict()
    return {"key": entry.key, "kind": entry.kind, "user_id": user, "body": json.dumps(body)}


def _decode(row: Any) -> Entry:
    body = json.loads(row.body)
    return Entry(row.kind, row.key, Event(**body) if row.kind == EVENT else body, row.position)
