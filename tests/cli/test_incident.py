"""The 03:00 guide is true: each command prints the lines that the page shows."""

import re
import shlex
from datetime import datetime, timedelta

import pytest

from numaledger.cli import sample
from tests.programs import ROOT, TOKEN, run, serving

PAGE = (ROOT / "docs/incident.md").read_text()


def pattern(shown):
    """A line as the page shows it, where `…` is anything and columns may be wider."""
    parts = (r"\s+".join(map(re.escape, part.split())) for part in shown.split("…"))
    return rf"^\s*{'.*'.join(parts)}\s*$"


class HalfAnHourAgo:
    @staticmethod
    def now(zone):
        return datetime.now(zone) - timedelta(minutes=30)


@pytest.mark.parametrize("clock", [datetime, HalfAnHourAgo], ids=["at once", "a slow reader"])
def test_each_command_of_the_guide_prints_what_it_shows(clock, monkeypatch, tmp_path):
    monkeypatch.setattr(sample, "datetime", clock)
    sample.write_sample(db := tmp_path / "sample.db")
    steps = re.findall(r"^\$ numaledger (.*)\n((?:[^$`].*\n)+)", PAGE, re.MULTILINE)
    assert len(steps) == PAGE.count("$ numaledger")
    with serving("--db", db, command="demo") as server:
        for command, shown in steps:
            result = run(
                *shlex.split(command), NUMALEDGER_SERVER=server.url, NUMALEDGER_TOKEN=TOKEN
            )
            assert result.returncode == 0, result.stderr
            for line in shown.splitlines():
                assert re.search(pattern(line), result.stdout, re.MULTILINE), result.stdout
