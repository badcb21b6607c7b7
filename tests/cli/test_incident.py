"""The 03:00 guide is true: each command prints the lines that the page shows."""

import re
import shlex

from tests.programs import ROOT, TOKEN, run, serving

PAGE = (ROOT / "docs/incident.md").read_text()


def pattern(shown):
    """A line as the page shows it, where `…` is anything and columns may be wider."""
    parts = (r"\s+".join(map(re.escape, part.split())) for part in shown.split("…"))
    return rf"^\s*{'.*'.join(parts)}\s*$"


def test_each_command_of_the_guide_prints_what_it_shows():
    steps = re.findall(r"^\$ numaledger (.*)\n((?:[^$`].*\n)+)", PAGE, re.MULTILINE)
    assert len(steps) == PAGE.count("$ numaledger")
    with serving(command="demo") as server:
        for command, shown in steps:
            result = run(
                *shlex.split(command), NUMALEDGER_SERVER=server.url, NUMALEDGER_TOKEN=TOKEN
            )
            assert result.returncode == 0, result.stderr
            for line in shown.splitlines():
                assert re.search(pattern(line), result.stdout, re.MULTILINE), result.stdout
