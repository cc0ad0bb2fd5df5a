"""Databases, through SQLAlchemy: reading a query's rows, and replacing a table."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import pandas as pd

from cfgraph.base.errors import CfgraphError, hide_passwords, import_extra, listed, printable
from cfgraph.base.spelling import option

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_URL = re.compile(r"[a-z][\w+]+://", re.I)
_SQLITE_MAGIC = b"SQLite format 3\0"
_ROWS_AT_ONCE = 50_000  # which are Python objects until they are packed into columns
_OUR_MARK = "made_by_cfgraph"
_PATIENCE = 10  # seconds to wait for a connection, or for another writer of a SQLite file


class DatabaseError(CfgraphError):
    """A database cannot be reached, or has refused a statement."""


def is_url(source: Any) -> bool:
    return isinstance(source, str) and bool(_URL.match(source))


def is_database(source: Any) -> bool:
    """A URL, or a SQLite file."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = os.path.expanduser(source)
    if os.path.isfile(path):  # reading from a pipe would use up its start
        with suppress(OSError), open(path, "rb") as file:
            return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    return is_url(source)


class Database:
    """A SQLAlchemy URL, or the path of a SQLite file. Nothing is opened until it is used."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        sqlalchemy = import_extra("sqlalchemy", "sql", "A database")
        self.name = printable(hide_passwords(os.fspath(location)))
        self._process = os.getpid()
        self.file: str | None = None  # of SQLite
        try:
            url = _parse_url(location)
            arguments: dict[str, Any] = {}
            if url.get_backend_name() == "sqlite":
                self.file = os.path.abspath(os.path.expanduser(url.database or ""))
                url = url.set(database=self.file)
                arguments["timeout"] = _PATIENCE
            elif url.get_driver_name() == "psycopg" and "connect_timeout" not in url.query:
                arguments["connect_timeout"] = _PATIENCE
            self.engine = sqlalchemy.create_engine(
                url, connect_args=arguments, pool_pre_ping=self.file is None, hide_parameters=True
            )
        except ImportError as error:
            raise DatabaseError(
                f"{self.name} needs the driver {error.name}. Install it with pip."
            ) from None
        except (sqlalchemy.exc.SQLAlchemyError, ValueError):  # whose text may hold the password
            raise DatabaseError(
                f"{self.name} is not a database's URL. Write it as "
                "postgresql://USER@HOST:PORT/NAME. A password follows the user after a colon, with "
                "%40 for each @ in it."
            ) from None

    @contextmanager
    def connect(self, remedy: str) -> Iterator["Connection"]:
        """What is not committed is rolled back. `remedy` is for a statement that fails."""
        from sqlalchemy.exc import SQLAlchemyError

        if self._process != os.getpid():  # a forked child must not use its parent's connections
            self._process = os.getpid()
            self.engine.dispose(close=False)
        is_connected = False
        try:
            with self.engine.connect() as connection:
                is_connected = True
                yield connection
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            if not is_connected or getattr(error, "connection_invalidated", False):
                remedy = "Check its address and your access, and that it is running."
            raise DatabaseError(
                f"Cannot use the database {self.name}: {printable(cause).rstrip('.')}. {remedy}"
            ) from None

    def close(self) -> None:
        self.engine.dispose()


def _parse_url(location: str | os.PathLike[str]) -> "URL":
    from sqlalchemy import URL, make_url

    if not is_url(location):
        return URL.create("sqlite", database=os.fspath(location))
    url = make_url(str(location))
    if "@" in (url.host or ""):  # the rest of a password, which the driver's errors would show
        raise ValueError
    if url.drivername in ("postgres", "postgresql"):  # hosting services write the first
        return url.set(drivername="postgresql+psycopg")
    return url


def read_query(location: Any, query: str | None, keyword: str) -> tuple[pd.DataFrame, str]:
    """The rows, and the database's name. `keyword` is that of the option that gave the query."""
    with closing(Database(location)) as database:
        if database.file is not None and not os.path.isfile(database.file):
            raise DatabaseError(f"Cannot read {database.name}: no such file. Check the path.")
        with database.connect(f"Check {option(keyword)}.") as connection:
            if query is None:
                from sqlalchemy import inspect

                tables = listed(inspect(connection).get_table_names()) or "none"
                raise CfgraphError(
                    f"{database.name} is a database. Say which rows to read with "
                    f"{option(keyword)}, as in 'SELECT * FROM orders'. Its tables: {tables}."
                )
            if database.file is not None:
                connection.exec_driver_sql("PRAGMA query_only = ON")
            result = connection.exec_driver_sql(
                query, execution_options={"no_parameters": True, "stream_results": True}
            )
            names = list(result.keys())
            parts = list(map(_pack_rows, result.partitions(_ROWS_AT_ONCE)))
    if not parts:
        return pd.DataFrame(columns=names), database.name
    frame = pd.concat(parts, ignore_index=True).set_axis(names, axis="columns")
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), database.name


def _pack_rows(rows: Iterable[Any]) -> pd.DataFrame:
    """Each column in a type of its own, so that whole numbers beside a NULL stay exact."""
    columns = (pd.Series(cells, dtype=object) for cells in zip(*rows, strict=True))
    return pd.DataFrame({at: pd.array(cells.to_numpy()) for at, cells in enumerate(columns)})


def replace_table(database: Database, name: str, frames: Iterable[pd.DataFrame]) -> None:
    """In one transaction. A table with the same columns keeps its indexes, grants and views.

    One with other columns is dropped only if cfgraph made it, which a named constraint records.
    """
    import sqlalchemy as sa

    parts = list(frames)  # so that no lock is held while they are computed
    kinds = {"b": sa.Boolean, "i": sa.BigInteger, "u": sa.BigInteger, "f": sa.Double}
    types = next((part for part in parts if len(part)), parts[0]).dtypes
    columns: list[sa.Column[Any]] = [
        sa.Column(str(key), kinds.get(own.kind, sa.Text)) for key, own in types.items()
    ]
    table = sa.Table(name, sa.MetaData(), *columns, sa.CheckConstraint("1 = 1", name=_OUR_MARK))
    with database.connect("Nothing was changed. Check --table, and your rights.") as connection:
        if database.file is not None:  # Python's driver would commit a DROP at once
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        inspector = sa.inspect(connection)
        held = inspector.get_columns(name) if inspector.has_table(name) else []
        if [column["name"] for column in held] == list(types.index):
            connection.execute(table.delete())
        elif held and _OUR_MARK not in {c["name"] for c in inspector.get_check_constraints(name)}:
            raise DatabaseError(
                f"The table {listed([name])} of {database.name} has other columns, and cfgraph did "
                "not make it. Nothing was changed. Choose another --table, or drop that one."
            )
        else:
            table.drop(connection, checkfirst=True)
            table.create(connection)
        for part in filter(len, parts):
            cells = part.astype(object).where(part.notna(), None)
            connection.execute(table.insert(), cells.to_dict("records"))  # type: ignore[arg-type]
        connection.commit()
