"""Headless Chromium for the tests of pages. Use it with `from browser import browse  # noqa: F401`."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browse():
    """`with browse(path_or_url) as page:` gives a Playwright page.

    The block fails if a script raises, a dialog opens, or the page asks for anything beyond its own origin.
    The scope is the module because Playwright's event loop blocks `asyncio.run` for as long as it lives.
    """
    if CHROMIUM is None:
        pytest.skip("Chromium is not on the PATH")
    playwright = pytest.importorskip("playwright.sync_api")

    @contextmanager
    def opened(address, width=1200):
        url = address.as_uri() if isinstance(address, Path) else address
        own = url if url.startswith("file:") else "/".join(url.split("/")[:3]) + "/"
        problems = []

        def request(route):
            if route.request.url.startswith(own):
                route.continue_()
            else:
                problems.append(f"request for {route.request.url}")
                route.abort()

        def dialog(box):
            problems.append(f"dialog: {box.message}")
            box.dismiss()

        with chromium.new_context(viewport={"width": width, "height": 900}) as context:
            context.route("**/*", request)
            page = context.new_page()
            page.on("pageerror", lambda error: problems.append(f"script error: {error}"))
            page.on("dialog", dialog)
            page.goto(url)
            yield page
        assert not problems

    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", *_OFFLINE])
        yield opened
        chromium.close()
