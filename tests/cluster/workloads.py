"""The one image that test pods run, and manifests for them."""

import io
import json
import tarfile
from hashlib import sha256

from tests.cluster.programs import BUSYBOX

IMAGE = "localhost/busybox:test"
SLEEP = "exec sleep 1000000"
REPORT = "grep _allowed_list /proc/self/status"


def container(name="main", cpu=None, *, resources=None, then=SLEEP, **fields):
    """It prints its CPUs and memory nodes, and runs `then`. `cpu` alone makes it Guaranteed."""
    if resources is None:
        resources = {} if cpu is None else {"limits": {"cpu": str(cpu), "memory": "64Mi"}}
    return {
        "name": name,
        "image": IMAGE,
        "imagePullPolicy": "Never",
        "command": ["sh", "-c", f"{REPORT}; {then}"],
        "resources": resources,
        **fields,
    }


def manifest(name, cpu=None, *, resources=None, then=SLEEP, labels=None, annotations=None, **spec):
    """A pod of one `container` on node1. `spec` overrides; `nodeName=None` leaves it unbound."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels or {}, "annotations": annotations or {}},
        "spec": {
            "nodeName": "node1",
            "hostNetwork": True,
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 1,
            "containers": [container(cpu=cpu, resources=resources, then=then)],
            **spec,
        },
    }


def image_archive():
    """Busybox alone. It sleeps by default, so it also serves as the pause image."""
    links = {f"bin/{name}": "busybox" for name in ("sh", "sleep", "grep", "cat", "true")}
    layer = _tar({"bin/busybox": BUSYBOX.read_bytes()}, links)
    config = {
        "os": "linux",
        "architecture": "amd64",
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "1000000"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer).hexdigest()}"]},
    }
    index = [{"RepoTags": [IMAGE], "Config": "config", "Layers": ["layer"]}]
    documents = {"config": json.dumps(config).encode(), "manifest.json": json.dumps(index).encode()}
    return _tar({"layer": layer, **documents}, {})


def _tar(files, links):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()
