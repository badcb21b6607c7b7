"""Whichever page goes bad, no answer is wrong, and there is a way to go on."""

import random
import shutil
from contextlib import suppress

import pytest

from numaledger import Damaged, Ledger, LedgerError, NotALedger, NotFound
from numaledger.audit import signed_head
from numaledger.audit.retention import prune
from tests.api.calls import allocate, cpus_by_pod, problem
from tests.builders import D16
from tests.faults import writing
from tests.faults.chores import Failed, command, lines
from tests.faults.soak import seeded
from tests.faults.writing import turn
from tests.programs import serving
from tests.repeatable import repeatable_ledger
from tests.store.steps import run_sql

PAGE = 4096


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A closed ledger with rows in every table, and with free pages."""
    folder = tmp_path_factory.mktemp("sound")
    with repeatable_ledger(folder / "node.db", D16) as ledger:
        for number in range(550):
            ledger.decide(
                turn, f"old-{number}", idempotency_key=f"k{number}" * (number > 540) or None
            )
        prune(ledger, 900, folder / "archive")
    assert run_sql(ledger.path, "SELECT seq FROM snapshots")
    return ledger.path


def overwrite(path, start, content):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(content)


def root_of(path, table):
    ((page,),) = run_sql(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)
    return (page - 1) * PAGE


def answers(path, errors=(Damaged, NotALedger, NotFound)):
    """What each question gets, leaving out those that end in one of these errors."""
    questions = {
        "state": lambda: (ledger.state.seq, dict(ledger.state.allocations)),
        "replay": lambda: dict(ledger.replay().allocations),
        "past": lambda: dict(ledger.state_at(950).allocations),
        "lines": lambda: list(ledger.lines()),
        "pod": lambda: list(ledger.lines(pod="old-500")),
        "seq": lambda: ledger.seq,
        "retry": lambda: ledger.decide(turn, "old-545", idempotency_key="k545").state.head,
    }
    found = {}
    with suppress(errors), Ledger.open(path, actor="tester") as ledger:  # Whose keys they are.
        for name, ask in questions.items():
            with suppress(errors):
                found[name] = ask()
    return found


def wrong(found, right):
    return {name for name in found if found[name] != right[name]}


def salvage(path):
    """Why it was refused, if it was."""
    try:
        command("salvage", "--db", path)
    except Failed as failure:
        return str(failure)
    return None


def carry_on(path):
    with Ledger.open(path) as ledger:
        ledger.decide(writing.bulky_turn, "new", idempotency_key="new")
        signed_head(ledger)
        prune(ledger, ledger.seq, path.with_name(f"archive-{ledger.seq}"))


@seeded
def test_whichever_page_is_bad_no_answer_is_wrong_and_salvage_is_enough(sound, tmp_path, seed):
    rng, right = random.Random(seed), answers(shutil.copy(sound, tmp_path))
    events, hopeless = lines(sound), []
    assert len(right) == 7
    for start in range(0, sound.stat().st_size, PAGE):
        (folder := tmp_path / f"{start}").mkdir()
        path = shutil.copy(sound, folder / "node.db")
        overwrite(path, start, rng.choice([bytes, rng.randbytes])(PAGE))
        assert wrong(answers(path), right) <= {"seq"}, start  # That may be the first bad event's.
        if not (refusal := salvage(path)):
            *kept, _ = lines(path)
            assert kept == events[: len(kept)]
        elif "nothing to salvage" not in refusal:
            assert ("restore a backup" if start else "not a ledger") in refusal
            hopeless.append(start)
            continue
        carry_on(path)
    assert hopeless == sorted([0, root_of(sound, "alembic_version"), root_of(sound, "base")])


@seeded
def test_a_flipped_bit_makes_no_answer_wrong_unless_it_cuts_off_the_last_events(
    sound, tmp_path, seed
):
    rng, content = random.Random(seed), sound.read_bytes()
    right = answers(copy := shutil.copy(sound, tmp_path))
    (kept := tmp_path / "head.json").write_bytes(command("head", "--db", copy))
    for trial in range(100):
        # The start of a page says where its rows are, and no hash covers that.
        place = rng.randrange(0, len(content), PAGE) + rng.randrange(rng.choice([16, 120, PAGE]))
        path = shutil.copy(sound, tmp_path / f"{trial}.db")
        shutil.copy(f"{copy}.key", f"{path}.key")
        overwrite(path, place, bytes([content[place] ^ 1 << rng.randrange(8)]))
        faults = wrong(answers(path, LedgerError), right)
        assert not faults or "seq" in faults, place
        if faults:
            with pytest.raises(Failed):
                command("verify", "--db", path, "--head", kept)


def test_a_server_carries_on_when_pages_of_its_caches_go_bad(sound, folder):
    path = shutil.copy(sound, folder / "node.db")
    starts = [root_of(path, table) for table in ("snapshots", "summaries")]
    queries = ["/v1/assignment?at=1050", "/v1/events?pod=old-500"]
    with serving("--db", path) as server, server.client() as api:
        before = [api.get(query).json() for query in queries]
        for start in starts:
            overwrite(path, start, bytes(PAGE))
        with Ledger.open(path) as other:  # Its commit makes the server read the file again.
            for number in range(9):
                other.decide(writing.bulky_turn, f"new-{number}")
            held = {uid: str(one.cpus) for uid, one in other.state.allocations.items()}
        assert [api.get(query).json() for query in queries] == before
        assert cpus_by_pod(api) == held
        allocate(api, "db")
        command("prune", "--db", path, "--until", 2100, "-o", folder / "archive")
    assert run_sql(path, "SELECT min(seq) > 2100 FROM events") == [(1,)]


def test_a_server_names_a_page_of_events_that_goes_bad_and_goes_on_placing_pods(sound, folder):
    path = shutil.copy(sound, folder / "node.db")
    start = path.read_bytes().index(lines(path)[40]) // PAGE * PAGE
    with serving("--db", path) as server, server.client() as api:
        held = cpus_by_pod(api)
        overwrite(path, start, bytes(PAGE))
        assert problem(api.get("/v1/events?after=940")) == (500, "damaged")
        held["db"] = allocate(api, "db")["cpus"]
        assert cpus_by_pod(api) == held
