"""A ledger has one key, and a change of it always shows."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as pem
from msgspec.structs import replace

from numaledger import Damaged, Ledger, StorageFailed
from numaledger.audit import signed_head, verify
from numaledger.store.recovery import salvage
from tests.audit.records import edited, lines_of
from tests.store.steps import run_sql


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
    assert not cli("verify", out, NUMALEDGER_KEY=as_pem).stderr
    unchecked = cli("verify", out)
    assert head.fingerprint in unchecked.stdout
    assert "signer is unchecked" in unchecked.stderr
    assert "signed by" in cli("verify", out, "--key", signed_head(stranger).key, status=1).stderr
    for nonsense in "", "missing.pem", f"{ledger.path}.key":
        assert "Ed25519 public key" in cli("verify", out, "--key", nonsense, status=1).stderr


def test_no_field_of_a_head_can_be_moved_into_another(ledger):
    lost = signed_head(ledger).fingerprint
    Path(f"{ledger.path}.key").unlink()
    head = signed_head(ledger)
    moved = replace(head, state=f"\n{lost}", other_keys=())
    assert moved.statement() == head.statement()
    assert (head.is_genuine(), moved.is_genuine()) == (True, False)


@pytest.mark.parametrize("way", ["backup", "export", "salvage"])
def test_a_new_log_remembers_the_keys_that_signed(lines, ledger, cli, tmp_path, way):
    keys, path = [], tmp_path / "new.db"
    for _ in range(2):
        Path(f"{ledger.path}.key").unlink()
        keys.append(signed_head(ledger).fingerprint)
    if way == "salvage":
        ledger.close()
        run_sql(shutil.copy(ledger.path, path), "DELETE FROM events WHERE seq = 4")
        salvage(path)
    else:
        cli(way, "-o", tmp_path / "saved")
        cli("restore", tmp_path / "saved", "--db", path)
    with Ledger.open(path) as new:
        assert {*keys} < {*signed_head(new).other_keys}


def test_archives_and_a_restored_log_verify_with_the_key_of_each(lines, ledger, cli, tmp_path):
    archive, backup, path, rest = (tmp_path / name for name in ("old", "copy", "new.db", "rest"))
    cli("prune", "--until", 3, "-o", archive)
    cli("backup", "-o", backup)
    assert f"{path}.key" in cli("restore", backup, "--db", path).stderr
    cli("export", "--db", path, "-o", rest)
    old, new = (("--key", verify(file).signers[0]) for file in (archive, rest))
    assert "events 1 to 6" in cli("verify", archive, rest, *old, *new).stdout
    assert "signed by" in cli("verify", archive, rest, *old, status=1).stderr
