from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI

from stepwell.api.app import create_app
from stepwell.settings import Settings
from tests.console import chromium
from tests.support.model import ModelServer
from tests.support.server import serving
from tests.support.services import SERPAPI_KEY, Services


@pytest.fixture(scope="package")
def browser():
    """No wider scope: Playwright keeps an event loop running, which async tests cannot share."""
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not chromium.PATH:
        pytest.skip("chromium is not on the PATH")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        browser = chromium.launch(playwright)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """A real server, mounted under a prefix. `api` is another client with the page's key."""
    from tests.console.driving import KEY

    folder = tmp_path_factory.mktemp("console")
    (files := folder / "me").mkdir()
    with ModelServer() as model, Services() as services:
        urls = ("serpapi_url", "geocoding_url", "weather_url", "wikipedia_url", "fishbase_url")
        settings = Settings(
            home=folder / "home",
            workspace=folder,
            model_url=model.url,
            api_keys={"me": KEY, "you": f"other-{KEY}", "many": f"many-{KEY}"},
            serpapi_api_key=SERPAPI_KEY,
            **dict.fromkeys(urls, services.url),
        )
        app = create_app(settings)
        host = FastAPI(lifespan=app.lifespan)
        host.mount("/agent", app)
        with serving(host) as root:
            url = f"{root}/agent/"
            with httpx.Client(base_url=url, headers={"x-api-key": KEY}, timeout=30) as api:
                yield SimpleNamespace(url=url, api=api, model=model, services=services, files=files)


def signed_in(browser, site, key=None, **options):
    """The key is there from the start, as entering it would load the page a second time."""
    from tests.console.driving import KEY, expect

    page = browser.new_page(**{"locale": "en-GB", "timezone_id": "Asia/Shanghai", **options})
    page.add_init_script(f"sessionStorage['stepwell.key'] ??= '{key or KEY}'")
    page.goto(site.url)
    expect(page.locator("#graph-choice")).to_have_value("agent")
    return page


@pytest.fixture(scope="package")
def tab(browser, site):
    """One tab for all tests, since a new one costs more than most of them do."""
    with signed_in(browser, site, permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


@pytest.fixture(scope="module")
def own_tab(browser, graphs, tmp_path_factory):
    """A tab on a server of the module's own `graphs`, which asks for no key."""
    app = create_app(Settings(home=tmp_path_factory.mktemp("own")), graphs=graphs)
    with serving(app) as url, browser.new_page(locale="en-GB") as page:
        page.goto(url)
        yield page


@pytest.fixture
def page(tab, site):
    """Fails a test in which a script fails, the policy is broken, or a request leaves the site."""
    from tests.console.driving import new_thread

    faults = []
    listeners = {
        "pageerror": lambda fault: faults.append(fault),
        "console": lambda note: "Security Policy" in note.text and faults.append(note.text),
        "request": lambda sent: sent.url.startswith((site.url, "blob:")) or faults.append(sent.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    new_thread(tab)
    yield tab
    tab.keyboard.press("Escape")  # A dialog that a failure left open would fail every later test.
    tab.unroute_all(behavior="ignoreErrors")
    tab.context.set_offline(False)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


@pytest.fixture
def visit(browser, site):
    """Opens a page of its own, with another key or other options."""
    with ExitStack() as pages:
        yield lambda **options: pages.enter_context(signed_in(browser, site, **options))
