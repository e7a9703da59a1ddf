"""Chromium. Every page of every test is also watched for script errors, policy violations and outside requests."""

import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import launch_chromium


@pytest.fixture(scope="session")
def chromium():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def site(embedded_site):
    return embedded_site


@pytest.fixture
def visit(chromium, site):
    """Opens a browser of its own for a user, by their invitation link; or with None, for nobody."""
    contexts, faults = [], []

    def visit(client, path=None, **options):
        contexts.append(
            chromium.new_context(base_url=site.url, **{"viewport": {"width": 1366, "height": 768}} | options)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(15_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith((site.url, "data:")) or faults.append(request.url),
        )
        if client:
            page.goto(site.admin.create_link(client.me().name).url)
            page.wait_for_url(lambda url: "/welcome" not in url)
        if path:
            page.goto(path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
