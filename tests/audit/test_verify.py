"""An export verifies as written, and no longer once it is changed."""

import gzip
import io
import json
from contextlib import nullcontext

import pytest

from numaledger import Damaged, Invalid, Ledger, NewerVersion, Release
from numaledger.audit import Evidence, export, read_export, signed_head, verify
from numaledger.store.records import to_json
from tests.audit.records import at, edited, forged, lines_of, minute, random_history
from tests.store.steps import give, run_sql


def test_an_export_closes_with_the_signed_head(lines, ledger):
    opening, signed = json.loads(lines[0]), json.loads(lines[-1])["signed"]
    assert (opening["first"], opening["last"], opening["head"]) == (1, 5, ledger.state.head)
    assert signed == json.loads(to_json(signed_head(ledger)))
    assert (signed["log_id"], signed["seq"]) == (ledger.state.config.log_id, 5)
    assert (signed["hash"], signed["time"]) == (ledger.state.head, "2025-01-01T00:04:00Z")
    assert list(read_export(lines)) == list(ledger.events())


def test_verifying_no_export_is_an_error():
    with pytest.raises(Invalid, match="at least one export"):
        verify()


def test_an_export_ends_where_the_log_did_when_it_began(lines, ledger):
    chunks = export(ledger)
    ledger.append(Release("b"))
    assert b"".join(chunks) == b"".join(lines)


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        ((3, 4), (3, 4)),
        ((minute(1.5), minute(3)), (3, 4)),
        ((minute(-9), None), (1, 8)),
        ((7, 7), (6, 8)),
        ((minute(4.2), minute(4.7)), (6, 5)),
        ((9, None), (9, 8)),
    ],
)
def test_a_range_is_whole_commits_after_the_state_before_them(lines, ledger, span, expected):
    at(ledger, 5, give("d", "5"), give("e", "6"), Release("b"))
    part = lines_of(ledger, *span)
    found, (first, last) = verify(part), expected
    assert (found.first, found.last) == expected
    records = [json.loads(line) for line in part]
    assert [r["seq"] for r in records if "seq" in r or "kind" in r] == [*range(first, last + 1)]
    if first > 1:
        assert (
            records[1]["state"]["allocations"].keys()
            == ledger.state_at(first - 1).allocations.keys()
        )


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_export_saved_on_windows_or_gzipped_still_verifies(lines, ledger, tmp_path, pack):
    text = b"".join(lines_of(ledger, 3)).replace(b"\n", b"\r\n")
    (tmp_path / "out").write_bytes(saved := pack(b"\xef\xbb\xbf" + text + b"\r\n"))
    assert verify(tmp_path / "out").last == 5
    (tmp_path / "out").write_bytes(saved[:-12])
    with pytest.raises(Damaged):
        verify(tmp_path / "out")


CHANGES = {
    "edit": (lambda x: edited(x, 4, b'"b"', b'"z"'), 4),
    "edit of the last event": (lambda x: edited(x, 6, b"done", b"gone"), 6),
    "gap": (lambda x: x[:3] + x[4:], 4),
    "swap": (lambda x: [*x[:2], x[3], x[2], *x[4:]], 3),
    "repeat": (lambda x: x[:4] + x[3:], 5),
    "cut tail": (lambda x: x[:-2], 6),
    "cut closing line": (lambda x: x[:-1], 7),
    "cut mid-line": (lambda x: [*x[:3], x[3][:50]], 4),
    "last event dropped": (lambda x: [*x[:5], x[6]], 6),
    "cut head": (lambda x: x[1:], 1),
    "more after the end": (lambda x: [*x, x[2]], 8),
    "another log's id": (lambda x: edited(x, 1, b'"log_id":"', b'"log_id":"x'), 1),
    "another node": (lambda x: edited(x, 1, b'"node":"', b'"node":"x'), 1),
    "no such format": (lambda x: edited(x, 1, b'"format":1', b'"format":0'), 1),
    "a key twice": (lambda x: edited(x, 1, b'"last":', b'"last":9,"last":'), 1),
    "a signed key twice": (lambda x: edited(x, 7, b'"seq":', b'"seq":9,"seq":'), 7),
    "a later time": (lambda x: [line.replace(b"04:00Z", b"09:00Z") for line in x[:1]] + x[1:], 1),
    "a later signed time": (lambda x: edited(x, 7, b"04:00Z", b"09:00Z"), 7),
    "no signature": (lambda x: [*x[:6], b'{"export":"end"}'], 7),
    "empty": (lambda x: [], 1),
    "not text": (lambda x: [b"\xff\xfe\x00"], 1),
}


@pytest.mark.parametrize("name", CHANGES)
def test_the_first_bad_line_is_named(lines, name):
    change, line = CHANGES[name]
    with pytest.raises(Damaged, match=f"^line {line}: "):
        verify(change(lines))


def test_a_forged_or_missing_opening_state_is_caught(lines, ledger):
    part = lines_of(ledger, 4)
    for forgery in edited(part, 2, b'"cpus":"1"', b'"cpus":"7"'), [part[0], *part[2:]]:
        with pytest.raises(Damaged, match=r"^line 2: .*state"):
            verify(forgery)


def test_a_chain_hashed_anew_fails_the_signature_or_the_key(lines, ledger, stranger):
    forgery = forged(stranger, edited(lines, 6, b"done", b"gone")[1:-1])
    with pytest.raises(Damaged, match=r"^line 7: .*not what was signed"):
        verify([*forgery[:-1], lines[-1]])
    assert not verify(forgery).signer_checked
    with pytest.raises(Damaged, match=r"^line 7: this was signed by"):
        verify(forgery, key=signed_head(ledger).fingerprint)


