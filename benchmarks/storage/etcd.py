"""A real etcd of one member on loopback, called over gRPC as its own clients do."""

import os
import shutil
import socket
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import grpc
from google.protobuf.any_pb2 import Any
from google.protobuf.wrappers_pb2 import BytesValue

from benchmarks.storage.race import Steps, Stopwatch, check
from tests.cluster.programs import FOLDERS

PROGRAM = shutil.which("etcd", path=os.pathsep.join([*map(str, FOLDERS), *os.get_exec_path()]))


def put(folder: Path, values: Sequence[bytes], watch: Stopwatch) -> Steps:
    """One key for each event. etcd flushes its log before it answers."""
    clients, peers = _free_urls()
    options = [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
    command = [str(PROGRAM), f"--data-dir={folder}", f"--listen-peer-urls={peers}", *options]
    with ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(server.terminate)
        address, direct = clients.removeprefix("http://"), [("grpc.enable_http_proxy", 0)]
        channel = stack.enter_context(grpc.insecure_channel(address, direct))
        grpc.channel_ready_future(channel).result(60)
        send, fetch = (channel.unary_unary(f"/etcdserverpb.KV/{name}") for name in ("Put", "Range"))
        for number, value in enumerate(values):
            # On the wire, these two well-known messages are a PutRequest and a RangeRequest.
            request = Any(type_url=f"{number:09}", value=value).SerializeToString()
            with watch:
                send(request)
            yield
        last = fetch(BytesValue(value=b"%09d" % number).SerializeToString())
        check("whether etcd has the last event", value in last, True)


def _free_urls() -> list[str]:
    anywhere = "127.0.0.1", 0
    with socket.create_server(anywhere) as one, socket.create_server(anywhere) as other:
        return [f"http://127.0.0.1:{taken.getsockname()[1]}" for taken in (one, other)]
