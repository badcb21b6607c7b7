"""The auditors' pages are true: their commands run, and their verifier verifies."""

import re
import subprocess
import sys

from numaledger import Release
from numaledger.audit import signed_head
from numaledger.audit.frame import Frame
from numaledger.audit.heads import Head
from numaledger.audit.tables import COLUMNS
from tests.audit.records import lines_of, minute
from tests.programs import ROOT, TOKEN, environment, serving
from tests.store.steps import give

STORY, EXPORTS, RETENTION = (
    (ROOT / f"docs/{name}.md").read_text("utf-8") for name in ("auditing", "exports", "retention")
)


def shell(command, folder, status=0, **variables):
    result = subprocess.run(
        ["sh", "-c", f"({command}) 2>&1"],
        cwd=folder,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def test_each_command_of_the_auditors_story_prints_what_it_shows(tmp_path):
    steps = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", STORY, re.MULTILINE)
    with serving(command="demo") as server:
        for command, shown in steps:
            printed = shell(command, tmp_path, NUMALEDGER_SERVER=server.url, NUMALEDGER_TOKEN=TOKEN)
            for line in shown.splitlines():
                pattern = ".*".join(map(re.escape, line.split("…")))
                assert re.search(f"^{pattern}$", printed, re.MULTILINE), printed


def test_the_retention_commands_run(ledger, tmp_path):
    ledger.append(give("db", "1"))
    prune, check, backup, restore, rebuild, salvage = re.findall(r"(?m)^numaledger .*", RETENTION)
    latest = "rm -r new; numaledger head --db node.db >head.json; numaledger export --db node.db"
    for command in (
        prune.replace("90d", "2"),
        check,
        backup,
        restore,
        f"{latest} -o latest.jsonl",
        rebuild,
    ):
        shell(command, tmp_path)
    assert "in use" in shell(salvage, tmp_path, status=1)


def test_the_independent_script_accepts_exports_and_no_forgery(ledger, tmp_path):
    (tmp_path / "check.py").write_text(re.findall(r"(?s)```python\n(.*?)```", EXPORTS)[0])
    for decision in give("é", "1"), give("b", "2"), Release("b"):
        ledger.append(decision)

    def check(lines, status, key=None):
        (tmp_path / "out").write_bytes(b"".join(lines))
        return shell(
            f"{sys.executable} check.py out {key or signed_head(ledger).key}", tmp_path, status
        )

    whole, part = lines_of(ledger), lines_of(ledger, 3, heard=minute(1.001))
    assert check(whole, 0) == check(part, 0) == "sound up to event 4\n"
    assert "event 2 is damaged" in check([*whole[:2], *whole[3:]], 1)
    assert "forged" in check([line.replace(b'"cpus":"1"', b'"cpus":"3"') for line in part], 1)
    assert "not the events" in check([*whole[:-2], whole[-1]], 1)
    lost = signed_head(ledger).fingerprint
    (tmp_path / "node.db.key").unlink()
    *events, end = lines_of(ledger)
    assert check([*events, end], 0)
    moved = end.replace(
        f'"","other_keys":["{lost}"]'.encode(), f'"\\n{lost}","other_keys":[]'.encode()
    )
    assert "malformed" in check([*events, moved], 1)
    assert "InvalidSignature" in check(whole, 1, key="58" + "66" * 31)


def test_every_field_and_column_is_documented():
    names = {*Frame.__struct_fields__, *Head.__struct_fields__, *COLUMNS} - {"export"}
    assert [name for name in names if f"`{name}`" not in EXPORTS] == []
