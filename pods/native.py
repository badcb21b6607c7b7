"""Our own annotations: `numaledger/FIELD` sets that field of the request."""

from collections.abc import Iterator

from ..store.errors import Invalid
from ..store.request import Request
from .fields import from_json, naming, refuse_unknown, resembled, text
from .plain import typed_request
from .pod import Manifest
from .settings import Setting

PREFIX = "numaledger/"
_FIELDS = {
    PREFIX + field.replace("_", "-"): field
    for field in Request.__struct_fields__
    if field not in ("pod", "unsupported")
}


def read(manifest: Manifest) -> Iterator[Setting]:
    for key in manifest.pod.labels:
        if key.replace("_", "-") in _FIELDS and key not in manifest.annotations:
            raise Invalid(f"{key} must be an annotation, not a label")
    for key in manifest.annotations:
        if field := _FIELDS.get(str(key).replace("_", "-")):
            yield from _settings(key, field, manifest)
        elif str(key).lower().startswith((PREFIX, "numaledger.")) or resembled(key, _FIELDS):
            refuse_unknown([key], _FIELDS, "metadata.annotations")


def _settings(key: str, field: str, manifest: Manifest) -> Iterator[Setting]:
    written = text(manifest.annotations[key], key).strip()
    with naming(key):
        given = from_json(written) if written.startswith(("{", "[")) else written
        value = getattr(typed_request({"pod": manifest.pod, "cpus": 0, field: given}), field)
        if field in ("affinity", "anti_affinity"):
            for term in value:
                term.check()
                yield Setting(key, field, term)
        else:
            yield Setting(key, field, value)
