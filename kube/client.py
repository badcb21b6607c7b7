"""Calls to the Kubernetes API server: plain JSON, each with a time limit."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kubernetes import client, config
from urllib3.exceptions import HTTPError

from ..store.errors import Invalid, LedgerError

Json = dict[str, Any]
TIMEOUT_SECONDS = 10.0
MERGE_PATCH = "application/merge-patch+json"


class ClusterError(LedgerError):
    """A call failed. `status` is the HTTP status, or 0 if no whole answer came."""

    code = "cluster_failed"

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def connect(kubeconfig: str | None = None) -> "ApiClient":
    """A client for this file, else KUBECONFIG, else the pod's account. It makes no call yet."""
    return ApiClient(kubeconfig or os.environ.get("KUBECONFIG"))


class ApiClient:
    """Safe to share among threads. A call's only error is `ClusterError`."""

    def __init__(self, kubeconfig: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._client = _load(kubeconfig)

    def close(self) -> None:
        self._client.rest_client.close()

    def get(self, path: str, *, timeout: float = TIMEOUT_SECONDS, **query: object) -> Json:
        return self.call("GET", path, query=query, timeout=timeout)

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, object] | None = None,
        content_type: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> Json:
        """A PATCH is a merge patch, unless `content_type` says otherwise."""
        content_type = content_type or (MERGE_PATCH if method == "PATCH" else "application/json")
        with self._answer(method, path, body, query or {}, content_type, timeout) as answer:
            return _parsed(answer.data)

    def watch(self, path: str, *, timeout: float, **query: object) -> Iterator[Json]:
        """Events, until the server ends the watch. It fails after `timeout` seconds of silence.

        An ERROR event, such as 410 Gone, is raised with its status.
        """
        query = {**query, "watch": "true"}
        with self._answer("GET", path, None, query, "application/json", timeout) as answer:
            for event in map(_parsed, filter(bytes.strip, answer)):
                if event.get("type") == "ERROR":
                    status = event.get("object") or {}
                    message = f"the watch of {path} ended: {status.get('message')}"
                    raise ClusterError(message, status.get("code", 0))
                yield event

    @contextmanager
    def _answer(
        self,
        method: str,
        path: str,
        body: object,
        query: Mapping[str, object],
        content_type: str,
        timeout: float,
    ) -> Iterator[Any]:
        def send() -> Any:
            headers = {"Accept": "application/json", "Content-Type": content_type}
            request = self._client.param_serialize(
                method, path, None, [*query.items()], headers, body, auth_settings=["BearerToken"]
            )
            return self._client.call_api(*request, _request_timeout=timeout).response

        try:
            answer = send()
            if answer.status == 401:  # The credentials may have been replaced on disk.
                answer.drain_conn()
                stale, self._client = self._client, _load(self._kubeconfig)
                stale.rest_client.close()
                answer = send()
            with answer:
                if answer.status >= 300:
                    raise ClusterError(f"{method} {path}: {_complaint(answer)}", answer.status)
                yield answer
        except (HTTPError, OSError, ValueError, client.ApiException, config.ConfigException) as why:
            raise ClusterError(f"{method} {path}: no answer from the API server: {why}") from None


def _load(kubeconfig: str | None) -> Any:
    loaders: Any = config  # They have no type annotations.
    settings = client.Configuration()
    settings.host, settings.retries, settings.connection_pool_maxsize = "", False, 64
    try:
        if kubeconfig:
            loaders.load_kube_config(kubeconfig, None, settings, persist_config=False)
        else:
            loaders.load_incluster_config(settings)
    except Exception as error:  # The loaders pass on whatever a malformed file causes.
        source = f"the kubeconfig {kubeconfig}" if kubeconfig else "a pod's service account"
        message = f"cannot use {source} ({error}); set KUBECONFIG to a cluster's kubeconfig"
        raise Invalid(message, "no_cluster") from None
    if not settings.host:
        raise Invalid(f"the kubeconfig {kubeconfig} names no server", "no_cluster")
    return client.ApiClient(settings)


def _parsed(data: bytes) -> Json:
    if not isinstance(document := json.loads(data), dict):
        raise ValueError("it sent something other than a JSON object")
    return document


def _complaint(answer: Any) -> str:
    with suppress(ValueError, KeyError):
        return f"{answer.status} {_parsed(answer.data)['message']}"
    return f"{answer.status} {answer.reason}"
