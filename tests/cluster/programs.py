"""Where `.ci/cluster-programs` puts the real programs, and what happens to a test without them."""

import os
import shutil
from pathlib import Path

import pytest

PROGRAMS = Path(os.environ.get("CLUSTER_PROGRAMS") or Path.home() / ".cache/numaledger/cluster")
FOLDERS = [PROGRAMS / "debian/usr/bin", PROGRAMS / "kubernetes/bin"]
BUSYBOX = PROGRAMS / "debian/usr/bin/busybox"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def obstacle():
    """Why no cluster can be started here, if none can."""
    if not all((PROGRAMS / f"{part}.done").exists() for part in ("debian", "kubernetes")):
        return f"Kubernetes is not in {PROGRAMS}; `bash .ci/cluster-programs` puts it there"
    for program in ("ip", "nsenter", "unshare"):
        if not shutil.which(program, path=SYSTEM_PATH):
            return f"the cluster's sandbox needs `{program}`"
    return None if os.geteuid() == 0 else "the cluster's sandbox needs root"


def require_programs():
    if reason := obstacle():
        (pytest.fail if os.environ.get("CLUSTER_TESTS") == "required" else pytest.skip)(reason)
