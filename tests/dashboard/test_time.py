"""Signing in, following the log, and going back in it."""

import time
from datetime import timedelta

from playwright.sync_api import expect

from numaledger import Allocate, CpuSet, Release
from tests.builders import request
from tests.dashboard.pages import give
from tests.programs import TOKEN, serving

HIDE = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def is_stream(sent):
    return "/v1/events/stream" in sent.url


def test_the_link_signs_in_and_leaves_the_token_only_in_the_tabs_storage(server, visit, page):
    visit()
    assert page.url == f"{server.url}/"
    assert page.evaluate("[sessionStorage.token, localStorage.length]") == [TOKEN, 0]
    page.reload()
    expect(page.locator("#node")).to_have_text("worker-1")
    assert not any(TOKEN in url.partition("#")[0] for url in page.requests)
    page.button("Sign out").click()
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("sessionStorage.token") is None


def test_without_a_good_token_the_page_asks_for_one(server, page):
    page.expected_errors.append("401")
    with server.client() as api:
        token = api.post("/v1/tokens", json={"name": "ana", "role": "viewer"}).json()["token"]
        page.open(server.url)
        page.enter("Token", "wrong")
        expect(page.get_by_role("alert")).to_have_text("The server does not accept that token.")
        page.enter("Token", token)
        expect(page.locator("#identity")).to_have_text("token:ana (viewer)")
        page.expect_link("Live")
        api.delete("/v1/tokens/ana").raise_for_status()
    expect(page.get_by_label("Token")).to_be_visible()
    expect(page.locator(".cpu")).to_have_count(0)


def test_the_slider_redraws_the_past_and_its_arrows_step_by_event(node, visit, page):
    give(node, "present", "1,9")
    visit()
    slider = page.get_by_role("slider")
    for share, use in (
        (700, "shop/late, dedicated"),
        (0, "shared pool"),
        (300, "shop/early, dedicated"),
    ):
        slider.fill(str(share))
        page.expect_cpus({"1,9": use})
    expect(page.locator("#history [aria-current]")).to_contain_text("shop/early")
    slider.press("ArrowRight")
    expect(page.locator("#moment")).to_contain_text("after event 3")
    page.expect_cpus({"1": "shared pool"})
    give(node, "newcomer", "2")
    expect(page.events().first).to_contain_text("shop/newcomer")
    page.expect_cpus({"2": "shared pool"})
    slider.press("End")
    page.expect_cpus({"1": "shop/present, dedicated", "2": "shop/newcomer, dedicated"})


def test_a_typed_time_is_utc_and_a_pods_details_are_those_of_that_time(visit, page, dawn):
    page.expected_errors.append("404")
    visit()
    field, moment = "Go to a time or an event", dawn + timedelta(hours=7)
    page.enter(field, f"{moment:%H:%M}")
    expect(page.locator("#moment b")).to_have_text(f"{moment:%Y-%m-%d %H:%M:%S} UTC")
    page.cpu(1).click()
    expect(page.panel("Why it is there")).to_contain_text("shop/late asked for 2 dedicated CPUs")
    for text, name in ("#2", "early"), ("3h", "late"):
        page.enter(field, text)
        page.expect_cpus({"1": f"shop/{name}, dedicated"})
    page.enter(field, "2001-01-01")
    expect(page.locator("#notices")).to_contain_text("The log starts at")
    page.button("Now").click()
    expect(page.locator("#moment b")).to_have_text("Now")


def test_a_hidden_tab_lets_go_of_its_stream_and_catches_up_when_shown(node, visit, page):
    visit()
    with page.expect_event("requestfailed", is_stream):
        page.evaluate(HIDE, True)
    page.expect_link("Paused")
    give(node, "meanwhile", "3")
    with page.expect_request(is_stream) as resumed:
        page.evaluate(HIDE, False)
    assert resumed.value.headers["last-event-id"] == str(node.seq)
    page.expect_cpus({"3": "shop/meanwhile, dedicated"})
    expect(page.events().filter(has_text="shop/meanwhile")).to_have_count(1)


def test_a_lost_server_is_shown_and_nothing_is_missed_when_it_returns(node, db, page):
    page.expected_errors.append("net::ERR_")
    with serving("--db", db) as server:
        page.sign_in(server.url, TOKEN)
        server.process.kill()
    page.expect_link("Not live")
    expect(page.locator("#notices")).to_contain_text("the server does not answer. This is as of")
    give(node, "unseen", "3")
    with serving("--db", db, listen=server.url.removeprefix("http://")) as server:
        page.expect_cpus({"3": "shop/unseen, dedicated"})
        page.expect_link("Live")
        expect(page.locator("#notices")).to_be_empty()
        server.process.kill()


def test_a_stream_that_goes_silent_counts_as_lost(server, page):
    held = []
    page.clock.install()
    page.route("**/v1/events/stream", lambda route: held.append(route))
    with page.expect_request(is_stream):
        page.open(server.url, f"#token={TOKEN}")
    page.clock.fast_forward(5000)
    page.expect_link("Not live")
    page.unroute_all(behavior="ignoreErrors")


def test_a_page_that_is_refused_a_stream_says_why_and_still_keeps_up(node, server, page):
    page.expected_errors.append("503")
    busy = {"code": "busy", "detail": "no stream is free"}
    page.route("**/v1/events/stream", lambda route: route.fulfill(status=503, json=busy))
    page.open(server.url, f"#token={TOKEN}")
    expect(page.locator("#notices")).to_contain_text("Not live: no stream is free.")
    give(node, "polled", "3")
    page.expect_cpus({"3": "shop/polled, dedicated"})


def test_a_burst_costs_few_redraws_and_the_history_holds_one_page_of_it(node, visit, page):
    visit()
    asked, start = len(page.requests), time.monotonic()
    for batch in range(50):
        names = [f"job-{batch}-{n}" for n in range(100)]
        pairs = [(Allocate(request(name, 1), CpuSet([5])), Release(name)) for name in names]
        node.append(*(event for pair in pairs for event in pair))
    give(node, "last", "5")
    page.expect_cpus({"5": "shop/last, dedicated"})
    expect(page.events().first).to_have_attribute("data-key", str(node.seq))
    expect(page.events()).to_have_count(100)
    redraws = 2 + 5 * (time.monotonic() - start)  # However long the burst took: five a second.
    assert len(page.requests) - asked <= 2 * redraws
    page.button("Older").click()
    expect(page.events().first).to_have_attribute("data-key", str(node.seq - 100))
    page.get_by_label("Kind").select_option("allocate")
    expect(page.events().locator(".kind")).to_have_text(["allocate"] * 100)
    page.enter("Go to a time or an event", "#2")
    expect(page.locator("#history [aria-current]")).to_contain_text("shop/early")
