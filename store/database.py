"""The SQLite file: its connections, its schema's version, and what its errors mean."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from sqlalchemy import URL, ClauseElement, NullPool, create_engine
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from .. import migrations
from .errors import Busy, Damaged, Invalid, LedgerError, NewerVersion, NotALedger, StorageFailed
from .files import flush, make_folder, sharing_log
from .lock import WriteLock

Insert = tuple[str, Sequence[Sequence[object]]]
MAX_TIMEOUT_SECONDS = 86_400


def sql(statement: ClauseElement) -> str:
    """Compile once, to run on the driver's connection: that halves the CPU time of a commit."""
    return str(statement.compile(dialect=sqlite.dialect()))


class Database:
    """One connection to read on and one to write on, so that reads never wait for a writer."""

    def __init__(self, path: Path, timeout: float, *pragmas: str) -> None:
        self.path, self.timeout = path, timeout
        self.lock = WriteLock(path)
        self._reading, self._held = threading.Lock(), ExitStack()
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises if it may not look)
            raise NotALedger(f"there is no ledger at {path}")
        self._name, self._inode = bytes(path), path.stat().st_ino
        engine = create_engine(
            URL.create("sqlite", database=path.as_uri(), query={"uri": "true", "mode": "rw"}),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",  # The driver would leave DDL out of its transactions.
            connect_args={"check_same_thread": False, "timeout": timeout},
        )
        with self._explained():
            self._connections = engine.connect(), engine.connect()
        self._reader, self._writer = (
            cast(sqlite3.Connection, connection.connection.driver_connection)
            for connection in self._connections
        )
        with self._closed_on_failure():
            for pragma in (*pragmas, "PRAGMA synchronous = FULL"):
                self._writer.execute(pragma)

    @staticmethod
    def open(path: str | os.PathLike[str], timeout: float) -> "Database":
        database = Database(*_checked(path, timeout))
        with database._closed_on_failure():
            revision = database._revision()
            database._held.enter_context(sharing_log(database.path))
            if revision != migrations.REVISIONS[-1]:
                with database._migrating():
                    database._revision()  # A later version may have got here first.
                    migrations.upgrade(database._connections[1])
        return database

    @staticmethod
    def create(path: str | os.PathLike[str], timeout: float, first: Insert) -> "Database":
        """Make the schema and the first event in one transaction, in a new or an empty file."""
        path, timeout = _checked(path, timeout)
        try:
            make_folder(path.parent)
            # Closing a descriptor of a file that is in use would drop SQLite's locks on it.
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        except OSError as error:
            raise StorageFailed(f"cannot create {path}: {error.strerror}") from error
        database = Database(path, timeout)
        with database._closed_on_failure():
            database._check_empty()
            with database._migrating():
                database._check_empty()
                migrations.upgrade(database._connections[1])
                database._writer.execute(f"PRAGMA application_id = {migrations.APPLICATION_ID}")
                database._writer.executemany(*first)
            flush(path.parent)  # SQLite does too, but ignores a failure.
        return database

    @staticmethod
    def alone(path: str | os.PathLike[str], timeout: float) -> "Database":
        """Open a ledger that nobody else has open, or can open until this is closed."""
        database = Database(*_checked(path, timeout), "PRAGMA writable_schema = ON")
        with database._closed_on_failure():  # That pragma lets SQLite read a file that is short.
            database._connections[0].close()
            database._reader = database._writer
            database._revision()
            try:
                database.read("PRAGMA locking_mode = EXCLUSIVE")
                database.read("PRAGMA busy_timeout = 0")
                database.write()
            except Busy:
                raise Busy(f"{path} is in use; first stop its server and its agent") from None
        return database

    def copy_to(self, path: Path) -> None:
        """Copy one moment of this file to an empty one, keeping no reader or writer waiting."""
        with (
            closing(Database(self.path, self.timeout)) as source,
            closing(Database(*_checked(path, self.timeout))) as copy,
        ):
            copy.become(source)

    def become(self, other: "Database") -> None:
        """Take another file's content in place of this one's, in one transaction."""
        with self._explained():
            other._reader.backup(self._writer)

    def read(self, statement: str, *parameters: object) -> list[Any]:
        try:
            with self._reading:
                return self._reader.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def read_locked(self, statement: str, *parameters: object) -> list[Any]:
        """Read while holding the lock, on the connection whose cache has our last commit."""
        try:
            return self._writer.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def write(self, *inserts: Insert) -> None:
        """Durably insert all of the rows or none, while holding the lock."""
        writer = self._writer
        self._check_in_place()
        try:
            if len(inserts) == 1 and len(inserts[0][1]) == 1:
                writer.executemany(*inserts[0])  # One statement is a transaction of its own.
                return
            with writer:
                writer.execute("BEGIN IMMEDIATE")
                for insert in inserts:
                    writer.executemany(*insert)
        except sqlite3.Error as error:
            unknown = "; the commit may or may not be there, so look, or retry with the same key"
            raise self._explain(error, unknown) from error

    def locked(self) -> AbstractContextManager[None]:
        return self.lock.held(self.timeout)

    @contextmanager
    def lock_if_free(self) -> Iterator[bool]:
        with ExitStack() as stack:
            locked = False
            with suppress(Busy, StorageFailed):
                stack.enter_context(self.lock.held(0))
                locked = True
            yield locked

    def close(self) -> None:
        # The last connection to close writes a checkpoint, which must not race with a writer.
        with self.lock.closing(self.timeout), self._reading, self._held:
            for connection in self._connections:
                connection.close()

    def _check_in_place(self) -> None:
        """SQLite would go on committing to a file that has lost its name, and all would be lost."""
        try:
            in_place = os.stat(self._name).st_ino == self._inode  # noqa: PTH116 (it is quicker)
        except OSError:
            in_place = False
        if not in_place:
            raise StorageFailed(
                f"{self.path} was deleted, moved or replaced, so nothing was written; "
                "what it held can still be exported through this process"
            )

    def _revision(self) -> str:
        if self._is_empty():  # Asked first, since another process may be creating it.
            raise NotALedger(f"{self.path} is empty, not a ledger")
        if self.read("PRAGMA application_id") != [(migrations.APPLICATION_ID,)]:
            raise NotALedger(f"{self.path} is some other SQLite database, not a ledger")
        revision = "".join(str(row[0]) for row in self.read("SELECT * FROM alembic_version"))
        if revision not in migrations.REVISIONS:
            raise NewerVersion(
                f"{self.path} was written by a newer version of numaledger (schema {revision}; "
                f"this one knows up to {migrations.REVISIONS[-1]}). Upgrade numaledger to open it"
            )
        return revision

    def _is_empty(self) -> bool:
        return not self.read("SELECT 1 FROM sqlite_master LIMIT 1")

    def _check_empty(self) -> None:
        if not self._is_empty():
            self._revision()
            raise Invalid(f"there is a ledger at {self.path} already; open it instead", "exists")

    @contextmanager
    def _migrating(self) -> Iterator[None]:
        with self.locked():
            self.path.chmod(0o600)
            self.read_locked("PRAGMA journal_mode = WAL")  # It commits only once it is read.
            with self._connections[1].begin(), self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                self._held.enter_context(sharing_log(self.path))  # It may only now exist.
                yield

    @contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            with self._explained():
                yield
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, DBAPIError, OSError) as error:
            raise self._explain(getattr(error, "orig", error)) from error

    def _explain(self, error: BaseException, outcome: str = "") -> LedgerError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return NotALedger(f"{self.path} is not a ledger: it is no SQLite database")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
            return Damaged(f"{self.path} is damaged: {error}; try `numaledger salvage`")
        if getattr(error, "sqlite_errorname", "") == "SQLITE_CONSTRAINT_TRIGGER":
            return Invalid(f"nothing can be written to {self.path}: {error}")
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return Busy(f"another program has locked {self.path}, so nothing was written")
        if not os.access(self.path.parent, os.W_OK):
            outcome = f" (its folder is read-only, and even a reader makes files there){outcome}"
        return StorageFailed(f"{self.path}: {error}{outcome}")


def _checked(path: str | os.PathLike[str], timeout: float) -> tuple[Path, float]:
    """Links are followed, so that every name for a file leads to the same lock."""
    if not (isinstance(timeout, int | float) and 0 <= timeout <= MAX_TIMEOUT_SECONDS):
        raise Invalid(f"timeout is from 0 to {MAX_TIMEOUT_SECONDS} seconds, not {timeout!r}")
    try:
        return Path(os.path.realpath(path)), timeout
    except (TypeError, ValueError) as error:
        raise Invalid(f"{path!r} is not a path: {error}") from None
