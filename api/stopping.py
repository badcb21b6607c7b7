"""Whether this server has been told to stop. It waits for open answers, so endless ones ask."""

import os
import signal
import threading

stopping = threading.Event()


def watch_signals() -> None:
    """granian takes the signals' handlers for itself, but Python also reports each to a pipe."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def wait() -> None:
        while os.read(reader, 1)[0] not in (signal.SIGINT, signal.SIGTERM):
            pass
        stopping.set()

    threading.Thread(target=wait, daemon=True).start()
