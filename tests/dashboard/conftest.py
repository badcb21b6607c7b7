"""Real Chromium, on a real server whose ledger the tests also write to."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from numaledger import CpuSet, Ledger, Release
from tests.builders import D16
from tests.dashboard.pages import Dashboard, give
from tests.programs import TOKEN, serving

RESERVED = CpuSet.parse("0,8")
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    """For one module at a time, since Playwright holds this thread's event loop meanwhile."""
    if not (program := shutil.which("chromium")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the dashboard is tested in Chromium, and there is no `chromium` on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def dawn():
    return datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=10)


@pytest.fixture(scope="module")
def db(tmp_path_factory, dawn):
    """D16, where shop/early had CPUs 1 and 9 from hour 2 to 4, and shop/late from hour 6 to 8."""
    path = tmp_path_factory.mktemp("dashboard") / "node.db"
    now = dawn
    with Ledger.create(path, D16, RESERVED, node="worker-1", clock=lambda: now) as ledger:
        for hour, name in (2, "early"), (6, "late"):
            now = dawn + timedelta(hours=hour)
            give(ledger, name, "1,9")
            now += timedelta(hours=2)
            ledger.append(Release(name, reason="finished"))
    return path


@pytest.fixture(scope="module")
def server(browser, db):
    with serving("--db", db) as server:
        yield server
        server.process.kill()  # Else it waits for the streams of pages that have closed.


@pytest.fixture
def node(db):
    """The served ledger, emptied of the last test's pods and settings."""
    with Ledger.open(db, actor="tester") as ledger:
        if running := ledger.state.allocations:
            ledger.append(*map(Release, running))
        ledger.configure(topology=D16, reserved=RESERVED, cordoned=CpuSet(), mode="")
        yield ledger


@pytest.fixture
def page(browser):
    """Every test fails on an error in the console that it did not expect, or a foreign request."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(PATIENCE_MS)
    page = Dashboard(context.new_page())
    yield page
    context.close()
    assert page.unexpected_errors() == []
    assert [url for url in page.requests if not url.startswith(f"{page.origin}/")] == []


@pytest.fixture
def visit(page, server, node):
    """Open the dashboard by its link, and wait until it is live."""
    return lambda token=TOKEN: page.sign_in(server.url, token)
