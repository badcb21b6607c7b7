"""NRI's transport: ttrpc calls in both directions, multiplexed over one Unix socket."""

import socket
import struct
from collections.abc import Iterator
from typing import Any

from .messages import Request, Response

FRAME = struct.Struct(">II")  # Channel and length.
HEADER = struct.Struct(">IIBB")  # Length, stream, type and flags.
PLUGIN, RUNTIME = 1, 2  # The channels, by who is called.
REQUEST, RESPONSE = 1, 2
FIRST_FRAME_BYTES = 4096  # The runtime drops a frame that is larger than its read buffer.
MAX_BYTES = 2**23


def send(connection: socket.socket, channel: int, stream: int, message: Any) -> None:
    body = message.SerializeToString()
    kind = REQUEST if isinstance(message, Request) else RESPONSE
    data = HEADER.pack(len(body), stream, kind, 0) + body
    parts = filter(None, (data[:FIRST_FRAME_BYTES], data[FIRST_FRAME_BYTES:]))
    connection.sendall(b"".join(FRAME.pack(channel, len(part)) + part for part in parts))


def receive(connection: socket.socket) -> Iterator[tuple[int, Any]]:
    """Each stream id with its `Request` or `Response`, until the other end closes."""
    buffers = {PLUGIN: bytearray(), RUNTIME: bytearray()}
    with connection.makefile("rb") as file:
        while len(frame := file.read(FRAME.size)) == FRAME.size:
            channel, length = FRAME.unpack(frame)
            if channel not in buffers or length + len(buffers[channel]) > MAX_BYTES:
                raise ConnectionError("the other end does not speak NRI")
            buffer = buffers[channel]
            buffer += file.read(length)
            while len(buffer) >= HEADER.size:
                length, stream, kind, _ = HEADER.unpack_from(buffer)
                if len(buffer) < (end := HEADER.size + length):
                    break
                body = bytes(buffer[HEADER.size : end])
                del buffer[:end]
                yield stream, (Request if kind == REQUEST else Response).FromString(body)
