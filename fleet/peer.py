"""Calls to a node that is not trusted: each answer has a limit in bytes, and one in seconds.

The API's own client limits only each wait, which a peer that trickles bytes never reaches.
"""

import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from tempfile import SpooledTemporaryFile
from threading import Event, Lock, Semaphore, Timer
from typing import IO
from urllib.parse import urlencode, urlsplit

import msgspec

from ..store.errors import LedgerError
from ..store.records import T
from .sources import Source, token

KEPT_IN_MEMORY = 2**18  # A longer answer waits for its turn in a temporary file.
MAX_PAGE_BYTES, MAX_EXPORT_BYTES = 8 * 2**20, 16 * 2**20
EXPORT_PATIENCE = 6  # An export may take this many times as long as another answer.
TOKEN_ADVICE = "give an auditor's in NUMALEDGER_TOKEN, --token-file or --credentials"
PAUSES_WHEN_BUSY = (0.2, 0.5, 1, 2)
LONG_BYTES = 2**20
_long_answers = Semaphore(16)  # With 256 visits at once, the temporary files stay under 512 MiB.
_parsing = Lock()  # So that only one long page is in memory at a time.


class Unreachable(LedgerError):
    """No whole answer came."""

    code = "unreachable"


class TooMuch(Unreachable):
    """The answer was too long, or too slow."""


class _Numbers(msgspec.Struct):
    first: int = 0


class _Problem(msgspec.Struct):
    code: str
    detail: str
    numbers: _Numbers


class Peer:
    """One connection, which follows no redirect and uses no proxy."""

    def __init__(self, source: Source, seconds: float) -> None:
        if not source.url:
            raise Unreachable("its pod has no address and certificate yet")
        url, self._seconds = urlsplit(source.url), seconds
        self._prefix = url.path
        self._headers = {"Authorization": f"Bearer {token(source.token_file)}"}
        self._http = (
            HTTPSConnection(url.netloc, timeout=seconds, context=_context(source.trust))
            if url.scheme == "https"
            else HTTPConnection(url.netloc, timeout=seconds)
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, shape: type[T], most: int = MAX_PAGE_BYTES, **query: object) -> T:
        with self._answer(path, query, most, self._seconds) as body, _parsing:
            return _parsed(body, shape, f"{path} answered as no numaledger server does")

    @contextmanager
    def export(self, since: int, until: int) -> Iterator[IO[bytes]]:
        query, seconds = {"since": since, "until": until}, self._seconds * EXPORT_PATIENCE
        with self._answer("/v1/export", query, MAX_EXPORT_BYTES, seconds) as body:
            yield body

    @contextmanager
    def _answer(
        self, path: str, query: Mapping[str, object], limit: int, seconds: float
    ) -> Iterator[IO[bytes]]:
        target = f"{self._prefix}{path}?{urlencode(query)}".rstrip("?")
        for pause in (*PAUSES_WHEN_BUSY, None):
            with SpooledTemporaryFile(KEPT_IN_MEMORY) as body, ExitStack() as held:
                if (status := self._download(target, body, limit, seconds, held)) == 200:
                    yield body
                    return
                problem = _parsed(body, _Problem, f"{path} answered {status}")
            if problem.code != "busy" or not pause:
                numbers = {"first": problem.numbers.first}
                advice = f"; {TOKEN_ADVICE}" if status in (401, 403) else ""
                said = f"it says: {problem.detail:.400}{advice}"
                raise LedgerError(said, problem.code[:40], numbers)
            time.sleep(pause)

    def _download(
        self, target: str, body: IO[bytes], limit: int, seconds: float, held: ExitStack
    ) -> int:
        buffer = memoryview(bytearray(2**16))
        try:
            if not self._http.sock:
                self._http.connect()  # This verifies the peer, before the token is sent.
            with _cut_off(self._http.sock, seconds):
                self._http.request("GET", target, headers=self._headers)
                with self._http.getresponse() as answer:
                    limit = limit if answer.status == 200 else KEPT_IN_MEMORY
                    # Unlike `read`, this takes no peer's word for the size of a chunk.
                    while count := answer.readinto(buffer):
                        if body.tell() + count > limit:
                            raise TooMuch(f"its answer is longer than {limit:,} bytes")
                        if body.tell() <= LONG_BYTES < body.tell() + count:
                            held.enter_context(_room_for_a_long_answer())
                        body.write(buffer[:count])
                    if answer.length:
                        raise HTTPException("the answer was cut short")
        except TooMuch:
            self._http.close()
            raise
        except (OSError, HTTPException, ValueError) as error:
            self._http.close()
            raise Unreachable(f"no answer: {error!s:.300}") from None
        body.seek(0)
        return answer.status


@contextmanager
def _room_for_a_long_answer() -> Iterator[None]:
    """It is not waited for: an export can be asked for in smaller pieces."""
    if not _long_answers.acquire(blocking=False):
        raise TooMuch("there is no room for another long answer just now")
    try:
        yield
    finally:
        _long_answers.release()


@contextmanager
def _cut_off(connection: socket.socket, seconds: float) -> Iterator[None]:
    late = Event()

    def cut() -> None:
        late.set()
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)  # Beneath any TLS.

    connection.settimeout(seconds + 1)
    timer = Timer(seconds, cut)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if late.is_set():
            raise TooMuch(f"no whole answer within {seconds:g} s")


def _parsed(body: IO[bytes], shape: type[T], otherwise: str) -> T:
    try:
        return msgspec.json.decode(body.read(), type=shape)
    except (ValueError, RecursionError):
        raise Unreachable(otherwise) from None


def _context(trust: str | Path | None) -> ssl.SSLContext:
    if trust is None:
        return _system_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if isinstance(trust, Path):
            context.load_verify_locations(cafile=trust)
        else:
            context.load_verify_locations(cadata=trust)
    except (OSError, ValueError, TypeError) as error:
        raise Unreachable(f"cannot use its certificate: {error}") from None
    return context


_system_context = cache(ssl.create_default_context)
