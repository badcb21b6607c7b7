"""The reliability page and the tests agree."""

import re

from tests.programs import ROOT

NAMED = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/reliability.md").read_text()))


def defined_in(pattern):
    sources = (path.read_text() for path in ROOT.glob(pattern))
    return {name for text in sources for name in re.findall(r"^def (test_\w+)", text, re.MULTILINE)}


def test_every_test_that_the_page_names_exists():
    assert NAMED
    assert NAMED - defined_in("tests/**/test_*.py") == set()
