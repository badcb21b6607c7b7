"""The connection to PostgreSQL: its schema, and its failures as messages with no password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from zlib import crc32

from sqlalchemy import Connection, create_engine, exc, func, inspect, select
from sqlalchemy.schema import CreateSchema

from ..store.errors import Invalid, LedgerError, NewerVersion
from . import migrations, tables

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise Invalid("the fleet needs psycopg: pip install 'numaledger[fleet]'") from None

CONNECTIONS = 8
ROWS_PER_FETCH = 1000
_DEFAULTS = {
    "connect_timeout": "10",
    "fallback_application_name": "numaledger",
    "keepalives_idle": "30",  # These two notice a server that went away without a word.
    "tcp_user_timeout": "60000",
}
_HOST = r"(\[[^]@/]*\]|[^[@/?:,]*)(:[0-9]*)?"
_URL = re.compile(
    rf"(?P<place>postgres(ql)?://([^@/]*@)??{_HOST}(,{_HOST})*(/[^@?]*)?)(?P<query>\?\w+=.*|\??)"
)
# A collector that freezes must not keep a log from the others.
_WRITER_LIMITS = {"statement_timeout": "2min", "idle_in_transaction_session_timeout": "2min"}


class DatabaseFailed(LedgerError):
    """PostgreSQL could not be reached, or refused. After a write, the outcome is unknown."""

    code = "database_failed"


class Database:
    """Safe to share among threads. It connects when it is first used, and again after an outage."""

    def __init__(self, url: str, writer: bool = False) -> None:
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=partial(_connect, _settings(url), _WRITER_LIMITS if writer else {}),
            pool_size=CONNECTIONS,
            max_overflow=0,
            pool_timeout=120,
            isolation_level="READ COMMITTED" if writer else "REPEATABLE READ",
        )

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except (exc.DBAPIError, exc.TimeoutError, psycopg.Error) as error:
            cause = " ".join(str(getattr(error, "orig", error)).split())
            raise DatabaseFailed(f"the database failed: {cause:.400}") from None

    @contextmanager
    def current(self) -> Iterator[Connection]:
        """A transaction on a schema that this code knows. It needs only the right to read."""
        with self.transaction() as connection:
            if (revision := _revision(connection)) != migrations.REVISIONS[-1]:
                has = "an older schema" if revision else "no fleet history"
                raise Invalid(f"the database has {has}; run `numaledger fleet collect` on it")
            yield connection

    def migrate(self) -> None:
        """Of collectors that start together, one does it and the others wait."""
        with self.transaction() as connection:
            if _revision(connection) == migrations.REVISIONS[-1]:
                return
            connection.execute(select(func.set_config("statement_timeout", "0", True)))
            lock(connection, "schema")
            if not inspect(connection).has_schema(migrations.SCHEMA):
                connection.execute(CreateSchema(migrations.SCHEMA))
            if _revision(connection) != migrations.REVISIONS[-1]:
                migrations.upgrade(connection)


def lock(connection: Connection, name: str) -> None:
    """Wait for a name, and hold it until the transaction ends."""
    connection.execute(select(func.pg_advisory_xact_lock(crc32(name.encode()) | 0x4E554D4C << 32)))


def streamed(connection: Connection, query: Any) -> Iterator[Any]:
    with connection.execute(query.execution_options(yield_per=ROWS_PER_FETCH)) as rows:
        yield from rows


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(tables.version.name, migrations.SCHEMA):
        return None
    revision: str | None = connection.scalar(select(tables.version))
    if revision and revision not in migrations.REVISIONS:
        raise NewerVersion(f"the database has schema {revision}; upgrade numaledger to use it")
    return revision


def _settings(url: str) -> dict[str, str]:
    """libpq quotes a URL that it cannot read, and would take part of a password for a port."""
    try:
        if not (match := _URL.fullmatch(url)):
            raise ValueError
        url = match["place"] + match["query"].replace("@", "%40")
        given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, ValueError):
        raise Invalid(
            "--database is not a URL like postgresql://USER@HOST/NAME; "
            "percent-encode any password in it, or set PGPASSWORD"
        ) from None
    settings = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
    if "PGCONNECT_TIMEOUT" in os.environ and "connect_timeout" not in given:
        del settings["connect_timeout"]
    return settings


def _connect(settings: dict[str, str], limits: dict[str, str]) -> "psycopg.Connection[object]":
    connection = psycopg.connect(psycopg.conninfo.make_conninfo(**settings))
    encoding = connection.info.parameter_status("server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII"):
        connection.close()
        raise Invalid(f"the database's encoding is {encoding}; create one with ENCODING 'UTF8'")
    # Compiling a query would take longer than any of these does.
    for setting in {"TimeZone": "UTC", "jit": "off", **limits}.items():
        connection.execute("SELECT set_config(%s, %s, false)", setting)
    connection.commit()
    return connection
