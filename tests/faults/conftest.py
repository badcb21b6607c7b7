"""Processes on a disk that the test controls, and small file systems of the test's own."""

import ctypes
import multiprocessing
import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, chdir, closing
from pathlib import Path

import pytest

from tests.faults.disk import Disk
from tests.faults.soak import cannot_run

CLONE_FS, CLONE_NEWNS = 0x200, 0x20000


@pytest.fixture(scope="session")
def shims(tmp_path_factory):
    """A folder with each C file as a library to preload."""
    if not shutil.which("cc"):
        cannot_run("the shims that stand between a process and the kernel need `cc`")
    folder = tmp_path_factory.mktemp("shims")
    for source in Path(__file__).parent.glob("*.c"):
        subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / source.stem, source], check=True)
    return folder


@pytest.fixture
def disk(shims, tmp_path, monkeypatch):
    """Every program that the test starts flushes to this."""
    with closing(Disk(writes := tmp_path / "writes")) as disk:
        monkeypatch.setenv("LD_PRELOAD", str(shims / "flush"))
        monkeypatch.setenv("TEST_DISK", disk.name)
        monkeypatch.setenv("TEST_WRITES", str(writes))
        yield disk


@pytest.fixture
def process(disk):
    """Makes a process on that disk, to `submit` functions to."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        )


@pytest.fixture
def volume(tmp_path):
    """An empty 8 MiB file system, which only this thread and what it starts can see."""
    libc, folder = ctypes.CDLL(None, use_errno=True), tmp_path / "volume"
    folder.mkdir()
    with Path("/proc/thread-self/ns/mnt").open() as outside, chdir(Path.cwd()):
        if libc.unshare(CLONE_NEWNS):
            cannot_run(f"a private mount needs root: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run(["mount", "--make-rprivate", "/"], check=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "volume", folder], check=True)
            yield folder
        finally:
            assert libc.unshare(CLONE_FS) == libc.setns(outside.fileno(), CLONE_NEWNS) == 0


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "node").mkdir()
    return folder
