"""A disk that is sure to keep only what was flushed, for processes that preload flush.c.

At each flush the process waits while the disk looks at the whole folder, so it does not matter by
which calls things were written. The instant before a flush ends is the worst since the last one:
the most has been promised, and any part of what is not yet flushed may be lost.

A flush that fails gives up its pages, as Linux does: no later one saves them, unless they are
written again.
"""

import os
import socket
import stat
import struct
import sys
import threading
import time
import uuid
from contextlib import suppress
from typing import NamedTuple

SECTOR, PAGE = 512, 4096
DIE = 255


class Moment(NamedTuple):
    """By inode: a file's bytes or a folder's names, as `written` and as last `flushed`."""

    root: int
    written: dict
    flushed: dict
    promises: list
    finished: bool

    def wreck(self, folder, rng, loss):
        """Fill a new folder with what is left if each unflushed part is lost with this chance."""

        def rebuild(path, inode):
            new = self.written[inode]
            old = self.flushed.get(inode, type(new)())
            if isinstance(new, bytes):
                path.write_bytes(_torn(old, new, rng, loss))
                return
            path.mkdir()
            for name in sorted({*old, *new}):
                if child := (old if rng.random() < loss else new).get(name):
                    rebuild(path / name, child)

        rebuild(folder, self.root)


def _torn(old, new, rng, loss):
    """A lost sector is as it was, or is so from some byte on. Past the old end it may be noise."""
    if old == new or loss in (0, 1):
        return old if loss else new
    size = len(new) if rng.random() > loss / 2 else rng.randint(*sorted([len(old), len(new)]))
    old += rng.choice([bytes, rng.randbytes])(max(0, size - len(old)))
    left = bytearray((new + old[len(new) :])[:size])
    for start in range(0, size, SECTOR):
        if rng.random() < loss:
            end = min(start + SECTOR, size)
            start = rng.choice([start, rng.randrange(start, end)])
            left[start:end] = old[start:end]
    return left


class Disk:
    """`answer()` gives each flush its result: 0, an errno, or `DIE` to kill the caller in it."""

    def __init__(self, writes):
        self._writes = writes.open("w+b", buffering=0)
        self.name, self.answer = f"disk-{uuid.uuid4()}", lambda: 0
        self._folder, self._descriptors, self._looking = None, {}, threading.Lock()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{self.name}")
        self._listener.listen()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def watch(self, folder, promises=list):
        """Keep a moment for each flush from now on. What the folder holds is taken as flushed.

        No ledger in it may be open in this process, whose reads would drop SQLite's locks.
        """
        self._written, self._moments, self._promises = {}, [], promises
        self._look(folder)
        self._folder, self._flushed, self._given_up = folder, dict(self._written), set()

    def moments(self):
        """Stop watching. The last moment is now, when the work has finished."""
        with self._looking:
            self._keep_moment(finished=True)
            self._folder = None
        return self._moments

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self._writes.close()
        for descriptor in self._descriptors.values():
            os.close(descriptor)

    def _serve(self):
        while True:
            try:
                caller = self._listener.accept()[0]
            except OSError:
                return
            with caller, suppress(ConnectionError):
                inode = int.from_bytes(caller.recv(8), sys.byteorder)
                caller.send(bytes([self._flush(inode)]))

    def _flush(self, inode):
        answer = self.answer()
        with self._looking:
            if self._folder:
                for file, start, length in struct.iter_unpack("3Q", self._writes.read()):
                    pages = range(start - start % PAGE, start + length, PAGE)
                    self._given_up -= {(file, page) for page in pages}
                self._keep_moment(finished=False)
                if answer != DIE and inode in self._written:
                    self._save(inode, failed=bool(answer))
                time.sleep(0.001)  # What other threads write meanwhile is not part of this flush.
        return answer

    def _save(self, inode, failed):
        new = self._written[inode]
        if isinstance(new, bytes):
            old = self._flushed.get(inode, b"").ljust(len(new), b"\0")[: len(new)]
            for page in range(0, len(new), PAGE):
                part = slice(page, page + PAGE)
                if failed and old[part] != new[part]:
                    self._given_up.add((inode, page))
                elif (inode, page) in self._given_up:
                    new = new[:page] + old[part] + new[part.stop :]
        if not failed:
            self._flushed[inode] = new

    def _keep_moment(self, finished):
        root = self._look(self._folder)
        seen = dict(self._written), dict(self._flushed), self._promises()
        self._moments.append(Moment(root, *seen, finished))

    def _look(self, path):
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            return None
        status = os.fstat(descriptor)
        # A file that is held open cannot pass its inode's number on to another.
        if self._descriptors.setdefault(status.st_ino, descriptor) != descriptor:
            os.close(descriptor)
        descriptor = self._descriptors[status.st_ino]
        if stat.S_ISDIR(status.st_mode):
            content = {name: self._look(path / name) for name in os.listdir(descriptor)}  # noqa: PTH208
        else:
            content = os.pread(descriptor, status.st_size, 0)
        if self._written.get(status.st_ino) != content:
            self._written[status.st_ino] = content
        return status.st_ino
