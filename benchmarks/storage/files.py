"""Peers that are only a file: the bare flush, and the kubelet's checkpoint."""

import json
import os
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from benchmarks.storage.race import Steps, Stopwatch, check
from numaledger import CpuSet


def flush(path: Path, commits: Sequence[bytes], watch: Stopwatch) -> Steps:
    """The floor. The file is filled first, so that a flush has no new blocks or size to record."""
    path.write_bytes(bytes(sum(map(len, commits))))
    with path.open("r+b") as file:
        descriptor, offset = file.fileno(), 0
        os.fsync(descriptor)
        for data in commits:
            with watch:
                offset += os.pwrite(descriptor, data, offset)
                os.fdatasync(descriptor)
            yield
    check("the flushed file", path.read_bytes(), b"".join(commits))


class Checkpoint:
    """The kubelet's `cpu_manager_state`: dedicated pods only, rewritten whole at each change."""

    def __init__(self, path: Path, cpus: CpuSet) -> None:
        self.path, self.default = path, cpus
        self.entries: dict[str, dict[str, str]] = {}

    def allocate(self, uid: str, cpus: CpuSet) -> None:
        self.default -= cpus
        self._store()
        self.entries[uid] = {"app": str(cpus)}
        self._store()

    def forget(self, uid: str) -> None:
        """Only allocations are timed, so a release waits for the next one to be written."""
        if entry := self.entries.pop(uid, None):
            self.default |= CpuSet.parse(entry["app"])

    def stored(self) -> dict[str, list[int]]:
        entries = json.loads(self.path.read_bytes())["entries"]
        return {uid: list(CpuSet.parse(entry["app"])) for uid, entry in entries.items()}

    def _store(self) -> None:
        """Flush a new file and rename it. Like the kubelet, this does not flush the folder."""
        state = {
            "policyName": "static",
            "defaultCpuSet": str(self.default),
            "entries": self.entries,
        }
        body = json.dumps(state, separators=(",", ":")).encode()
        descriptor, temporary = tempfile.mkstemp(dir=self.path.parent)
        os.write(descriptor, b'%b,"checksum":%d}' % (body[:-1], zlib.crc32(body)))
        os.fsync(descriptor)
        os.close(descriptor)
        Path(temporary).replace(self.path)
