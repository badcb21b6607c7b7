"""Running a WSGI application on granian."""

import atexit
import multiprocessing
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from granian import Granian
from granian.constants import Interfaces
from granian.log import LogLevels

from .addresses import Address
from .stopping import watch_signals

THREADS = 64


def run(
    make_app: Callable[[], Any],
    address: Address,
    tls: tuple[Path, Path] | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Serve until a signal. `make_app` runs in the worker process, so it must pickle."""
    certificate, key = tls or (None, None)
    server = Granian(
        "numaledger",
        address.host,
        address.port,
        interface=Interfaces.WSGI,
        blocking_threads=THREADS,
        websockets=False,
        log_level=LogLevels.error,
        ssl_cert=certificate,
        ssl_key=key,
        workers_kill_timeout=3,
    )
    threading.Thread(target=_when_listening, args=(address, on_ready), daemon=True).start()
    server.serve(target_loader=partial(_worker, make_app), wrap_loader=False)


def _worker(make_app: Callable[[], Any]) -> Any:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    watch_signals()
    # Python cannot finalise under granian's threads while a stream is open: the process aborts.
    # So it exits once the application's own exit handlers, which run first, are done.
    atexit.register(os._exit, 0)
    return make_app()


def _end_with_parent() -> None:
    """A worker whose supervisor was killed would keep the port, and go on serving."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _when_listening(address: Address, on_ready: Callable[[], None]) -> None:
    while True:
        time.sleep(0.02)
        with suppress(OSError):
            socket.create_connection(address.reachable).close()
            break
    on_ready()
