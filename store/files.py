"""Files that are private, whole or absent, and outlast a power cut."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import Invalid

# What may lie beside a ledger, after its name.
COMPANIONS = (
    "", "-wal", "-shm", ".lock", ".queue", ".key", ".token", ".crt", ".crt.key", ".agent",
)  # fmt: skip
SQLITE_HEADER = b"SQLite format 3"


@contextmanager
def whole_file(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """An empty file to fill, which takes this name if the block ends well."""
    if not path.parent.is_dir():
        raise Invalid(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".unfinished-") as folder:
        partial = Path(folder, "partial")
        partial.touch(0o600)
        yield partial
        flush(partial)
        (os.replace if overwrite else os.link)(partial, path)
    flush(path.parent)


def make_folder(path: Path) -> None:
    """A private folder, and any above it that are missing. Each new name is flushed."""
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(0o700, parents=True, exist_ok=True)
    for folder in missing:
        flush(folder.parent)


def write_private(path: Path, content: bytes) -> None:
    """Raises `FileExistsError` if the name is taken, even by a process that races for it."""
    with whole_file(path) as partial:
        partial.write_bytes(content)


def flush(path: Path) -> None:
    """Put a file's content, or a folder's names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def sharing_log(ledger: Path) -> Iterator[None]:
    """Flush the write-ahead log of a ledger that was just opened, and count as one of its users.

    The first user takes up the commits that a dead writer left there, flushed or not. If a flush
    failed, Linux has given those pages up, and saves them only once they are written again.
    """
    if not (path := Path(f"{ledger}-wal")).exists():
        yield
        return
    writable = os.access(path, os.W_OK)
    log = os.open(path, os.O_RDWR if writable else os.O_RDONLY)
    try:
        with suppress(BlockingIOError):
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for start in range(0, os.fstat(log).st_size if writable else 0, 2**20):
                os.pwrite(log, os.pread(log, 2**20, start), start)
        fcntl.flock(log, fcntl.LOCK_SH)  # Nobody writes without this, so nobody did meanwhile.
        os.fsync(log)
        yield
    finally:
        os.close(log)


def check_apart(path: Path) -> None:
    """Refuse a name that any ledger uses. One that has ever been written to has a lock file."""
    name = str(path.resolve())
    owners = [name.removesuffix(ending) for ending in COMPANIONS if name.endswith(ending)]
    # The lock comes first: closing a file that this process has open as a ledger would unlock it.
    if any(Path(f"{owner}.lock").exists() for owner in owners) or _is_database(path):
        raise Invalid(f"{path} is one of a ledger's own files; choose another name")


def _is_database(path: Path) -> bool:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
    return False
