"""However a manifest is damaged, the only error is `Invalid`."""

import json
from contextlib import suppress

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from numaledger.pods import read_manifests, to_request
from numaledger.store.errors import Invalid
from tests.pods.manifests import EXAMPLES
from tests.pods.test_vocabularies import TRANSLATIONS

FILES = [path.read_bytes() for path in sorted(EXAMPLES.glob("*.yaml"))]
DOCUMENTS = [one for data in FILES for one in read_manifests(data)]
DOCUMENTS += [document for document, _ in TRANSLATIONS]
WORDS = st.text(max_size=5) | st.sampled_from(
    [
        *("kind", "items", "List", "status", "name", "cpu", "cpus", "memory", "containers"),
        *("0", "1500m", "7Ei", "1e99", "true", "single", "shared", "\ud800", "x" * 3000),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
SYNTAX = st.sampled_from([b"&a ", b"*a", b"<<: ", b"\n---\n", b"? ", b"!", b"[", b"{", b'"\\u'])


def mutated(value, draw):
    """A copy with one part replaced, dropped or added, even inside an annotation's JSON."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return json.dumps(mutated(json.loads(value), draw))
    if not isinstance(value, dict | list) or not value:
        return draw(VALUES)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    match draw(st.sampled_from(["descend"] * 9 + ["replace", "drop", "add"])):
        case "descend":
            copy[key] = mutated(value[key], draw)
        case "drop":
            del copy[key]
        case "add" if isinstance(copy, dict):
            copy[draw(WORDS)] = draw(VALUES)
        case _:
            copy[key] = draw(VALUES)
    return copy


@seed(1)
@settings(max_examples=1500, deadline=None, database=None)
@given(st.sampled_from(DOCUMENTS), st.data())
def test_a_damaged_document_is_a_sound_request_or_invalid(document, data):
    document = mutated(document, data.draw)
    with suppress(Invalid):
        read_manifests(json.dumps(document).encode())
    try:
        request = to_request(document)
    except Invalid as error:
        str(error).encode()  # It can be printed.
    else:
        assert request.checked() == request


@seed(1)
@settings(max_examples=500, deadline=None, database=None)
@given(st.sampled_from(FILES), st.data())
def test_a_damaged_file_is_plain_data_or_invalid(file, data):
    start = data.draw(st.integers(0, len(file)))
    end = start + data.draw(st.integers(0, 20))
    damaged = file[:start] + data.draw(SYNTAX | st.binary(max_size=4)) + file[end:]
    with suppress(Invalid):
        for document in read_manifests(damaged):
            assert json.loads(json.dumps(document, allow_nan=False)) == document
            to_request(document)
