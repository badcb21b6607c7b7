"""`python -m tests.cluster.vm ARGUMENTS` runs pytest in a VM with two NUMA nodes and cgroup v2.

Node 0 is CPUs 0-3 and node 1 is 4-7, in sibling pairs, with 2 GiB each. The guest sees the host's
files read-only and has no network. It is emulated, so it shows what is right, not what is fast.
"""

import lzma
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.cluster.programs import BUSYBOX, PROGRAMS, SYSTEM_PATH
from tests.programs import ROOT

VM = PROGRAMS / "vm"
LIMIT_SECONDS = 3600
# In the order that they load. A kernel that has one built in has no file for it.
MODULES = (
    *("virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci"),
    *("netfs", "fscache", "9pnet", "9pnet_virtio", "9p", "overlay"),
)
INIT = """#!/busybox sh
set -e
for module in /*.ko; do /busybox insmod $module; done
mount() {{ /busybox mkdir -p $2 && /busybox mount -t $1 -o ${{4:-rw}} ${{3:-$1}} $2; }}
mount 9p /host host ro,trans=virtio,cache=loose,msize=512000
mount 9p /host/mnt result trans=virtio
mount proc /host/proc
mount sysfs /host/sys
mount cgroup2 /host/sys/fs/cgroup
mount devtmpfs /host/dev
mount devpts /host/dev/pts
for folder in /dev/shm /run /var/tmp; do mount tmpfs /host$folder; done
echo +cpu +cpuset +hugetlb +io +memory +pids >/host/sys/fs/cgroup/cgroup.subtree_control
exec /busybox switch_root /host /bin/bash -c {job}
"""
JOB = """
export PATH={path} CLUSTER_PROGRAMS={programs} TMPDIR=/var/tmp HOME=/var/tmp
export CLUSTER_TESTS=required CLUSTER_WAIT_SECONDS=400 HYPOTHESIS_STORAGE_DIRECTORY=/var/tmp
ip link set lo up
cd {root} && {pytest} </dev/null 2>&1 | cat
echo ${{PIPESTATUS[0]}} >/mnt/status
echo o >/proc/sysrq-trigger
sleep 60
"""


def write_initrd(folder, arguments):
    pytest = [sys.executable, "-um", "pytest", "-v", "-p", "no:cacheprovider", *arguments]
    job = JOB.format(
        path=SYSTEM_PATH,
        programs=shlex.quote(str(PROGRAMS)),
        root=shlex.quote(str(ROOT)),
        pytest=shlex.join(pytest),
    )
    (folder / "init").write_text(INIT.format(job=shlex.quote(job)))
    (folder / "init").chmod(0o755)
    shutil.copy(BUSYBOX, folder)
    files = {file.name.partition(".")[0]: file for file in VM.rglob("*.ko*")}
    for order, file in enumerate(files[name] for name in MODULES if name in files):
        content = file.read_bytes()
        content = lzma.decompress(content) if file.suffix == ".xz" else content
        (folder / f"{order:02}.ko").write_bytes(content)
    names = "\n".join(file.name for file in folder.iterdir()).encode()
    archive = subprocess.check_output([BUSYBOX, "cpio", "-oH", "newc"], input=names, cwd=folder)
    (folder / "initrd").write_bytes(archive)


def boot(folder):
    libraries = [VM / "usr/lib/x86_64-linux-gnu", VM / "lib/x86_64-linux-gnu"]
    shared = "local,security_model=none,multidevs=remap"
    options = [
        *("-L", VM / "usr/share/qemu", "-L", VM / "usr/share/seabios"),
        *("-accel", "tcg,thread=multi", "-cpu", "Nehalem"),
        *("-smp", "sockets=2,cores=2,threads=2", "-m", "4G"),
        *("-object", "memory-backend-ram,id=first,size=2G"),
        *("-object", "memory-backend-ram,id=second,size=2G"),
        *("-numa", "node,cpus=0-3,memdev=first", "-numa", "node,cpus=4-7,memdev=second"),
        *("-nodefaults", "-no-reboot", "-nic", "none", "-display", "none", "-serial", "stdio"),
        *("-virtfs", f"{shared},mount_tag=host,path=/,readonly=on"),
        *("-virtfs", f"{shared},mount_tag=result,path={folder}"),
        *("-kernel", next(VM.glob("boot/vmlinuz-*")), "-initrd", folder / "initrd"),
        *("-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off"),
    ]
    environment = {
        "PATH": f"{VM}/usr/bin",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
        "QEMU_MODULE_DIR": str(libraries[0] / "qemu"),
    }
    qemu = ["qemu-system-x86_64", *options]
    subprocess.run(qemu, env=environment, stdin=subprocess.DEVNULL, timeout=LIMIT_SECONDS)


def main(arguments):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_initrd(folder, arguments)
        boot(folder)
        status = folder / "status"
        return int(status.read_text()) if status.exists() else "The VM stopped before pytest did"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
