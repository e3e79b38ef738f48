import shutil

import pytest

from support.fleet import Site

PASSWORD = "a long password"


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking", "--disable-quic"]
        )


@pytest.fixture
def site(make_site, drawn) -> Site:
    made = make_site(console={"listen": "127.0.0.1:0"}, rounds={"steps": 40, "deep": False})
    made.operator.publish(drawn.bundle, drawn.data)
    return made


@pytest.fixture
def join(browser, site):
    """A new user's page, signed in. A script error, or a request to anywhere else, fails the test."""
    faults, contexts = [], []

    def join(name="ana", role="operator"):
        contexts.append(browser.new_context(base_url=site.server.console))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(site.server.console) or faults.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"/join/{site.call('UpdateUser', name=name, role=role).invitation}")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.wait_for_url("/")
        return page

    yield join
    for context in contexts:
        context.close()
    assert not faults
