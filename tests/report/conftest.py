import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def tabs(browser):
    """One with scripts and one without, which the tests share, as a new one takes long."""
    return {is_on: browser.new_page(java_script_enabled=is_on) for is_on in (True, False)}


@pytest.fixture
def opened(tabs):
    """Open a page's file. It may log no error, and ask for nothing outside itself."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: faults.append(message.text),
        "request": lambda asked: asked.url.startswith(("file:", "data:")) or faults.append(asked),
    }
    for event, listener in listeners.items():
        tabs[True].on(event, listener)

    def open_page(path, scripts=True, width=1100):
        tab = tabs[scripts]
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri())
        return tab

    yield open_page
    for event, listener in listeners.items():
        tabs[True].remove_listener(event, listener)
    assert not faults
