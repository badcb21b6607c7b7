"""Finding the pods in a file of manifests."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

from ..store.errors import Invalid
from .fields import mapping, naming, sequence, shown
from .pod import WORKLOADS, check_kind, is_finished

MAX_FILE_BYTES = 8 * 2**20

_log = logging.getLogger(__name__)


def read_manifests(
    data: bytes, on_skip: Callable[[str], object] = _log.warning
) -> list[dict[str, Any]]:
    """The Pods and plain requests of a YAML or JSON file, in order, as plain data.

    `on_skip` is given a sentence for each object that needs no CPUs, such as a Service.
    """
    from .documents import read_documents  # Only those who read files wait for PyYAML to load.

    if len(data) > MAX_FILE_BYTES:
        raise Invalid(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
    pods, skipped = [], []
    for number, document in enumerate(read_documents(data), 1):
        with naming(f"document {number}"):
            for one in _objects(document):
                if reason := _reason_to_skip(one):
                    skipped.append(f"skipped {_title(one)}: {reason}")
                else:
                    pods.append(one)
    if not pods:
        raise Invalid("; ".join(["the file holds no pod to place", *skipped[:5]]))
    for sentence in skipped:
        on_skip(sentence)
    return pods


def _objects(document: object) -> Iterator[dict[str, Any]]:
    if isinstance(document, list):
        for item in document:
            yield from _objects(item)
    elif fields := mapping(document, "a pod or request"):
        kind = fields.get("kind")
        if not (isinstance(kind, str) and kind.endswith("List") and "items" in fields):
            yield fields
            return
        # The items of a typed list, such as a PodList, leave their kind out.
        implied = {} if kind == "List" else {"kind": kind.removesuffix("List")}
        for item in _objects(sequence(fields["items"], "items")):
            yield implied | item


def _reason_to_skip(document: dict[str, Any]) -> str | None:
    kind = document.get("kind", "Pod")
    spec = document.get("spec")
    # Whatever has containers, or holds or makes pods, was meant to run: skipping would mislead.
    runs = (isinstance(spec, dict) and "containers" in spec) or "items" in document
    if isinstance(kind, str) and kind not in ("Pod", *WORKLOADS) and not runs:
        return "it is not a Pod"
    with naming(_title(document)):
        check_kind(kind)
        return "it has finished" if is_finished(document) else None


def _title(document: dict[str, Any]) -> str:
    name = mapping(document.get("metadata"), "metadata").get("name")
    kind = shown(document.get("kind", "Pod")).strip("'")
    return f"{kind} {shown(name)}" if name else kind
