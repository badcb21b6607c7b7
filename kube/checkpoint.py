"""The kubelet's own record of the CPUs that it has given out."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..store.cpuset import NO_CPUS, CpuSet, union
from ..store.errors import Invalid
from ..store.records import EMPTY


class Checkpoint(NamedTuple):
    """`containers` and `pods` are by pod UID. Only pod-level resources fill `pods`."""

    policy: str = "none"
    shared: CpuSet = NO_CPUS
    containers: Mapping[str, Mapping[str, CpuSet]] = EMPTY
    pods: Mapping[str, CpuSet] = EMPTY

    def cpus_of(self, uid: str) -> CpuSet:
        return union(self.containers.get(uid, EMPTY).values()) | self.pods.get(uid, NO_CPUS)

    @property
    def uids(self) -> set[str]:
        return {*self.containers, *self.pods}


NO_FILE = Checkpoint()
UNREADABLE = (OSError, ValueError, LookupError, AttributeError, TypeError, RecursionError)


def inspect_checkpoint(kubelet_dir: Path) -> tuple[Checkpoint | None, str]:
    """The checkpoint, unless it cannot be read; and what is wrong with the file, if anything."""
    try:
        checkpoint = read_checkpoint(kubelet_dir)
    except Invalid as error:
        return None, str(error)
    if checkpoint is NO_FILE:
        return checkpoint, (
            f"found no cpu_manager_state in {kubelet_dir}, so the kubelet's CPU manager policy is "
            "taken to be none; see --kubelet-dir"
        )
    return checkpoint, ""


def read_checkpoint(kubelet_dir: Path) -> Checkpoint:
    """The checksum is not checked: the file is replaced whole, and cgroups are read back anyway."""
    file = kubelet_dir / "cpu_manager_state"
    try:
        fields = _fields(file)
        entries, pods = fields.get("entries") or {}, fields.get("podentries") or {}
        if any(isinstance(entry, str) for entry in entries.values()):
            raise ValueError("it is in version 1, which names no pods")
        return Checkpoint(
            fields["policyname"],
            CpuSet.parse(fields.get("defaultcpuset", "")),
            {
                uid: {name: CpuSet.parse(cpus) for name, cpus in entry.items()}
                for uid, entry in entries.items()
            },
            {uid: CpuSet.parse(_folded(entry)["cpuset"]) for uid, entry in pods.items()},
        )
    except FileNotFoundError:
        return NO_FILE
    except UNREADABLE as error:
        raise Invalid(f"cannot read {file}: {error!r}", "bad_checkpoint") from None


def manages_memory(kubelet_dir: Path) -> bool:
    """Whether the kubelet sets memory nodes itself. A file that cannot be read may say so."""
    try:
        return bool(_fields(kubelet_dir / "memory_manager_state")["policyname"] != "None")
    except FileNotFoundError:
        return False
    except UNREADABLE:
        return True


def check_not_static(kubelet_dir: Path) -> None:
    """Only the policy's name is read, so a file that is otherwise of no use can still say it."""
    try:
        policy = _fields(kubelet_dir / "cpu_manager_state")["policyname"]
    except UNREADABLE:
        return
    if policy != "none":
        raise Invalid(
            f"declining to enforce: the kubelet's CPU manager policy is {policy}, and the two "
            "would overwrite each other's pins. Run without --enforce to observe and record only, "
            "or set the kubelet's cpuManagerPolicy to none",
            "static_policy",
        )


def _fields(file: Path) -> dict[str, Any]:
    """From version 4 on, the truth is a JSON text inside the file."""
    fields = _folded(json.loads(file.read_bytes()))
    return _folded(json.loads(fields["data"])) if fields.get("data") else fields


def _folded(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Go matches field names whatever their case."""
    return {name.lower(): value for name, value in fields.items()}
