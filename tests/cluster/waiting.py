"""Waiting for a condition, with a limit that a loaded machine still meets."""

import os
import time

from numaledger.kube.client import ClusterError

LIMIT_SECONDS = float(os.environ.get("CLUSTER_WAIT_SECONDS", "90"))


def eventually(condition, what="the condition", seconds=LIMIT_SECONDS):
    """The first true answer of `condition`. A missing file, field or object means "not yet"."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if last := condition():
                return last
        except (ClusterError, LookupError, OSError) as error:
            last = error
        assert time.monotonic() < deadline, f"waited {seconds:g} s for {what}; last saw {last!r}"
        time.sleep(0.1)
