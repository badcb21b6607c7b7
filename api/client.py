"""A client of the API: over HTTP, or straight into the same views for a ledger on this machine."""

import json
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from ..store.errors import Invalid, LedgerError
from ..store.records import to_json
from .access import Identity
from .addresses import is_loopback
from .credentials import client_token, server_url

TIMEOUT_SECONDS = 60
HINTS = {  # By a part of the failure's text.
    "CERTIFICATE": "give its certificate as --ca-file",
    "WRONG_VERSION_NUMBER": "it does not speak TLS, so try http://",
    "RECORD_LAYER_FAILURE": "it does not speak TLS, so try http://",
    "Connection refused": "is the server running? Without one, give --db FILE",
}


class Client:
    """A call that fails raises `LedgerError`, with the problem's `code`, detail and numbers."""

    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    @staticmethod
    @contextmanager
    def local(path: Path) -> Iterator["Client"]:
        """Whoever can open the file may do anything, and acts as the operating system's user."""
        from ..store.ledger import Ledger
        from .app import create_app

        with Ledger.open(path) as ledger:
            app = create_app(ledger, lambda token: Identity(ledger.actor, "operator"))

            def wsgi(environ: dict[str, Any], start_response: Any) -> Any:
                """httpx gives the path as text, where WSGI wants its UTF-8 bytes as Latin-1."""
                environ["PATH_INFO"] = environ["PATH_INFO"].encode().decode("latin-1")
                return app(environ, start_response)

            transport = httpx.WSGITransport(wsgi)
            headers = {"Authorization": "Bearer local"}
            with httpx.Client(
                transport=transport, base_url="http://ledger", headers=headers
            ) as http:
                yield Client(http)

    @staticmethod
    @contextmanager
    def remote(
        url: str,
        token_file: Path | None = None,
        ca_file: Path | None = None,
        plain_http: bool = False,
    ) -> Iterator["Client"]:
        token, base = client_token(token_file), server_url(url, plain_http)
        secure = base.scheme == "https"
        with httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {token}"},
            verify=secure and ssl.create_default_context(cafile=ca_file),
            trust_env=secure and not is_loopback(base.host),  # A proxy could read plain HTTP.
            timeout=TIMEOUT_SECONDS,
        ) as http:
            yield Client(http)

    def get(self, path: str, **query: object) -> Any:
        return self.call("GET", path, **query)

    def call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        with self._answer(method, path, body, query) as response:
            response.read()
            try:
                return response.json()
            except ValueError:
                raise LedgerError(f"{self._http.base_url} is not a numaledger server") from None

    def pages(self, **filters: object) -> Iterator[list[Any]]:
        """The history that passes these filters, a page at a time."""
        while True:
            page = self.get("/v1/events", **filters)
            yield page["events"]
            if page["next"] is None:
                return
            filters["after"] = page["next"]

    def follow(self, after: int, **filters: object) -> Iterator[Any]:
        """Each event after a seq, as it is written. A server that is away or full is waited for."""
        while True:
            try:
                for line in self.lines("/v1/events/stream", after=after, **filters):
                    if line.startswith(b"data:"):
                        event = json.loads(line.removeprefix(b"data:"))
                        if "seq" not in event:
                            raise LedgerError(event["detail"], event["code"])
                        after = event["seq"]
                        yield event
            except LedgerError as error:
                if error.code not in ("unreachable", "busy", "sign_in_unavailable"):
                    raise
            time.sleep(1)

    def stream(self, path: str, **query: object) -> Iterator[bytes]:
        with self._answer("GET", path, None, query) as response:
            yield from response.iter_bytes()

    def lines(self, path: str, **query: object) -> Iterator[bytes]:
        """A streamed answer's whole lines."""
        rest = b""
        for chunk in self.stream(path, **query):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from lines

    @contextmanager
    def _answer(
        self, method: str, path: str, body: object, query: Mapping[str, Any]
    ) -> Iterator[httpx.Response]:
        given = {name: value for name, value in query.items() if value not in (None, ())}
        try:
            with self._http.stream(
                method,
                path,
                params=given,
                content=None if body is None else to_json(body),
                headers={"Content-Type": "application/json"},
            ) as response:
                if not response.is_success:
                    raise _problem(response)
                yield response
        except UnicodeEncodeError as error:
            raise Invalid(f"{error.object!r:.80} is not valid text") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            hint = next((f"; {hint}" for sign, hint in HINTS.items() if sign in str(error)), "")
            failure = f"no answer from {self._http.base_url}: {error}{hint}"
            raise LedgerError(failure, "unreachable") from error


def _problem(response: httpx.Response) -> LedgerError:
    response.read()
    try:
        problem = response.json()
        if problem["code"] == "unauthorized":  # The server's advice is about the header.
            problem["detail"] = (
                "the server does not accept this token: it is mistyped, revoked, expired or "
                "another server's. Set NUMALEDGER_TOKEN, or give --token-file"
            )
        return LedgerError(problem["detail"], problem["code"], problem["numbers"])
    except (ValueError, TypeError, KeyError):
        return LedgerError(f"{response.url} answered {response.status_code}", "unreachable")
