"""The manual's links lead somewhere, and the README's examples run."""

import re
import shlex

import pytest

from tests.builders import D16
from tests.machines import write_sysfs
from tests.programs import ROOT, run, serving

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
README = PAGES[0].read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_target(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in README] == []


def test_the_readmes_commands_and_program_run(tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    section = README.partition("## On any machine")[2]
    _, *commands = re.findall(r"(?:^|&& )numaledger ([^&\n]+)", section, re.MULTILINE)
    with serving("--db", "node.db", "--sysfs", write_sysfs(tmp_path / "sys", D16), cwd=tmp_path):
        assert [run(*shlex.split(one), cwd=tmp_path).returncode for one in commands] == [0] * 4
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], {})
    assert capsys.readouterr().out == "3\n"
