"""The pages on the library and on events say what the code does."""

import re
from pathlib import Path

import pytest

import numaledger
from numaledger import Ledger, LedgerError, Request, State
from numaledger.store.decisions import EVENT_TYPES
from numaledger.store.filters import Filter
from tests.store.steps import give, run_sql

DOCS = Path(__file__).parents[2] / "docs"
LIBRARY, EVENTS = ((DOCS / f"{name}.md").read_text("utf-8") for name in ("library", "events"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def run_examples(page):
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)
    return names


def unmentioned(page, names):
    return [name for name in names if not re.search(rf"[`.]{name}\b", page) and name[0] != "_"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_library_example_prints_what_its_comments_say(capsys):
    run_examples(LIBRARY)
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", LIBRARY)


def test_the_documented_verifier_accepts_a_log_and_no_altered_one(ledger):
    head_of = run_examples(EVENTS)["head_of"]
    ledger.append(give("é", "1", labels={"hash": '","hash":"\n'}), give("b", "2"))
    first, second, third = ledger.lines()
    assert head_of([first, second, third]) == ledger.state.head
    for altered in ([first, third], [first, second], [first, second.replace(b"1", b"3"), third]):
        with pytest.raises(ValueError, match=r"event 2 is damaged|cut short"):
            head_of(altered)


def test_the_sample_log_is_one_that_this_version_reads(small):
    for seq, line in enumerate(blocks(EVENTS, "jsonl")[0].encode().splitlines(), 1):
        run_sql(small.path, "REPLACE INTO events VALUES (?, ?)", seq, line)
    assert (small.replay().seq, small.state_at(2).cpus_of("u1")) == (3, {1, 3})


def test_every_field_method_and_error_is_documented():
    errors = {kind.__name__ for kind in LedgerError.__subclasses__()} & {*numaledger.__all__}
    fields = [*Request.__struct_fields__, *Filter.__struct_fields__]
    assert not unmentioned(LIBRARY, [*dir(Ledger), *dir(State), *fields, *errors])
    for kind in EVENT_TYPES:
        assert not unmentioned(EVENTS, [kind.__name__.lower(), *kind.__struct_fields__])
