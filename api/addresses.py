"""Where a server listens, and whether that stays on this machine."""

import errno
import ipaddress
import socket
from typing import NamedTuple

from ..store.errors import Invalid

DEFAULT_LISTEN = "127.0.0.1:8640"


class Address(NamedTuple):
    host: str
    port: int

    @staticmethod
    def parse(text: str) -> "Address":
        """Read `HOST:PORT`. No host is loopback, and port 0 is any."""
        host, _, port = text.rpartition(":")
        if not (port.isdecimal() and len(port) < 6 and int(port) < 2**16):
            raise Invalid(f"{text!r} is not an address; write one like {DEFAULT_LISTEN}")
        return Address(host.strip("[]") or "127.0.0.1", int(port))

    @staticmethod
    def claim(text: str) -> "Address":
        """Read an address, and check that it is free."""
        address = Address.parse(text)
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:  # granian would share a port with another server, which would get half the calls.
            with socket.create_server(address, family=family) as probe:
                return Address(*probe.getsockname()[:2])
        except OSError as error:
            cause = str(error.strerror).partition(" (while attempting")[0]
            if error.errno == errno.EADDRINUSE:
                cause = "it is in use. Stop what listens there, or give another port (0 for any)"
            raise Invalid(f"cannot listen on {text}: {cause}") from None

    @property
    def reachable(self) -> "Address":
        """Where a client on this machine finds the server."""
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
