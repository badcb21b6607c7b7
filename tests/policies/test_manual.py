"""docs/policies.md says what the policies do."""

import json
import re
from pathlib import Path

import pytest

from tests.builders import request
from tests.policies.boards import answer, empty

MANUAL = (Path(__file__).parents[2] / "docs" / "policies.md").read_text()


def test_the_guides_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), {})
    assert (tmp_path / "node.db").exists()


@pytest.mark.parametrize(("field", "modes"), [("numa", 6), ("cores", 4)])
def test_each_modes_example_is_what_a_pod_gets(field, modes):
    table = re.search(
        rf"\| `{field}` \| The pod gets \| `cpus: (\d)` \|\n(.*?)\n\n", MANUAL, re.DOTALL
    )
    rows = re.findall(r"^\| `(.+?)` \| .+ \| `?(.+?)`? \|$", table[2], re.MULTILINE)
    assert len(rows) == modes
    for mode, expected in rows:
        value = json.loads(mode) if mode.startswith("{") else mode
        event = answer(empty(), request("db", int(table[1]), **{field: value}))
        assert str(getattr(event, "cpus", "Refused")) == expected
