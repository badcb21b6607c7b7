"""No question passes for a tenant, pod or label that the log never saw."""

import json

import pytest

from numaledger import Invalid, NotFound, Refused, Release
from numaledger.audit.retention import prune
from numaledger.audit.separation import separation
from numaledger.audit.stretch import stretch_of
from numaledger.audit.usage import usage
from numaledger.policies import place
from tests.api.calls import client_of, problem
from tests.audit.records import at, lines_of, minute, x, y
from tests.builders import request
from tests.store.steps import give, pooled


@pytest.fixture(autouse=True)
def _tenants(ledger):
    at(ledger, 1, x("1", labels={"team": "pay", "tier": "db"}), y("2", labels={"tier": "web"}))


def decided(ledger, a, b, **question):
    found = separation(stretch_of(ledger), a, b, decisions_only=True, **question)
    return found.verdict, found.absent


@pytest.mark.parametrize(
    ("tenant", "absent"),
    [
        ("typo", ["typo"]),
        ("x, typo", ["typo"]),
        ("team=pya", ["team=pya"]),
        ("tier in (db,cahce)", ["tier=cahce of tier in (db,cahce)"]),
        ("team=pay,tier in (db,web)", ["tier=web of team=pay,tier in (db,web)"]),
    ],
)
def test_a_tenant_or_any_part_of_one_with_no_pod_is_never_held(ledger, tenant, absent):
    assert decided(ledger, tenant, "y") == decided(ledger, "y", tenant) == ("unknown", absent)


def test_a_list_is_held_once_each_of_its_names_has_had_a_pod(ledger):
    at(ledger, 2, give("z", "3", namespace="z", labels={"tier": "cache"}))
    at(ledger, 3, Release("z"))
    assert decided(ledger, "x,z", "y") == decided(ledger, "tier in (db,cache)", "y") == ("held", [])
    for period in {"until": minute(1)}, {"since": minute(3)}:
        assert decided(ledger, "x,z", "y", **period) == ("unknown", ["z"])


def test_a_pod_that_never_ran_is_no_presence(ledger):
    with pytest.raises(Refused):
        ledger.decide(place, request("big", 99, namespace="z"))
    at(ledger, 2, give("brief", "3", namespace="z"), Release("brief"))
    assert decided(ledger, "x", "z") == ("unknown", ["z"])


def test_an_absence_hides_no_violation(ledger):
    assert decided(ledger, "x,typo", "y", level="numa") == ("violated", ["typo"])


def test_an_absent_tenant_is_unknown_by_every_way_in(ledger, cli, tmp_path):
    (out := tmp_path / "out").write_bytes(b"".join(lines_of(ledger)))
    for source in [], [out]:
        ask = "audit", "separation", "x", "typo", *source, "--decisions-only"
        said = cli(*ask, status=3).stdout
        assert said.startswith("Unknown")
        assert "No pod of typo is on record" in said
        assert json.loads(cli(*ask, "--json", status=3).stdout)["absent"] == ["typo"]
    with client_of(ledger) as api:
        found = api.get("/v1/audit/separation?a=x&b=typo&decisions_only=true").json()
    assert (found["verdict"], found["absent"]) == ("unknown", ["typo"])


def test_usage_by_a_label_that_no_pod_had_is_no_answer(ledger, cli):
    assert "no pod had the label 'taem'" in cli("audit", "usage", "--label=taem", status=4).stderr
    at(ledger, 2, Release("x"))
    at(ledger, 63, Release("y"))
    with pytest.raises(Invalid, match="no pod had the label"):
        usage(stretch_of(ledger), "team", minute(3))
    at(ledger, 63, pooled("web", labels={"team": "ads"}))
    assert usage(stretch_of(ledger), "team", minute(3)).cpu_hours == {"": 1}


@pytest.mark.parametrize("question", ["story", "neighbours", "why", "export"])
def test_a_question_about_a_pod_that_the_log_never_saw_fails(ledger, cli, question):
    assert "'typo'" in cli(question, *["--pod"] * (question == "export"), "typo", status=1).stderr
    with client_of(ledger) as api:
        assert problem(api.get(f"/v1/{question}?pod=typo")) == (404, "unknown_pod")


@pytest.mark.parametrize("field", ["pod", "namespace", "name"])
def test_a_quiet_pod_can_be_exported_and_a_misspelt_one_cannot(ledger, tmp_path, field):
    at(ledger, 5, Release("y"))
    assert len(lines_of(ledger, minute(3), **{field: "x"})) == 3
    prune(ledger, minute(3), tmp_path / "archive")
    assert len(lines_of(ledger, **{field: "x"})) == 3
    with pytest.raises(NotFound, match=f"{field} 'typo'"):
        lines_of(ledger, **{field: "typo"})


def test_an_export_of_a_pod_by_its_bare_name_says_how_to_name_it(ledger):
    with pytest.raises(NotFound, match="its UID or namespace/name"):
        lines_of(ledger, pod="typo")
