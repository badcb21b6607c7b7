"""What a refused pod's owner is told of other namespaces, by the extender and by the agent."""

import pytest

from numaledger import Ledger, Pod, Refused
from numaledger.kube.discretion import STRANGER, discreet
from tests.builders import D16
from tests.cluster.workloads import manifest
from tests.kube.rig import Rig
from tests.scheduler.boards import Board, node_with
from tests.scheduler.pods import known, pod

APART = '[{"match_labels": {"app": "db"}, "namespaces": ["*"]}]'


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ("shop/web wants to be apart from shop/db (a/b=c, d/e In (f), g.h/i Exists)", None),
        (
            "shop/web wants to be apart from bank/x.y (a=b)",
            "shop/web wants to be apart from _ (a=b)",
        ),
        (
            "0 (bank/x wants to be apart from shop/web (a In (b, c)))",
            "0 (_ wants to be apart from shop/web)",
        ),
        ("held by bank/x (1), shop-2/y (2) and shop/z (3)", "held by _ (1), _ (2) and shop/z (3)"),
        ("No. bank/x (UID 12-ab) is gone. Move bank/y.", "No. _ is gone. Move _."),
        (
            "bank/x wants to be apart from shop/web (a In (cut sh",
            "_ wants to be apart from shop/web",
        ),
        ("shop/db wants to be apart from shop/web (#ab/cd+e/=#a+b/cdef)", None),
    ],
)
def test_only_the_pods_of_other_namespaces_are_hidden(message, told):
    expected = told.replace("_", STRANGER) if told else message
    assert discreet(message, Pod("web", "shop", "web")) == expected


def test_the_extender_names_no_pod_of_another_namespace():
    board, secret = Board(), pod("merger", 4, labels={"app": "db"}, numa={0: 2, 1: 2})
    board.report("one", node_with())
    board.view.see_pod(known(secret, "one", namespace="bank"))
    refusal = board.refusal(pod("web", 1, anti_affinity=APART))
    assert f"shop/web wants to be apart from {STRANGER} (app=db)" in refusal


def test_the_agent_names_a_pod_of_another_namespace_only_in_its_ledger():
    everywhere = {"numaledger/numa": "spread"}
    with Rig(D16) as rig:
        secret = rig.api.add(manifest("merger", 4, labels={"app": "db"}, annotations=everywhere))
        secret["metadata"]["namespace"] = "bank"
        rig.api.tell("ADDED", secret)
        rig.agent.allocation("merger")
        web = manifest("web", 1, annotations={"numaledger/anti-affinity": APART})
        rig.api.tell("ADDED", rig.api.add(web))
        with pytest.raises(Refused, match=f"apart from {STRANGER}") as refused:
            rig.runtime.start("web")
        assert "merger" not in str(refused.value)
        with Ledger.open(rig.agent.db) as ledger:
            assert "bank/merger" in next(ledger.events(kind="refuse")).reason
