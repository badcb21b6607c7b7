"""Exports, heads, keys and tokens, as Windows, spreadsheets and people save them."""

import csv
import gzip
import io
import json
import re

import pytest

from numaledger import Release
from numaledger.api.credentials import client_token
from tests.store.steps import give

REASON = "termin\N{LATIN SMALL LETTER E WITH ACUTE} \N{ROCKET} \N{LINE SEPARATOR}"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]


@pytest.fixture
def export(ledger, cli):
    ledger.append(give("db", "1"), Release("db", reason=REASON))
    return cli("export").stdout_bytes.decode()


@pytest.fixture
def verify(cli, tmp_path):
    def verify(content, *options, status=0):
        (tmp_path / "saved").write_bytes(content)
        return cli("verify", tmp_path / "saved", *options, status=status).output

    return verify


def on_windows(text, encoding):
    return f"{text}\n".replace("\n", "\r\n").encode(encoding)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_export_and_its_head_verify_in_any_unicode(
    export, verify, cli, tmp_path, encoding, pack
):
    (head := tmp_path / "head").write_bytes(on_windows(text := cli("head").stdout, encoding))
    (key := tmp_path / "key").write_bytes(on_windows(json.loads(text)["key"], encoding))
    saved = pack(on_windows(export, encoding))
    assert "Sound: events 1 to 3" in verify(saved, "--head", head, "--key", key)


def as_a_spreadsheet_saves(export):
    csv.writer(text := io.StringIO()).writerows([line] for line in export.split("\n"))
    return text.getvalue().encode()


def with_keys_sorted(export):
    lines = map(json.loads, export.strip().split("\n"))
    return "\n".join(json.dumps(line, sort_keys=True) for line in lines).encode()


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (as_a_spreadsheet_saves, "line 1: .* a spreadsheet"),
        (with_keys_sorted, "line 1: this line was changed or reformatted"),
        (lambda text: text.encode("cp1252", "replace"), "line 4: .* changed or reformatted"),
        (lambda text: text.encode().decode("cp437").encode("utf-16"), "line 4: .* reformatted"),
        (lambda text: text.encode("utf-16")[:-41], "cut short"),
    ],
)
def test_an_export_whose_text_was_changed_fails_with_the_cause(export, verify, save, cause):
    assert re.search(cause, verify(save(export), status=1))


def test_a_table_is_not_taken_for_a_damaged_export(export, verify, cli):
    table = cli("export", "--format", "csv").stdout_bytes
    assert "Only JSON Lines can be verified" in verify(table, status=1)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_token_is_read_from_a_file_in_any_unicode(tmp_path, encoding):
    (file := tmp_path / "token").write_bytes(on_windows("a-token", encoding))
    assert client_token(file) == "a-token"
