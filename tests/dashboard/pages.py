"""The dashboard as its user finds things on it."""

from playwright.sync_api import expect

from numaledger import Allocate, CpuSet
from tests.builders import request


def give(ledger, name, cpus, reason="by hand", **fields):
    cpus = CpuSet.parse(cpus)
    ledger.append(Allocate(request(name, len(cpus), **fields), cpus, reason=reason))


class Dashboard:
    """A Playwright page, which notes its requests and its errors."""

    def __init__(self, page):
        self._page, self.origin = page, None
        self.requests, self._errors, self.expected_errors = [], [], []
        page.on("request", lambda sent: self.requests.append(sent.url))
        page.on("pageerror", lambda error: self._errors.append(error.stack))
        page.on("console", lambda said: said.type == "error" and self._errors.append(said.text))

    def __getattr__(self, name):
        return getattr(self._page, name)

    def unexpected_errors(self):
        return [text for text in self._errors if not any(e in text for e in self.expected_errors)]

    def open(self, origin, fragment=""):
        self.origin = origin
        self.goto(f"{origin}/{fragment}")

    def sign_in(self, origin, token):
        self.open(origin, f"#token={token}")
        self.expect_link("Live")
        expect(self.locator(".cpu").first).to_be_visible()

    def cpu(self, number):
        return self.locator(f"[data-cpu='{number}']")

    def panel(self, name):
        return self.get_by_role("region", name=name, exact=True).first

    def button(self, name):
        return self.get_by_role("button", name=name, exact=True)

    def events(self):
        return self.locator("#history .event")

    def focused(self):
        return self.locator(":focus")

    def press(self, *keys):
        for key in keys:
            self.keyboard.press(key)

    def enter(self, label, text):
        field = self.get_by_label(label, exact=True)
        field.fill(text)
        field.press("Enter")

    def expect_link(self, status):
        expect(self.locator("#link")).to_have_text(status)

    def expect_cpus(self, uses):
        for cpus, use in uses.items():
            for cpu in CpuSet.parse(cpus):
                expect(self.cpu(cpu)).to_have_attribute("aria-label", f"CPU {cpu}: {use}")

    def facts(self, panel):
        names, values = (self.panel(panel).locator(tag).all_inner_texts() for tag in ("dt", "dd"))
        return dict(zip(names, values, strict=True))
