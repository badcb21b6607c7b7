"""What the agent says of the kernel."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from numaledger import CpuSet, Observe
from numaledger.kube.heartbeat import Heartbeat, beat
from tests.dashboard.pages import give


@pytest.fixture(autouse=True)
def no_heartbeat(db):
    Path(f"{db}.agent").unlink(missing_ok=True)


def test_the_page_follows_the_agent_even_when_it_writes_no_event(visit, page, node):
    give(node, "db", "1,9")
    visit()
    header = page.locator("#enforcement")
    expect(header).to_have_text("No agent")
    beat(node.path, Heartbeat(running={"db": {"app": CpuSet("1,9")}}))
    node.configure(mode="enforce")
    expect(header).to_have_text("Enforced")
    page.cpu(1).click()
    expect(page.locator("dt:text('In the kernel') + dd")).to_have_text("applied")
    beat(node.path, Heartbeat(stopped=True))
    expect(header).to_contain_text("the agent is down")
    expect(page.locator("dt:text('In the kernel') + dd")).to_have_text("unknown")


def test_a_pod_that_has_drifted_needs_attention(visit, page, node):
    give(node, "db", "1,9")
    node.configure(mode="enforce")
    node.append(Observe("db", CpuSet("0-15"), "drift", "app", reason="something else wrote it"))
    visit()
    expect(page.locator("#overview")).to_contain_text(
        "drifted: app on 0-15: something else wrote it"
    )
