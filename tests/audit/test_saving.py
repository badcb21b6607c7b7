"""An export's file is what its name says, and replaces no events that it lacks."""

import gzip
import shutil

import pytest

from numaledger import Release
from numaledger.audit import verify
from tests.audit.records import lines_of

pytestmark = pytest.mark.usefixtures("lines")


@pytest.mark.parametrize("name", ["archive.jsonl", "archive.jsonl.gz"])
def test_an_archive_is_never_replaced(cli, tmp_path, name):
    cli("backup", "-o", tmp_path / "backup")
    cli("prune", "--until", 3, "-o", archive := tmp_path / name)
    assert archive.read_bytes().startswith(b"\x1f") == name.endswith(".gz")
    copy = shutil.copyfile(archive, tmp_path / f"copy-{name}")
    for target, *options in [archive], [archive, "--db", tmp_path / "backup"], [copy]:
        assert "another name" in cli("export", "-o", target, *options, status=1).stderr
        assert verify(target).last == 3


def test_an_export_replaces_only_one_that_it_covers(cli, ledger, stranger, tmp_path):
    cli("export", "--since", 3, "-o", out := tmp_path / "out")
    content = out.read_bytes()
    for less in ("--since", 4), ("--until", 4), ("--pod", "a"), ("--format", "csv"):
        assert "would not hold" in cli("export", "-o", out, *less, status=1).stderr
    assert out.read_bytes() == content
    ledger.append(Release("b"))
    assert "events 1 to 6" in cli("export", "-o", out).stdout
    out.write_bytes(b"".join(lines_of(stranger)))
    assert "would not hold" in cli("export", "-o", out, status=1).stderr


@pytest.mark.parametrize(("ending", "start"), [("csv", "\ufeffnode,"), ("jsonl", '{"export"')])
def test_a_name_that_ends_in_gz_is_gzipped(cli, tmp_path, ending, start):
    cli("export", "-o", out := tmp_path / f"out.{ending}.gz")
    assert gzip.decompress(out.read_bytes()).decode().startswith(start)
    assert "no .zst file" in cli("export", "-o", out.with_suffix(".zst"), status=1).stderr


def test_an_export_with_nothing_in_it_says_so(cli, tmp_path):
    assert "no events" in cli("export", "--since", 6, "-o", tmp_path / "out").stdout
    assert "no events" in cli("verify", tmp_path / "out").stdout
    for output in tmp_path / "out.csv", "-":
        assert "partial" in cli("export", "--kind", "move", "--format", "csv", "-o", output).stderr
