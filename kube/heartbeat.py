"""A file beside the ledger that says what the agent sees now, so that idling writes no event."""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..store.cpuset import CpuSet
from ..store.decisions import NEVER
from ..store.errors import Busy
from ..store.records import EMPTY, decoder, to_json

SILENCE = timedelta(seconds=15)  # After this, an agent counts as dead.


class Heartbeat(msgspec.Struct, frozen=True, omit_defaults=True):
    """`time` is the file's own. `running` has each running container's CPUs, by pod UID."""

    running: Mapping[str, Mapping[str, CpuSet]] = EMPTY
    problems: tuple[str, ...] = ()
    contact: datetime | None = None
    unrecorded_since: datetime | None = None
    stopped: bool = False
    time: datetime = NEVER
    limits: Mapping[str, Mapping[str, int]] = EMPTY  # Of pods whose quotas it lifted, for `unpin`.

    @property
    def alive(self) -> bool:
        return not self.stopped and abs(datetime.now(UTC) - self.time) < SILENCE


# Most beats change only the file's time.
_decode: Callable[[bytes], Heartbeat] = lru_cache(maxsize=1)(decoder(Heartbeat).decode)


def last_heartbeat(ledger: Path) -> Heartbeat | None:
    with suppress(OSError, ValueError, RecursionError), _file(ledger).open("rb") as file:
        time = datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC)
        return replace(_decode(file.read()), time=time)
    return None


def beat(ledger: Path, news: Heartbeat | None = None) -> None:
    """With no news, only the file's time changes, which even a full disk allows."""
    file = _file(ledger)
    if news:
        draft = file.with_name(f"{file.name}.new")
        draft.touch(0o600)
        draft.write_bytes(to_json(news))
        draft.replace(file)
    else:
        os.utime(file)


@contextmanager
def sole_agent(ledger: Path) -> Iterator[None]:
    with open(f"{_file(ledger)}.lock", "a", opener=_private) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy(f"an agent is running on {ledger}; stop it first", "agent_running") from None
        yield


def _file(ledger: Path) -> Path:
    return Path(f"{ledger.resolve() if ledger.is_symlink() else ledger}.agent")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
