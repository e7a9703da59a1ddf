"""Chromium. Every page of every test is also watched for script errors, policy violations and outside requests."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import launch_chromium, link_for
from tests.support.proxy import Proxy


@pytest.fixture(scope="session")
def chromium():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def site(embedded_site):
    return embedded_site


@pytest.fixture(scope="session")
def proxy(embedded_site):
    with ExitStack() as stack:
        yield Proxy(stack, embedded_site.url)


@pytest.fixture
def address(site):
    """Where browsers reach the site."""
    return site.url


@pytest.fixture
def visit(chromium, site, address):
    """Opens a browser of its own for a user, by their invitation link; or with None, for nobody."""
    contexts, faults = [], []

    def visit(client, path=None, **options):
        contexts.append(
            chromium.new_context(base_url=address, **{"viewport": {"width": 1366, "height": 768}} | options)
        )
        contexts[-1].set_default_timeout(15_000)
        contexts[-1].on("weberror", lambda error: faults.append(str(error.error)))
        contexts[-1].on(
            "console", lambda message: "Content Security" in message.text and faults.append(message.text)
        )
        contexts[-1].on(
            "request",
            lambda request: (
                request.url.startswith((address, *visit.other_sites)) or faults.append(request.url)
            ),
        )
        page = contexts[-1].new_page()
        if client:
            page.goto(link_for(site, client))
            page.wait_for_url(lambda url: "/welcome" not in url)
        if path:
            page.goto(path)
        return page

    visit.other_sites = ["data:"]
    yield visit
    for context in contexts:
        context.close()
    assert faults == []
