"""Backups, and new logs that go on from old ones under an id of their own."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import replace

from . import chain
from .accounts import Snapshot
from .database import Database
from .errors import Damaged, Invalid, StorageFailed
from .files import check_apart, make_folder, whole_file
from .history import History
from .ledger import TIMEOUT_SECONDS, Ledger, local_user
from .log import CHUNK, Log
from .replay import Replayer
from .signers import known_signers, note_signers
from .state import State
from .summaries import Summaries

# Writing to a copy would give one log id two different events under the same seq.
_READ_ONLY = """
CREATE TRIGGER IF NOT EXISTS backup BEFORE INSERT ON events
BEGIN SELECT RAISE(ABORT, 'it is a backup; `numaledger restore` makes a ledger of it'); END
"""
_IS_BACKUP = "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name = 'backup'"
_LAST_RESORT = "restore a backup or an export"
_SET_ASIDE = re.compile(r"\.damaged-[0-9]{8}T[0-9.]+Z\Z")


class Salvaged(NamedTuple):
    """The state that the new log starts with, what was wrong, and where the original is."""

    state: State
    damage: Damaged
    original: Path


def backup(ledger: Ledger, target: str | PathLike[str]) -> State:
    """Copy a ledger that is in use to a new file, and check every hash of the copy."""
    check_apart(target := Path(target))
    with _whole_ledger(target) as partial:
        ledger._database.copy_to(partial)
        with Ledger.open(partial) as copy:
            copy._database.read_locked(_READ_ONLY)
            return copy.replay()


def is_copy(ledger: Ledger) -> bool:
    """A backup, or what a salvage set aside: the node went on without it."""
    return bool(_SET_ASIDE.search(ledger.path.name) or ledger._database.read(_IS_BACKUP))


def restore_backup(source: str | PathLike[str], target: str | PathLike[str]) -> State:
    with _where_it_opens(Path(source), Path(target).parent) as path, Ledger.open(path) as old:
        old.replay()
        log = old._log
        return restore(target, log.base(), old.lines(), f"restored from {old.path.name}", log)


def restore(
    target: str | PathLike[str],
    base: Snapshot | None,
    lines: Iterable[bytes],
    how: str,
    old: Log | None = None,
    signers: Callable[[], Iterable[str]] = tuple,
) -> State:
    """Make a ledger of the lines that follow `base`.

    It has the idempotency keys and signers of an `old` log, or the `signers` of the lines as read.
    """
    make_folder((target := Path(target)).parent)
    with (
        _whole_ledger(target) as partial,
        closing(Database.create(partial, TIMEOUT_SECONDS, Log.rebase(base))) as database,
    ):
        state = _continue(Log(database), lines, how, old)
        note_signers(database, signers())
        return state


def salvage(path: str | PathLike[str]) -> Salvaged:
    """Set a damaged ledger aside, and in its place go on from its last sound commit."""
    # Closing any descriptor of the file would drop SQLite's lock, so those close last.
    with ExitStack() as descriptors, closing(_alone(path)) as database:
        old = Log(database)
        last, damage = _first_damage(old)
        now = datetime.now(UTC)
        original = Path(f"{database.path}.damaged-{now:%Y%m%dT%H%M%S.%fZ}")
        for ending in ("-wal", ""):
            if (source := Path(f"{database.path}{ending}")).stat().st_size:
                with whole_file(Path(f"{original}{ending}")) as kept, kept.open("wb") as file:
                    shutil.copyfileobj(descriptors.enter_context(source.open("rb")), file)
        part = f"event {damage.seq}" if damage.seq else "file"
        how = f"salvaged from {original.name}, whose {part} was damaged"
        with TemporaryDirectory(dir=original.parent, prefix=".unfinished-") as folder:
            scratch, lines = Path(folder, "partial"), old.lines(old.floor() + 1, last)
            state = restore(scratch, old.base(), lines, how, old)
            with closing(Database.open(scratch, TIMEOUT_SECONDS)) as new:
                database.become(new)
    return Salvaged(state, damage, original)


def _alone(path: str | PathLike[str]) -> Database:
    try:
        return Database.alone(path, TIMEOUT_SECONDS)
    except Damaged:
        raise Damaged(f"not even the schema of {path} is sound; {_LAST_RESORT}") from None


def _first_damage(log: Log) -> tuple[int, Damaged]:
    """The end of the last sound commit, and what is wrong after it."""
    last = log.floor()
    try:
        for event in log.events(last + 1, log.head()):
            last = last if event.more else event.seq
        History(log).check_tail()
        # A bad page of idempotency keys, or in the list of free pages, stops writes too.
        if (verdict := log.database.read("PRAGMA integrity_check(1)")[0][0]) != "ok":
            raise Damaged(f"{log.database.path} is damaged: {verdict}")
    except Damaged as damage:
        if last:
            return last, damage
        raise Damaged(f"not even the first event is sound; {_LAST_RESORT}") from None
    raise Invalid(f"{log.database.path} is sound up to its last event, {last}: nothing to salvage")


def _continue(log: Log, lines: Iterable[bytes], how: str, old: Log | None) -> State:
    seq, lines = log.floor(), iter(lines)
    while batch := list(islice(lines, 8 * CHUNK)):
        log.append(list(enumerate(batch, seq + 1)))
        seq += len(batch)
    if old:
        with suppress(Damaged):  # A lost key makes a retry look new; it is no reason to stop.
            log.remember(receipt for receipt in old.receipts() if receipt.last_seq <= seq)
        with suppress(Damaged):
            note_signers(log.database, known_signers(old.database))
    accounts = Replayer(log).at(seq)
    config = accounts.config
    reason = f"{how}: continues log {config.log_id} after its event {seq}"
    event = replace(config, log_id=str(uuid.uuid4()), fact=False, reason=reason)
    time = max(datetime.now(UTC), accounts.time)
    log.append(chain.seal([event], seq, accounts.head, time, local_user()))
    Summaries(log).make_all()
    return State(Replayer(log).forward(accounts, seq + 1))


@contextmanager
def _where_it_opens(backup: Path, writable: Path) -> Iterator[Path]:
    """Even to read a file, SQLite makes others beside it. So one on read-only media is copied."""
    if os.access((backup := backup.resolve()).parent, os.W_OK) or not backup.is_file():
        yield backup
        return
    make_folder(writable)
    with TemporaryDirectory(dir=writable, prefix=".unfinished-") as folder:
        for ending in ("", "-wal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{backup}{ending}", Path(folder, backup.name + ending))
        yield Path(folder, backup.name)


@contextmanager
def _whole_ledger(path: Path) -> Iterator[Path]:
    """As `whole_file`, for a ledger that the block opens and closes."""
    # SQLite would apply a write-ahead log that an earlier file left to the new one.
    for taken in (path, Path(f"{path}-wal")):
        if taken.exists():
            raise Invalid(f"{taken} exists; move it away, or choose another name", "exists")
    with whole_file(path) as partial:
        yield partial
        # Closing moves that log into the file. If it cannot, SQLite keeps it, and says nothing.
        if Path(f"{partial}-wal").exists():
            raise StorageFailed(f"{path} was not made: its disk is full, or failed a write")
