"""Being an NRI plugin: registering, and answering the runtime's calls.

A plugin may also call UpdateContainers, but that can deadlock containerd for good. So updates only
ever travel in replies, and `push` registers a second plugin to have something to reply to.
"""

import logging
import socket
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from ..store.errors import Refused
from . import ttrpc
from .messages import Configured, Register, Request, Response, Synchronize, Updates
from .pins import Pin

Handler = Callable[[bytes], Any]
Synchronizer = Callable[[Any], Mapping[str, Pin]]
RUN_POD, REMOVE_POD, CREATE, POST_START, UPDATE, STOP, REMOVE = 1, 3, 4, 7, 8, 10, 11
STOPPED = 4  # A container's state.
UNKNOWN, UNIMPLEMENTED = 2, 12
HANDSHAKE_SECONDS = 10.0
log = logging.getLogger(__name__)


def serve(
    path: Path, name: str, synchronize: Synchronizer, handlers: Mapping[str, Handler]
) -> Iterator[None]:
    """Answer calls, pausing after each once synchronised. Raises `OSError` at the end."""
    whole, is_synchronised = Synchronize(), False

    def collect(payload: bytes) -> Any:
        whole.more = False
        whole.MergeFromString(payload)
        return Updates(more=True) if whole.more else Updates(updates=updates(synchronize(whole)))

    handlers = {**handlers, "Synchronize": collect}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(HANDSHAKE_SECONDS)
        connection.connect(str(path))
        plugin = Register(name=name, index="50").SerializeToString()
        call = Request(
            service="nri.pkg.api.v1alpha1.Runtime", method="RegisterPlugin", payload=plugin
        )
        ttrpc.send(connection, ttrpc.RUNTIME, 1, call)
        try:
            for stream, message in ttrpc.receive(connection):
                if isinstance(message, Request):
                    ttrpc.send(connection, ttrpc.PLUGIN, stream, _answer(handlers, message))
                    if message.method == "Synchronize" and not whole.more:
                        whole.Clear()
                        connection.settimeout(None)
                        is_synchronised = True
                    if is_synchronised:
                        yield
                elif message.status.code:
                    raise ConnectionError(f"the runtime refused: {message.status.message}")
        except DecodeError:
            raise ConnectionError("the other end does not speak NRI") from None
    raise ConnectionError("the runtime closed the connection")


def push(path: Path, synchronize: Synchronizer) -> None:
    """Update containers now, with no event of the runtime's to reply to."""
    handlers = {"Configure": lambda _: subscription(REMOVE_POD)}
    next(serve(path, "numaledger-update", synchronize, handlers))


def subscription(*events: int) -> Any:
    return Configured(events=sum(1 << event - 1 for event in events))


def resources(pin: Pin) -> dict[str, Any]:
    quota = {"value": pin.quota} if pin.quota else None
    return {"resources": {"cpu": {"cpus": str(pin.cpus), "mems": str(pin.mems), "quota": quota}}}


def updates(pins: Mapping[str, Pin]) -> list[dict[str, Any]]:
    """One that fails must not stop the others, or the container that they make way for."""
    return [
        {"container_id": container_id, "linux": resources(pin), "ignore_failure": True}
        for container_id, pin in pins.items()
    ]


def _answer(handlers: Mapping[str, Handler], request: Any) -> Any:
    """Only a refusal is an error, as any error keeps a container from starting."""
    if request.method not in handlers:  # Newer runtimes then fall back on StateChange.
        return Response(status={"code": UNIMPLEMENTED, "message": "not implemented"})
    try:
        reply = handlers[request.method](request.payload)
        return Response(payload=b"" if reply is None else reply.SerializeToString())
    except Refused as error:
        return Response(status={"code": UNKNOWN, "message": f"numaledger: {error}"})
    except Exception:
        log.exception("%s failed, and was answered with no change", request.method)
        return Response()
