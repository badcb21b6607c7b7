"""Plans: drawn on the machine first, and applied only by an operator who gives a reason."""

import pytest
from playwright.sync_api import expect

from numaledger import CpuSet, Refused
from numaledger.policies import place
from tests.builders import request
from tests.dashboard.pages import give

STALE = "This plan is stale"


@pytest.fixture
def crowded(node):
    """shop/db was refused, and would fit if shop/encode left node 1 for CPUs 3 and 11."""
    give(node, "fixed", "1-2,9-10", movable=False)
    give(node, "anchor", "4-5,12-13", movable=False)
    give(node, "encode", "6,14")
    with pytest.raises(Refused):
        node.decide(place, request("db", 4, numa="single"))
    return node


def plan_to_fit(page):
    page.events().get_by_role("button", name="Fit").first.click()
    expect(page.panel("Moves")).to_contain_text("shop/encode6,14 → 3,11")


def test_by_keyboard_a_refusal_leads_to_a_plan_that_is_drawn_applied_and_undone(
    crowded, visit, page
):
    visit()
    seq, reason = crowded.seq, "<b>room</b> for db"
    page.button("Older").focus()
    page.press("Tab", "ArrowRight", "ArrowRight")
    expect(page.focused()).to_have_text("Fit")
    page.press("Enter")
    page.expect_cpus(
        {"3,11": "shop/encode, dedicated, arriving", "6,14": "vacated (was shop/encode)"}
    )
    expect(page.locator(".cpu.lit")).to_have_count(4)
    expect(page.panel("Warnings")).to_contain_text("stay remote")
    assert page.facts("Before and after")["Largest free"] == "2 → 4"
    page.press("Tab", "Tab", "Enter")
    expect(page.locator("input:invalid:focus")).to_have_accessible_name("Reason")
    assert crowded.seq == seq
    page.keyboard.type(f"{reason}\n")
    page.expect_cpus({"3,11": "shop/encode, dedicated", "6,14": "shared pool"})
    expect(page.locator("#notices")).to_contain_text(f"applied, ending at event {seq + 1}")
    expect(page.events().first.locator(".reason")).to_have_text(f"operator: {reason}")
    assert crowded.state.allocations["encode"].cpus == CpuSet.parse("3,11")

    page.press("Home", "ArrowRight", "ArrowRight")
    expect(page.focused()).to_have_text("Undo")
    page.press("Enter")
    page.expect_cpus({"6,14": "shop/encode, dedicated, arriving"})
    page.enter("Reason", "it did not help")
    page.expect_cpus({"6,14": "shop/encode, dedicated", "3,11": "shared pool"})


def test_a_plan_goes_stale_when_the_node_changes_and_can_be_made_again(crowded, visit, page):
    visit()
    plan_to_fit(page)
    page.get_by_label("Reason").fill("room for db")
    give(crowded, "latecomer", "", qos="shared")
    expect(page.panel("Plan")).to_contain_text(STALE)
    expect(page.button("Apply")).to_be_disabled()
    page.expect_cpus({"6": "shop/encode, dedicated"})
    page.button("Plan again").click()
    page.button("Apply").click()
    expect(page.events().first.locator(".reason")).to_have_text("operator: room for db")


def test_a_plan_that_the_server_finds_stale_says_so_and_moves_nothing(crowded, visit, page):
    def overtake(route):
        give(crowded, "latecomer", "", qos="shared")
        route.continue_()

    page.expected_errors.append("409")
    visit()
    plan_to_fit(page)
    page.route("**/v1/rebalance", overtake)
    page.enter("Reason", "too late")
    expect(page.panel("Plan")).to_contain_text(STALE)
    assert crowded.state.allocations["encode"].cpus == CpuSet.parse("6,14")


def test_a_viewer_sees_a_plan_and_cannot_apply_it(crowded, server, visit, page):
    with server.client() as api:
        visit(api.post("/v1/tokens", json={"name": "bo", "role": "viewer"}).json()["token"])
    plan_to_fit(page)
    expect(page.panel("Plan")).to_contain_text("Only an operator can apply")
    expect(page.button("Apply")).to_have_count(0)
    page.press("Escape")
    page.expect_cpus({"6": "shop/encode, dedicated"})


def test_what_blocks_part_of_a_plan_or_all_of_it_is_named(crowded, visit, page):
    page.expected_errors.append("409")
    visit()
    page.enter("CPUs to evacuate", "4,7")
    expect(page.panel("Blockers")).to_contain_text("shop/anchor")
    page.press("Escape")
    page.enter("CPUs to evacuate", "4")
    expect(page.panel("Plan").locator(".trouble")).to_contain_text("shop/anchor")
    expect(page.button("Apply")).to_have_count(0)


def test_what_isolate_and_evacuate_draw_is_what_applying_them_gives(node, visit, page):
    give(node, "checkout", "1")
    give(node, "noisy", "9")
    visit()
    labels = "cells => cells.map((cell) => cell.ariaLabel)"

    def apply_as_drawn():
        expect(page.locator("#machine-title")).to_have_text("Machine after the plan")
        drawn = page.locator(".cpu").evaluate_all(labels)
        page.enter("Reason", "as drawn")
        expect(page.panel("Plan")).to_be_hidden()
        expect(page.locator("#moment")).to_have_text(f"Nowafter event {node.seq}")
        plain = [
            label.partition(" (was")[0].replace(", arriving", "").replace(", vacated", "")
            for label in drawn
        ]
        assert page.locator(".cpu").evaluate_all(labels) == [
            label.replace("vacated", "shared pool") for label in plain
        ]

    page.cpu(1).click()
    page.button("Isolate").click()
    apply_as_drawn()
    assert len(node.state.allocations["checkout"].withheld) == 1
    page.press("Escape")
    page.enter("CPUs to evacuate", "1-2")
    apply_as_drawn()
    assert node.state.cordoned == CpuSet.parse("1-2")
