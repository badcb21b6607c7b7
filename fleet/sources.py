"""Where logs are to be had: at URLs that were given, or in the DaemonSet's pods."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..api.addresses import Address
from ..api.credentials import client_token, server_url
from ..store.errors import Invalid

if TYPE_CHECKING:
    from ..kube.client import ApiClient

PODS = "app.kubernetes.io/name=numaledger"
PODS_PER_PAGE = 250


class Source(NamedTuple):
    """`node` is the only name that its log may have, if someone other than itself has told it.

    `trust` is the one certificate to accept, a file of them, or None for the system's.
    With no `url`, it is known to exist but cannot be asked yet.
    """

    url: str | None
    node: str | None = None
    trust: str | Path | None = None
    token_file: Path | None = None

    @property
    def name(self) -> str:
        return self.node or self.url or ""


def given(
    text: str,
    token_file: Path | None = None,
    ca_file: Path | None = None,
    credentials: Path | None = None,
    plain_http: bool = False,
) -> Source:
    """`URL` or `NODE=URL`. A folder of `credentials` may have `NODE.token` and `NODE.crt`."""
    named = re.fullmatch(r"(\w[\w.-]{0,252})=(.*)", text)
    node, url = named.groups() if named else (None, text)
    if "@" in url:
        raise Invalid("a server's URL takes no user or password; set NUMALEDGER_TOKEN")
    if credentials:
        if not node:
            raise Invalid(f"--credentials finds a node's files by its name; give NODE={url}")
        own, certificate = (credentials / f"{node}.{ending}" for ending in ("token", "crt"))
        token_file = own if own.exists() else token_file
        ca_file = certificate if certificate.exists() else ca_file
    token(token_file)
    return Source(str(server_url(url, plain_http)).rstrip("/"), node, ca_file, token_file)


def token(file: Path | None) -> str:
    try:
        return client_token(file)
    except OSError as error:
        raise Invalid(f"cannot read the token in {file}: {error.strerror}") from None


def discovered(api: "ApiClient", namespace: str, token_file: Path | None) -> list[Source]:
    """Each node's newest server, with the certificate that its kubelet reports for it."""
    found = sorted(
        (pod["metadata"]["creationTimestamp"], node, *_server_of(pod))
        for pod in _pods(api, namespace)
        if (node := pod["spec"].get("nodeName"))
    )
    sources = [Source(url or None, node, pem, token_file) for _, node, url, pem in found]
    sources.sort(key=lambda source: bool(source.url))
    return [*{source.node: source for source in sources}.values()]


def _pods(api: "ApiClient", namespace: str) -> Iterator[Any]:
    query: dict[str, Any] = {"labelSelector": PODS, "limit": PODS_PER_PAGE}
    while True:
        page = api.get(f"/api/v1/namespaces/{namespace}/pods", **query)
        yield from page["items"]
        if not (following := page["metadata"].get("continue")):
            return
        query["continue"] = following


def _server_of(pod: Any) -> tuple[str, str]:
    """The init container `certificate` leaves it as its termination message."""
    with suppress(KeyError, ValueError):
        steps = {each["name"]: each for each in pod["status"]["initContainerStatuses"]}
        ports = [port for each in pod["spec"]["containers"] for port in each.get("ports", ())]
        port = {port.get("name"): port["containerPort"] for port in ports}["https"]
        address = Address(str(ip_address(pod["status"]["podIP"])), port)
        if pem := steps["certificate"]["state"]["terminated"]["message"]:
            return f"https://{address}", pem
    return "", ""