def test_a_kept_head_shows_a_rewrite_or_a_rollback_by_the_keys_own_holder(lines, ledger):
    kept = signed_head(ledger)
    assert verify(lines, kept=kept).signer_checked
    with pytest.raises(Damaged, match="rewritten"):
        verify(forged(ledger, edited(lines, 6, b"done", b"gone")[1:-1]), kept=kept)
    run_sql(ledger.path, "DELETE FROM events WHERE seq = 5")
    with Ledger.open(ledger.path) as rolled_back:
        with pytest.raises(Damaged, match="rolled back"):
            verify(lines_of(rolled_back), kept=kept)
        rolled_back.append(Release("b"), Release("c"))
        with pytest.raises(Damaged, match="rewritten"):
            verify(lines_of(rolled_back), kept=kept)
        with pytest.raises(Damaged, match="add the earlier exports"):
            verify(lines_of(rolled_back, 7), kept=kept)


@pytest.mark.parametrize(
    ("number", "old", "new", "fault"),
    [
        (4, b'"cpus":"2"', b'"cpus":"1"', "breaks a rule: .*held by shop/a"),
        (4, b'"cpus":"2"', b'"cpus":"8"', "breaks a rule: .*reserved"),
        (6, b'"uid":"a"', b'"uid":"z"', "breaks a rule: no pod 'z'"),
        (6, b'"cpus":"1"', b'"cpus":"2"', "is not what the store would have recorded"),
    ],
)
def test_a_signed_decision_that_breaks_a_rule_is_caught(lines, ledger, number, old, new, fault):
    with pytest.raises(Damaged, match=f"^line {number}: event {number - 1} {fault}"):
        verify(forged(ledger, edited(lines, number, old, new)[1:-1]))


def test_a_fact_may_break_a_rule(lines, ledger):
    ledger.append(give("found", "2", fact=True))
    assert verify(lines_of(ledger)).facts == 1


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_store_wrote_verifies_whole_and_in_parts(ledger, seed):
    random_history(ledger, seed, 150)
    early = lines_of(ledger, None, ledger.seq // 2)
    late = lines_of(ledger, verify(early).last + 1)
    assert verify(late, early) == verify(lines_of(ledger))


def test_exports_that_do_not_join_up_are_caught(lines, ledger):
    with pytest.raises(Damaged, match="starts at event 4, and the export before ends at 2"):
        verify(lines_of(ledger, 1, 2), lines_of(ledger, 4))
    other_past = forged(ledger, edited(lines, 3, b'"cpus":"1"', b'"cpus":"3"')[1:4])
    with pytest.raises(Damaged, match="not the one that the export before ends with"):
        verify(other_past, lines_of(ledger, 4))


def test_a_filtered_export_is_partial_even_if_it_has_every_event(lines, ledger):
    assert [json.loads(line).get("seq") for line in lines_of(ledger, pod="a")[1:-1]] == [2, 5]
    everything = lines_of(ledger, actor=ledger.actor)
    with pytest.raises(Damaged, match=r"^line 1: this export is partial"):
        verify(everything)
    with pytest.raises(Damaged, match="not signed"):
        verify([lines[0], *everything[1:]])


def test_no_change_of_one_byte_verifies(lines, ledger):
    text = b"".join(lines_of(ledger, 5, heard=minute(4)))
    framing = [*range(text.index(b"\n") + 1), *range(text.rindex(b'{"export"') - 1, len(text))]
    for place in framing:
        old = text[place : place + 1]
        for new in {old.swapcase(), bytes([old[0] ^ 1]), b" ", b"\r", b"0"} - {old}:
            with pytest.raises((Damaged, NewerVersion)):
                verify(io.BytesIO(text[:place] + new + text[place + 1 :]))


def test_what_a_later_version_may_have_written_is_not_sound_and_has_its_line(lines, ledger, cli):
    unknown = forged(ledger, edited(lines, 4, b'"allocate"', b'"borrow"')[1:-1])
    for export_, line in (edited(lines, 1, b'"format":1', b'"format":2'), 1), (unknown, 4):
        with pytest.raises(NewerVersion, match=f"^line {line}: "):
            verify(export_)
        found = json.loads(cli("verify", "-", "--json", stdin=b"".join(export_), status=1).stdout)
        assert (found["sound"], found["line"]) == (False, line)


@pytest.mark.parametrize(("signed_at", "sound"), [(10, True), (14, True), (60, False)])
def test_an_event_dated_well_before_a_head_that_lacks_it_is_caught(lines, ledger, signed_at, sound):
    ledger.clock.now = minute(signed_at)
    kept, earlier = signed_head(ledger), lines_of(ledger)
    at(ledger, 10, Release("b"), Release("c"))
    for sources, head, line in (
        ([lines_of(ledger)], kept, 7),
        ([lines_of(ledger, 6)], kept, 3),
        ([earlier, lines_of(ledger, 6)], None, 3),
    ):
        with nullcontext() if sound else pytest.raises(Damaged, match=f"^line {line}: .*backdated"):
            verify(*sources, kept=head)


def test_exports_may_overlap_where_they_agree(lines, ledger):
    parts = [lines_of(ledger, *span) for span in [(None, minute(2)), (minute(2), None), (4, 4)]]
    assert list(Evidence(*parts, parts[0]).lines()) == list(ledger.lines())
    other_past = forged(ledger, edited(lines, 4, b'"cpus":"2"', b'"cpus":"3"')[1:4])
    for later in parts[1], lines:
        with pytest.raises(Damaged, match="different past"):
            verify(other_past, later)


def test_a_range_that_runs_backwards_is_refused(lines, ledger):
    with pytest.raises(Invalid):
        export(ledger, 5, 2)
