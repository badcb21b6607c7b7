"""Fuzz targets for what a node's other programs write: the runtime, the kubelet and the kernel."""

import json
import logging
import socket
import struct
import zlib
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from numaledger import CpuSet, Invalid, Reclaim, Refused, State, Topology
from numaledger.kube import nri
from numaledger.kube.checkpoint import check_not_static, manages_memory, read_checkpoint
from numaledger.kube.heartbeat import last_heartbeat
from numaledger.kube.messages import Request, Response, Synchronize
from numaledger.kube.report_state import FORMAT, Settings, read_state, state_text
from numaledger.store.records import to_json
from numaledger.store.shapes import grid
from tests.builders import D16, request
from tests.fuzz.target import target
from tests.machines import write_sysfs
from tests.store.steps import give, pooled


def frames(channel, kind, message, size):
    body = message.SerializeToString()
    data = struct.pack(">IIBB", len(body), 1, kind, 0) + body
    parts = [data[start : start + size] for start in range(0, len(data), size)]
    return b"".join(struct.pack(">II", channel, len(part)) + part for part in parts)


@target(ConnectionError)
def nri_frames(stack, folder):
    """A runtime says these bytes and hangs up. The plugin must end, and in no other way."""
    runtime = stack.enter_context(socket.socket(socket.AF_UNIX))
    runtime.bind(str(path := folder / "nri.sock"))
    runtime.listen()
    pool = stack.enter_context(ThreadPoolExecutor(1))
    stack.callback(logging.disable, logging.NOTSET)
    logging.disable()

    def say(data):
        with runtime.accept()[0] as connection, suppress(ConnectionError):
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(2**16):
                pass

    def parse(data):
        said, synchronised = pool.submit(say, data), []
        try:
            handlers = {"Configure": lambda _: nri.subscription(nri.CREATE)}
            synchronised.extend(nri.serve(path, "fuzz", lambda _: {}, handlers))
        except ConnectionError:
            if not synchronised:
                raise
        said.result()

    part = Synchronize(pods=[{"id": "p", "uid": "u"}], containers=[{"pod_id": "p"}], more=True)
    calls = [("Configure", b""), ("Synchronize", part.SerializeToString()), ("Synchronize", b"")]
    requests = [Request(method=method, payload=payload) for method, payload in calls]
    return [
        frames(2, 2, Response(), size) + b"".join(frames(1, 1, one, size) for one in requests)
        for size in (7, 4096)
    ], parse


@target()
def kubelet_checkpoint(stack, folder):
    def parse(data):
        for name in ("cpu_manager_state", "memory_manager_state"):
            (folder / name).write_bytes(data)
        manages_memory(folder)
        with suppress(Invalid):
            check_not_static(folder)
        checkpoint = read_checkpoint(folder)
        assert all(isinstance(checkpoint.cpus_of(uid), CpuSet) for uid in checkpoint.uids)
        assert isinstance(checkpoint.shared, CpuSet)

    v2 = {"policyName": "static", "defaultCpuSet": "0,2-4", "entries": {"db": {"main": "1,5"}}}
    v3 = v2 | {"podEntries": {"db": {"cpuSet": "1,5"}}, "checksum": 1}
    return map(json.dumps, [v2, v3, {"policyName": "none", "data": json.dumps(v3)}]), parse


@target()
def heartbeat(stack, folder):
    """The file is never flushed, so a power cut may leave anything in it."""

    def parse(data):
        (folder / "node.db.agent").write_bytes(data)
        if not (found := last_heartbeat(folder / "node.db")):
            raise Invalid("it counts as no heartbeat")
        assert to_json(found)

    fields = {"running": {"db": {"main": "1,5"}}, "problems": ["x"], "contact": None}
    return [json.dumps(fields | {"unrecorded_since": "2027-01-31T02:41:00Z"})], parse


@target()
def published_state(stack, folder):
    """What a node's report tells a scheduler, which then tries a pod on it."""
    state = State.empty(D16, CpuSet("0,8"))
    apart = [{"match_labels": {"app": "db"}}]
    state = state.after(
        replace(state.config, mode="enforce"),
        give("db", "1,9", labels={"app": "db"}, anti_affinity=apart, memory=2**30, lend=True),
        pooled("batch", qos="reclaimed"),
        Reclaim(0, CpuSet("2,9")),
    )

    def parse(data):
        published = read_state(FORMAT + b64encode(zlib.compress(data)).decode())
        with suppress(Refused):
            published.state.after(*published.policy(published.state, request("web", numa="single")))

    return [zlib.decompress(b64decode(state_text(state, Settings()).removeprefix(FORMAT)))], parse


@target()
def sysfs(stack, folder):
    """Each line replaces one file of a small machine's tree. Its first byte says which."""
    system = write_sysfs(folder, grid(sockets=2, cores_per_l3=1)) / "devices/system"
    for listed, mask in {
        "cpu/cpu0/topology/thread_siblings_list": "thread_siblings",
        "node/node0/cpulist": "cpumap",
    }.items():
        (system / listed).rename((system / listed).with_name(mask)).write_text("00000000,00000005")
    sound = [(path, path.read_bytes()) for path in sorted(system.rglob("*")) if path.is_file()]

    def parse(data):
        changes = [(*sound[line[0] % len(sound)], line[1:]) for line in data.split(b"\n") if line]
        for path, _, content in changes:
            path.write_bytes(content)
        try:
            topology = Topology.from_sysfs(folder)
        finally:
            for path, content, _ in changes:
                path.write_bytes(content)
        try:
            State.empty(topology)
        except Invalid as error:
            raise AssertionError("the store refuses a machine that was read") from error

    first = 2 * len(sound)  # Past the line feed.
    return [bytes([number]) + content for number, (_, content) in enumerate(sound, first)], parse
