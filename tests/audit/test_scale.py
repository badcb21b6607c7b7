"""What makes reading a whole log cheap changes no answer."""

from random import Random

import pytest
from msgspec.structs import replace

from numaledger import Damaged, Release, Resize, Term
from numaledger.audit import verify
from numaledger.audit.lawful import indexed
from numaledger.audit.separation import separation
from numaledger.audit.stretch import stretch_of
from numaledger.audit.walk import accounts_of
from numaledger.store.accounts import Accounts
from numaledger.store.affinity import Indexed, selected
from numaledger.store.commit import settle
from numaledger.store.selectors import Expression
from tests.audit.records import START, churn, edited, forged, lines_of, x, y
from tests.builders import request
from tests.store.steps import give, pooled

TERMS = (
    Term({"app": "a"}),
    Term({"tier": "b", "app": "c"}),
    Term(match_expressions=(Expression("tier", "In", ("c", "a", "c")),)),
    Term(match_expressions=(Expression("app", "NotIn", ("a",)),)),
)


@pytest.mark.parametrize("seed", range(10))
def test_the_index_selects_the_pods_that_a_scan_does_in_the_same_order(ledger, seed):
    random, accounts = Random(seed), indexed(accounts_of(ledger.state))
    owner, found = request("p0").pod, 0
    for step in range(200):
        name = f"p{random.randrange(12)}"
        labels = {key: random.choice("abc") for key in ("app", "tier") if random.random() < 0.8}
        arrival = pooled(name, 0.1, labels=labels)
        changes = [Release(name), Resize(arrival.request), replace(accounts.config, boot_id=name)]
        decision = random.choice(changes) if name in accounts.allocations else arrival
        settle(accounts, [decision], START)
        for term in TERMS[: step // 20]:
            pods = selected(term, owner, accounts.allocations)
            assert pods == selected(term, owner, dict(accounts.allocations))
            found += len(pods)
    assert found


@pytest.mark.parametrize("order", [1, -1])
def test_a_broken_term_is_caught_whether_its_foe_came_before_the_index_or_after(ledger, order):
    pods = give("db", "1", labels={"app": "db"}), give("early", "2", anti_affinity=TERMS[:1])
    ledger.append(*pods[::order])
    ledger.append(give("late", "3", anti_affinity=(Term({"app": "web"}),)))
    lines = forged(ledger, edited(lines_of(ledger), 5, b'"web"', b'"db"')[1:-1])
    with pytest.raises(Damaged, match=r"event 4 breaks a rule: .*apart from shop/db"):
        verify(lines)


def test_verifying_tries_a_term_only_on_pods_with_its_label(ledger, monkeypatch):
    ledger.append(*[pooled(f"p{n}", 0, labels={"app": f"p{n}"}) for n in range(50)])
    ledger.append(give("db", "1", labels={"app": "a"}), give("far", "4", anti_affinity=TERMS[:1]))
    labelled, tried = Indexed.labelled, []
    monkeypatch.setattr(Indexed, "labelled", lambda *args: tried.extend(p := labelled(*args)) or p)
    verify(lines_of(ledger))
    assert [held.pod.uid for held in tried] == ["db"]


def test_an_audit_copies_the_accounts_once_and_not_for_each_commit(ledger, monkeypatch):
    ledger.append(x("1"), y("2"))
    for _ in range(20):
        churn(ledger, 2)
    stretch, copy, copies = stretch_of(ledger, 4), Accounts.copy, []
    monkeypatch.setattr(Accounts, "copy", lambda self: copies.append(self.seq) or copy(self))
    assert separation(stretch, "x", "y", decisions_only=True, until=START).violations == []
    assert copies == [3]
