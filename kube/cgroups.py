"""What the kernel really has: pods' cgroups, on v1 or v2, as cgroupfs or systemd names them."""

import os
from pathlib import Path

from ..store.cpuset import NO_CPUS, CpuSet
from .pins import NO_QUOTA, Pin, quota_of

TOPS = ("kubepods", "kubepods.slice", "*/kubepods", "*/*kubepods.slice")
CONTAINERS = ("{}", "cri-containerd-{}.scope", "crio-{}.scope", "crio-{}")
V1 = {
    "cpus": "cpuset/{}/cpuset.effective_cpus",
    "mems": "cpuset/{}/cpuset.effective_mems",
    "quota": "cpu/{}/cpu.cfs_quota_us",
    "period": "cpu/{}/cpu.cfs_period_us",
    "usage": "cpuacct/{}/cpuacct.usage",
    # Unlike cgroup.procs, this counts processes outside the reader's PID namespace.
    "tasks": "pids/{}/pids.current",
}
V2 = {
    "cpus": "{}/cpuset.cpus.effective",
    "mems": "{}/cpuset.mems.effective",
    "quota": "{}/cpu.max",
    "period": "{}/cpu.max",
    "usage": "{}/cpu.stat",
    "tasks": "{}/cgroup.events",
}


class Cgroups:
    """A cgroup is named by its path below the root, which is the same for every controller."""

    def __init__(self, root: Path) -> None:
        self.root, self._v2 = root, (root / "cgroup.controllers").exists()
        self._files = V2 if self._v2 else V1
        self._tree = root if self._v2 else root / "cpuset"
        self._top = ""

    @property
    def top(self) -> str:
        """The cgroup that holds all pods, or "" until the kubelet has made it."""
        if not self._top:
            found = (path for pattern in TOPS for path in self._tree.glob(pattern))
            self._top = next((str(path.relative_to(self._tree)) for path in found), "")
        return self._top

    def pod(self, uid: str) -> str | None:
        if "/" in uid or not (top := self.top):
            return None
        if top.endswith(".slice"):
            stem, own = top.rpartition("/")[2].removesuffix(".slice"), uid.replace("-", "_")
            names = [f"{stem}-pod{own}.slice"] + [
                f"{stem}-{qos}.slice/{stem}-{qos}-pod{own}.slice"
                for qos in ("burstable", "besteffort")
            ]
        else:
            names = [f"{qos}pod{uid}" for qos in ("", "burstable/", "besteffort/")]
        return self._first(top, names)

    def container(self, uid: str, container_id: str) -> str | None:
        pod = self.pod(uid)
        return pod and self._first(pod, [name.format(container_id) for name in CONTAINERS])

    def read(self, cgroup: str, like: Pin) -> Pin | None:
        """Its CPUs, and the other settings that `like` has. None if it has gone."""
        if not (cpus := self._text("cpus", cgroup)):
            return None
        mems = CpuSet.parse(self._text("mems", cgroup)) if like.mems else NO_CPUS
        return Pin(CpuSet.parse(cpus), mems, self._quota(cgroup) if like.quota else 0)

    def allowed(self) -> Pin:
        """The most that any pod can have, or nothing if that is unknown."""
        return (self.top and self.read(self.top, Pin(mems=CpuSet([0])))) or Pin()

    def is_populated(self, uid: str) -> bool:
        """A pod's cgroup that cannot say counts as populated, until the kubelet removes it."""
        if not (pod := self.pod(uid)):
            return False
        return self._text("tasks", pod).partition("\n")[0] not in ("0", "populated 0")

    def cpu_seconds(self, uid: str) -> float | None:
        if not (pod := self.pod(uid)) or not (words := self._text("usage", pod).split()):
            return None
        return int(words[1]) / 1e6 if self._v2 else int(words[0]) / 1e9

    def lift_quota(self, uid: str) -> None:
        """A pod's own quota throttles too. NRI cannot reach it, so it alone is written directly."""
        if (pod := self.pod(uid)) and self._quota(pod) > 0:
            (self.root / self._files["quota"].format(pod)).write_text("max" if self._v2 else "-1")

    def restore_quota(self, uid: str, millicpus: int) -> None:
        pod = self.pod(uid)
        if pod and self._quota(pod) == NO_QUOTA and (period := self._text("period", pod)):
            quota = quota_of(millicpus, int(period.split()[-1]))
            (self.root / self._files["quota"].format(pod)).write_text(str(quota))

    def _quota(self, cgroup: str) -> int:
        quota = self._text("quota", cgroup).partition(" ")[0]
        return int(quota) if quota.isdecimal() else NO_QUOTA

    def _first(self, parent: str, names: list[str]) -> str | None:
        paths = (f"{parent}/{name}" for name in names)
        return next((path for path in paths if os.access(f"{self._tree}/{path}", os.F_OK)), None)

    def _text(self, what: str, cgroup: str) -> str:
        try:
            file = os.open(f"{self.root}/{self._files[what].format(cgroup)}", os.O_RDONLY)
            try:
                return os.read(file, 65536).decode().strip()
            finally:
                os.close(file)
        except OSError:
            return ""
