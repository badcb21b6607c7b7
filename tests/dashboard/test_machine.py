"""The machine as it is drawn, its pods, and the keyboard."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from numaledger import CpuSet, Refused, Release, Topology
from numaledger.policies import place
from numaledger.store.decisions import Allocate, Reclaim
from numaledger.store.request import Container
from numaledger.store.shapes import GIB, SHAPES, grid
from numaledger.store.topology import NumaNode
from tests.builders import D16, request
from tests.dashboard.pages import give
from tests.machines import without

LOOK = """cell => {
    const style = getComputedStyle(cell);
    const marks = [".tag", ".sign"].map((part) => cell.querySelector(part).textContent);
    return [Boolean(marks[0]), marks[1], style.borderStyle].join();
}"""
PLACES = """cells => Object.fromEntries(cells.map((cell) => {
    const box = (level) => cell.closest(level)?.ariaLabel.replace(" (part)", "") ?? "No L3";
    const core = [...cell.parentNode.children].map((thread) => Number(thread.dataset.cpu));
    return [cell.dataset.cpu, [box(".socket"), box(".node"), box(".l3"), core]];
}))"""
COLOUR = "element => getComputedStyle(element).backgroundColor"


def sets(*texts):
    return tuple(map(CpuSet.parse, texts))


def nodes(*texts):
    return tuple(NumaNode(n * 2, cpus, 8 * GIB) for n, cpus in enumerate(sets(*texts)))


UNEVEN = {
    "no L3": replace(D16, l3=()),
    "L3s that span nodes": replace(grid(nodes_per_socket=2), l3=sets("0-15")),
    "a node that spans sockets": replace(D16, numa_nodes=nodes("0-15")),
    "nodes that cross sockets": replace(
        D16, numa_nodes=nodes("0-1,4-5,8-9,12-13", "2-3,6-7,10-11,14-15")
    ),
    "four threads a core": grid(sockets=2, threads=4),
    "hybrid cores, some with no L3, and a node with no CPUs": Topology(
        online=CpuSet.parse("0-9"),
        cores=sets("0-1", "2-3", *"456789"),
        l3=sets("0-7"),
        sockets=sets("0-9"),
        numa_nodes=nodes("0-9", ""),
    ),
}


def place_of(machine, cpu):
    def among(groups, title):
        return next((f"{title} {n}" for n, group in enumerate(groups) if cpu in group), "No L3")

    (node,), (core,) = machine.nodes_of(CpuSet([cpu])), machine.cores_of(CpuSet([cpu]))
    return [among(machine.sockets, "Socket"), f"NUMA node {node}", among(machine.l3, "L3"), [*core]]


def test_every_cpu_of_an_uneven_machine_is_drawn_once_in_its_core_l3_node_and_socket(
    node, visit, page
):
    visit()
    for name, machine in UNEVEN.items():
        node.configure(topology=machine)
        expect(page.locator("#moment")).to_have_text(f"Nowafter event {node.seq}")
        expect(page.locator(".cpu")).to_have_count(len(machine.online))
        drawn = page.locator(".cpu").evaluate_all(PLACES)
        assert drawn == {str(cpu): place_of(machine, cpu) for cpu in machine.online}, name
    expect(page.locator(".apart")).to_have_text("No CPUsnode 2, 8 GiB")


def test_each_use_of_a_cpu_is_named_and_looks_different_without_colour(node, visit, page):
    machine = replace(D16, isolated=CpuSet.parse("7,15"))
    node.configure(topology=machine, cordoned=CpuSet.parse("6"))
    give(node, "db", "1,9", lend=True)
    node.append(Allocate(request("signer", 1, cores="isolate"), CpuSet.parse("2")))
    give(node, "hurt", "4,12")
    node.append(Reclaim(0, CpuSet.parse("3,9")))
    node.configure(topology=without(machine, [12]))
    visit()
    uses = {
        "0": "reserved",
        "1": "shop/db, dedicated",
        "9": "shop/db, dedicated, lent",
        "10": "shop/signer, withheld",
        "3": "reclaim pool",
        "4": "shop/hurt, dedicated, degraded",
        "12": "shop/hurt, offline, dedicated, degraded",
        "5": "shared pool",
        "6": "cordoned",
        "7": "isolated",
    }
    page.expect_cpus(uses)
    assert len({page.cpu(cpu).evaluate(LOOK) for cpu in uses}) == len(uses)
    expect(page.locator("#legend li")).to_have_count(len(uses))
    expect(page.locator("#figures")).to_have_text(
        f"15 CPUs · 5 dedicated · {len(node.state.free)} free · 2 in the reclaim pool"
    )
    expect(page.panel("Overview")).to_contain_text("shop/hurt cannot have CPU 12: not online")


def test_a_pod_keeps_its_colour_and_tag_as_others_come_and_go(node, visit, page):
    for cpu in range(1, 8):
        give(node, f"web-{cpu}", str(cpu))
    visit()

    def badge(cpu):
        return page.cpu(cpu).evaluate(COLOUR), page.cpu(cpu).locator(".tag").text_content()

    colours, tags = zip(*map(badge, range(1, 8)), strict=True)
    assert len(set(colours)) == len(set(tags)) == 7
    node.append(*(Release(f"web-{cpu}") for cpu in range(1, 7)))
    give(node, "web-70", "1")
    page.expect_cpus({"1": "shop/web-70, dedicated"})
    assert badge(7) == (colours[-1], tags[-1])
    page.reload()
    assert badge(7) == (colours[-1], tags[-1])


def test_a_click_tells_what_a_pod_has_why_who_is_beside_it_and_its_story(node, visit, page):
    containers = (Container("app", 2), Container("proxy", 1, "sidecar"))
    fields = {"containers": containers, "memory": 2 * GIB, "unsupported": ("a made-up setting",)}
    give(node, "checkout", "1-2,9", "the tightest node", **fields)
    give(node, "noisy", "10")
    give(node, "cache", "3,11")
    give(node, "far", "4,12")
    visit()
    page.cpu(2).click()
    details, facts = page.panel("Details"), page.facts("Details")
    expect(details.get_by_role("heading", level=2)).to_have_accessible_name("shop/checkout")
    assert (facts["CPUs"], facts["Memory"]) == ("1-2,9", "2 GiB on node 0")
    assert page.facts("Containers") == {
        name: str(node.state.cpus_of("checkout", name)) for name in ("app", "proxy")
    }
    expect(details.locator(".warn")).to_have_text("a made-up setting")
    expect(page.panel("Why it is there")).to_contain_text("allocate: the tightest node")
    expect(page.panel("Neighbours").locator(".group, .pod > :last-child")).to_have_text(
        ["Same core", "shop/noisy", "Same L3", "shop/cache"]
    )
    expect(page.locator(".cpu.lit .number")).to_have_text(["1", "9", "2"])
    node.append(Release("checkout", reason="finished"))
    expect(details).to_contain_text("Not running")
    expect(page.panel("Story").locator(".kind")).to_have_text(["release", "allocate"])


def test_a_cpu_tells_who_held_it(visit, page):
    visit()
    page.cpu(9).click()
    holders = page.panel("The day before").locator(".pod")
    expect(holders.last).to_have_text("shop/early")
    expect(holders.nth(-2)).to_have_text("shop/late")


def test_a_pod_is_found_by_name_while_it_runs_after_it_has_gone_and_if_it_was_refused(
    node, visit, page
):
    give(node, "checkout", "1,9")
    give(node, "cache", "2,10")
    with pytest.raises(Refused):
        node.decide(place, request("huge", 12, numa="single"))
    visit()
    page.get_by_label("Find a pod").fill("CHECK")
    expect(page.locator("#pods .pod > :last-child")).to_have_text(["shop/checkout"])
    expect(page.locator(".cpu.lit .number")).to_have_text(["1", "9"])
    for text, name in ("check", "checkout"), ("early", "early"), ("shop/huge", "huge"):
        page.enter("Find a pod", text)
        expect(page.locator("#details h2")).to_have_accessible_name(f"shop/{name}")
    expect(page.panel("Why it was refused")).to_contain_text("asked for 12 dedicated CPUs")
    page.enter("Find a pod", "nobody")
    expect(page.locator("#notices")).to_contain_text("No pod on this node is or was called nobody")


def test_hostile_names_and_reasons_stay_text(node, visit, page):
    name, reason = '<img src=x onerror="alert(1)">&a=#', "</li><script>alert(2)</script>" * 60
    give(node, name, "1,9", reason, labels={"a": "<b>b</b>"})
    give(node, "__proto__", "2", namespace="<i>")
    visit()
    page.expect_cpus({"1": f"shop/{name}, dedicated", "2": "<i>/__proto__, dedicated"})
    page.cpu(1).click()
    expect(page.locator("#details h2")).to_have_accessible_name(f"shop/{name}")
    expect(page.panel("Story").locator(".reason")).to_have_text(f"tester: {reason}")
    expect(page.panel("Why it is there")).to_contain_text(reason)
    expect(page.events().nth(1).locator(".reason")).to_have_text(f"tester: {reason}")
    assert page.facts("Details")["Labels"] == "a=<b>b</b>"
    expect(page.locator("main").locator("img, script, i")).to_have_count(0)
    assert page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_512_cpus_are_one_tab_stop_and_the_keyboard_reaches_any_pod(node, visit, page):
    node.configure(topology=SHAPES["2s-512"]())
    node.append(*(Allocate(request(f"p{n}", 1), CpuSet([n])) for n in range(20, 220)))
    visit()
    expect(page.locator(".cpu")).to_have_count(512)
    expect(page.cpu(511)).to_be_in_viewport()
    assert len(set(page.locator("#pods .swatch").all_text_contents())) == 200
    stops = "all => all.filter((one) => one.tabIndex >= 0 && one.checkVisibility()).length"
    assert page.locator("body *").evaluate_all(stops) < 30
    page.press(*["Tab"] * 10)
    expect(page.cpu(0)).to_be_focused()
    for key, cpu in [("ArrowRight", 1), ("ArrowDown", 257), ("ArrowDown", 33), ("ArrowLeft", 32)]:
        page.press(key)
        expect(page.cpu(cpu)).to_be_focused()
    page.press("Enter")
    expect(page.panel("Details")).to_be_focused()
    expect(page.locator("#details h2")).to_have_accessible_name("shop/p32")
    page.press("Escape")
    node.append(Release("p32"))
    page.expect_cpus({"32": "shared pool"})
    expect(page.cpu(32)).to_be_focused()
    page.press("End", "Tab", "Shift+Tab")
    expect(page.cpu(511)).to_be_focused()
    page.press("/", *"p219", "Enter")
    expect(page.locator("#details h2")).to_have_accessible_name("shop/p219")
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_the_page_follows_the_systems_light_or_dark_until_told_otherwise(visit, page):
    visit()
    light, dark, machine = "rgb(255, 255, 255)", "rgb(26, 30, 36)", page.locator("#machine")
    expect(machine).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(machine).to_have_css("background-color", dark)
    page.button("Light / dark").click()
    page.reload()
    expect(machine).to_have_css("background-color", light)
