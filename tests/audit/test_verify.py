"""An export verifies as written, and no longer once it is changed."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as pem

from numaledger import Damaged, Invalid, Ledger, NewerVersion, Release, StorageFailed
from numaledger.audit import export, read_export, signed_head, verify
from numaledger.store.records import to_json
from tests.audit.records import at, forged, lines_of, minute, random_history
from tests.builders import D16
from tests.store.steps import give, run_sql


@pytest.fixture
def lines(ledger):
    """The opening line, events 1 to 5 on lines 2 to 6, and the closing line."""
    for cpu, name in enumerate("abc", 1):
        at(ledger, cpu, give(name, [cpu]))
    at(ledger, 4, Release("a", reason="done\u2028\n"))
    return lines_of(ledger)


@pytest.fixture
def stranger(tmp_path):
    with Ledger.create(tmp_path / "stranger.db", D16) as stranger:
        yield stranger


def test_an_export_closes_with_the_signed_head(lines, ledger):
    opening, signed = json.loads(lines[0]), json.loads(lines[-1])["signed"]
    assert (opening["first"], opening["last"], opening["head"]) == (1, 5, ledger.state.head)
    assert signed == json.loads(to_json(signed_head(ledger)))
    assert (signed["log_id"], signed["seq"]) == (ledger.state.config.log_id, 5)
    assert (signed["hash"], signed["time"]) == (ledger.state.head, "2025-01-01T00:04:00Z")
    assert list(read_export(lines)) == list(ledger.events())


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


def edited(lines, number, old, new):
    assert old in lines[number - 1]
    return [line.replace(old, new) if n == number else line for n, line in enumerate(lines, 1)]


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
    "another log's id": (lambda x: edited(x, 1, b'"log_id":"', b'"log_id":"x'), 7),
    "a later time": (lambda x: [line.replace(b"04:00Z", b"09:00Z") for line in x[:1]] + x[1:], 7),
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


def test_a_later_format_is_not_called_damage(lines):
    with pytest.raises(NewerVersion):
        verify(edited(lines, 1, b'"format":1', b'"format":2'))


def test_racing_signers_make_one_private_key(ledger):
    with ThreadPoolExecutor(8) as pool:
        heads = list(pool.map(signed_head, [ledger] * 8))
    assert len({(head.key, head.other_keys) for head in heads}) == 1
    assert Path(f"{ledger.path}.key").stat().st_mode & 0o777 == 0o600


def test_a_new_key_names_the_lost_one_and_a_damaged_key_is_kept(lines, ledger):
    lost, file = signed_head(ledger).fingerprint, Path(f"{ledger.path}.key")
    file.write_text("half a k")
    with pytest.raises(StorageFailed, match="put it back"):
        signed_head(ledger)
    file.unlink()
    after = lines_of(ledger)
    assert verify(after).other_keys == [lost]
    with pytest.raises(Damaged, match="signature"):
        verify(edited(after, 7, f'"{lost}"'.encode(), b""))


def test_the_key_is_taken_as_users_have_it(lines, ledger, stranger, cli, tmp_path):
    (out := tmp_path / "out").write_bytes(b"".join(lines))
    head, printed = signed_head(ledger), cli("head").stdout
    public = pem.load_pem_private_key(Path(f"{ledger.path}.key").read_bytes(), None).public_key()
    as_pem = public.public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode()
    for text in printed, head.key, head.key.upper(), head.fingerprint, as_pem:
        (tmp_path / "key").write_text(text, "utf-16", newline="\r\n")
        for key in text, tmp_path / "key":
            assert not cli("verify", out, f"--key={key}").stderr
    unchecked = cli("verify", out)
    assert head.fingerprint in unchecked.stdout
    assert "signer is unchecked" in unchecked.stderr
    assert "signed by" in cli("verify", out, "--key", signed_head(stranger).key, status=1).stderr
    for nonsense in "", "missing.pem", f"{ledger.path}.key":
        assert "Ed25519 public key" in cli("verify", out, "--key", nonsense, status=1).stderr


def test_a_range_that_runs_backwards_is_refused(lines, ledger):
    with pytest.raises(Invalid):
        export(ledger, 5, 2)
