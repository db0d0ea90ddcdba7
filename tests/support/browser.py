"""Real Chromium, driven by Playwright. Tests that use it carry the marker `browser`."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

LAPTOP = {"width": 1440, "height": 800}
PHONE = {"width": 375, "height": 667}


@dataclass
class Visit:
    page: Page
    requests: list[str] = field(default_factory=list)
    """Every address asked for, the page's own first."""
    errors: list[str] = field(default_factory=list)
    """Console errors (a breach of the page's security policy is one), exceptions and dialogs."""

    @property
    def text(self):
        """What a reader sees: closed `details` and hidden elements are left out."""
        return self.page.inner_text("body")

    @property
    def overflow(self):
        """By how many pixels the page is wider than the window."""
        return self.page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")

    @property
    def hidden_width(self):
        """How far the first table's own frame must be scrolled."""
        return self.page.locator(".scroll").first.evaluate("frame => frame.scrollWidth - frame.clientWidth")

    def unfold(self):
        self.page.evaluate("document.querySelectorAll('details').forEach(element => element.open = true)")


@contextmanager
def chromium():
    """The system's Chromium. One at a time in a process: share it with a module's fixture."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"), timeout=120_000
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, address, *, viewport=LAPTOP, dark=False, **options):
    """Open a file (a Path) or an address. `options` are those of Playwright's `new_context`."""
    context = browser.new_context(viewport=viewport, color_scheme="dark" if dark else "light", **options)
    try:
        context.set_default_timeout(90_000)
        seen = Visit(context.new_page())
        seen.page.on("request", lambda request: seen.requests.append(request.url))
        seen.page.on("console", lambda message: message.type == "error" and seen.errors.append(message.text))
        seen.page.on("pageerror", lambda error: seen.errors.append(str(error)))
        seen.page.on("dialog", lambda dialog: (seen.errors.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        seen.page.goto(address.absolute().as_uri() if isinstance(address, Path) else address)
        yield seen
    finally:
        context.close()
