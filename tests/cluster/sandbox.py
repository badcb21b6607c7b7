"""Programs run in private namespaces, where they can reach neither a network nor host settings."""

import ctypes
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.cluster.programs import FOLDERS, SYSTEM_PATH, require_programs
from tests.cluster.waiting import LIMIT_SECONDS
from tests.programs import PROGRAM

ENTER = """
while read -r cgroup; do echo 0 >"$cgroup/cgroup.procs"; done <joined
exec nsenter --target "$0" --net --mount --uts --ipc --cgroup env --chdir "$PWD" "$@"
"""


class Sandbox:
    """/run, /var/lib, /var/log and /sys/fs/cgroup are its own. Other paths are the host's."""

    def __init__(self):
        require_programs()
        self.folder = Path(tempfile.mkdtemp(prefix="numaledger-"))
        path = ":".join(map(str, [*FOLDERS, PROGRAM.parent, SYSTEM_PATH]))
        self.environment = {"PATH": path, "HOME": str(self.folder)}
        self._logs, self._closing = {}, ExitStack()
        self._keeper = subprocess.Popen(
            ["bash", Path(__file__).with_suffix(".sh"), self.folder],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._pid = self._keeper.stdout.readline().decode().strip()
        if not self._pid:
            self.close()
            raise RuntimeError("the sandbox did not start; its error is on standard error")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        """End every process inside, and remove the cgroups and the folder."""
        with self._keeper, self._closing:
            self._keeper.stdin.close()
            for process in self._logs:
                process.wait()

    def path(self, inside):
        """Where a test finds a file of the sandbox. Keep ledgers in `folder` instead."""
        return Path(f"/proc/{self._pid}/root{inside}")

    def run(self, *command, input="", check=True, **variables):
        """Run a program to its end. Keywords in capitals are environment variables."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self._spawn(command, variables, text=True, **pipes) as process:
            try:
                output, errors = process.communicate(input, LIMIT_SECONDS)
            finally:
                process.kill()
        assert not (check and process.returncode), f"{command} failed: {errors}"
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def start(self, *command, **variables):
        """The `Popen` of the program itself, so signals reach it. It ends with the sandbox."""
        log = self.folder / f"{len(self._logs)}-{Path(command[0]).name}.log"
        with log.open("w") as file:
            process = self._spawn(
                command, variables, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        self._logs[process] = log
        return process

    def output(self, process):
        """All that a started program has printed."""
        return self._logs[process].read_text(errors="replace")

    def last_words(self, lines=15):
        tails = {log.name: self.output(p).splitlines()[-lines:] for p, log in self._logs.items()}
        return "\n".join(f"{name}: {line[:300]}" for name, tail in tails.items() for line in tail)

    def open_port(self):
        """A free port. What listens on it inside is reached at 127.0.0.1 outside too."""
        listener = self._closing.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._closing.callback(listener.shutdown, socket.SHUT_RDWR)
        _in_background(self._accept, listener)
        return listener.getsockname()[1]

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                _in_background(self._relay, listener.accept()[0])

    def _relay(self, outer):
        with outer, suppress(OSError, RuntimeError), self._within("net", socket.socket) as inner:
            inner.connect(outer.getsockname())
            answers = _in_background(_copy, inner, outer)
            _copy(outer, inner)
            answers.join()

    def _spawn(self, command, variables, **options):
        command = ["sh", "-ec", ENTER, self._pid, *map(str, command)]
        variables = {name: str(value) for name, value in (self.environment | variables).items()}
        options |= {"env": variables, "cwd": self.folder}
        return self._within("pid", lambda: subprocess.Popen(command, **options))

    def _within(self, namespace, make):
        """What `make` returns in a thread that has joined one of the namespaces."""

        def join_and_make():
            with Path(f"/proc/{self._pid}/ns/{namespace}").open() as file:
                if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
                    raise OSError(ctypes.get_errno(), f"cannot join the {namespace} namespace")
            return make()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(join_and_make).result()


def _in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _copy(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
