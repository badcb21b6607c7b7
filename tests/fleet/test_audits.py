"""A tenant may be absent from most nodes of a fleet, but not from all."""

from tests.fleet.rig import command
from tests.fleet.tenants import apart

AUDIT = "audit", "separation", "--decisions-only"


def test_tenants_that_never_met_on_a_node_are_held_apart(fleet, nodes):
    a, b = nodes("a").churn(1), nodes("b").churn(1, namespace="bank")
    fleet.collect(a, b, nodes("c").churn(1, namespace="post"), nodes("empty"))
    assert "4 held" in fleet(*AUDIT, "shop", "bank").stdout
    assert fleet.json(*AUDIT, "shop,post", "bank")["absent"] == []
    assert fleet.json(*AUDIT, "shop", "bank", "--node", "a", status=3)["absent"] == ["bank"]
    command(*AUDIT, "shop", "bank", "--db", a.ledger.path, status=3)


def test_a_tenant_that_no_node_saw_is_never_held(fleet, nodes):
    fleet.collect(apart(nodes("a")), nodes("b"))
    for tenant, absent in ("bnak", "bnak"), ("bank,psot", "psot"), ("team=pya", "team=pya"):
        found = fleet.json(*AUDIT, "shop", tenant, status=3)
        assert (found["verdict"], found["absent"]) == ("unknown", [absent])
    said = fleet(*AUDIT, "shop", "bnak", status=3).stdout
    assert said.startswith("Unknown")
    assert "No pod of bnak is on record" in said
