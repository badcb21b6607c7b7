"""An export verifies as written, and no longer once it is changed."""

import json

import pytest

from numaledger import Damaged, NewerVersion, Release
from numaledger.audit import export, read_export, verify
from numaledger.policies import place
from tests.builders import request


@pytest.fixture
def lines(ledger):
    """The opening line, events 1 to 5 on lines 2 to 6, and the closing line."""
    for name in "abc":
        ledger.decide(place, request(name))
    ledger.append(Release("a", reason="done\u2028\n"))
    return b"".join(export(ledger)).splitlines(keepends=True)


def test_an_export_opens_and_closes_with_its_range_and_head(lines, ledger):
    opening, closing = json.loads(lines[0]), json.loads(lines[-1])
    assert (opening["first"], opening["last"], opening["head"]) == (1, 5, ledger.state.head)
    assert closing == {**opening, "export": "end"}
    assert verify(lines).head == ledger.state.head


def test_an_export_reads_back_as_the_events(lines, ledger, tmp_path):
    (tmp_path / "out").write_bytes(b"".join(lines))
    assert list(read_export(tmp_path / "out")) == list(ledger.events())


def test_an_export_ends_where_the_log_did_when_it_began(lines, ledger):
    chunks = export(ledger)
    ledger.append(Release("b"))
    assert b"".join(chunks) == b"".join(lines)


def test_an_export_saved_on_windows_still_verifies(lines, tmp_path):
    text = b"".join(lines).replace(b"\n", b"\r\n")
    (tmp_path / "out").write_bytes(b"\xef\xbb\xbf" + text + b"\r\n")
    assert verify(tmp_path / "out").last == 5


def reframed(lines, old, new):
    return [lines[0].replace(old, new), *lines[1:-1], lines[-1].replace(old, new)]


CHANGES = {
    "edit": (lambda x: [*x[:3], x[3].replace(b'"b"', b'"z"'), *x[4:]], 4),
    "edit of the last event": (lambda x: [*x[:5], x[5].replace(b"done", b"gone"), x[6]], 6),
    "gap": (lambda x: x[:3] + x[4:], 4),
    "swap": (lambda x: [*x[:2], x[3], x[2], *x[4:]], 3),
    "repeat": (lambda x: x[:4] + x[3:], 5),
    "cut tail": (lambda x: x[:-2], 6),
    "cut closing line": (lambda x: x[:-1], 7),
    "cut mid-line": (lambda x: [*x[:3], x[3][:50]], 4),
    "last event dropped": (lambda x: [*x[:5], x[6]], 6),
    "cut head": (lambda x: x[1:], 1),
    "more after the end": (lambda x: [*x, x[2]], 8),
    "another log's id": (lambda x: reframed(x, b'"log_id":"', b'"log_id":"x'), 7),
    "empty": (lambda x: [], 1),
    "not text": (lambda x: [b"\xff\xfe\x00"], 1),
}


@pytest.mark.parametrize("name", CHANGES)
def test_the_first_bad_line_is_named(lines, name):
    change, line = CHANGES[name]
    with pytest.raises(Damaged, match=f"^line {line}: "):
        verify(change(lines))


def test_a_later_format_is_not_called_damage(lines):
    with pytest.raises(NewerVersion):
        verify(reframed(lines, b'"format":1', b'"format":2'))
