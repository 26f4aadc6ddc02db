"""Pages in a real browser. A test module imports `chromium` and `visit`, and asks for `visit`."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

DESKTOP, PHONE = (1280, 800), (375, 700)
A4 = (680, 1000)
"""What margins of 15 mm leave of the sheet, in CSS pixels."""
_QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking")
_CUT_OFF = """() => [...document.querySelectorAll("body *")].filter(element => {
    const box = element.getBoundingClientRect();
    const scrolls = matchMedia("screen").matches && element.parentElement.closest(".scroll");
    return box.width && !scrolls && (box.left < -1 || box.right > innerWidth + 1);
}).map(element => element.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def chromium():
    """For one module only: while Playwright runs, no other test can start an event loop."""
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("There is no chromium on PATH.")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture
def visit(chromium):
    """`visit(file or loopback address, size)` gives a Playwright page; at `A4`, as printed.

    The test fails if a page raises an error, or asks for anything beyond this machine.
    """
    context, faults = chromium.new_context(), []

    def refuse(route):
        faults.append(f"asked for {route.request.url}")
        route.abort()

    def visit(address, size=DESKTOP):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.emulate_media(media="print" if size == A4 else "screen")
        page.goto(address.absolute().as_uri() if isinstance(address, Path) else address)
        return page

    context.route(
        lambda url: urlsplit(url).hostname not in (None, "127.0.0.1", "localhost"), refuse
    )
    yield visit
    context.close()
    assert not faults


def cut_off(page):
    """The elements that reach beyond the page's width. On a screen, `.scroll` may hold some."""
    return page.evaluate(_CUT_OFF)
