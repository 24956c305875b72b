"""Chromium on the console of a real daemon."""

from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

from .programs import program
from .waiting import PATIENCE_S

_RAISE_VIOLATIONS = """
    addEventListener("securitypolicyviolation", (event) => {
        throw new Error(`the content policy refused ${event.blockedURI} (${event.violatedDirective})`);
    });
"""


@contextmanager
def chromium():
    path = program("chromium", "chromium")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@contextmanager
def watched_page(browser):
    """A page with no cookies. A script error, a breach of the content policy or a 5xx on it fails the test."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        context.add_init_script(_RAISE_VIOLATIONS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("response", lambda reply: reply.status >= 500 and faults.append(f"{reply.status} {reply.url}"))
        yield page
    assert faults == []


def sign_in(page, daemon, path="/", token=None):
    page.goto(f"{daemon.url}/login?{urlencode({'next': path})}")
    page.get_by_label("Token").fill(token or daemon.token)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def dialog(page):
    return page.locator("dialog[open]")
