"""The console on a server whose project has its own `auth`."""

import pytest

from tests.auth.conftest import serve, token_of  # noqa: F401

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect


def test_a_user_signs_in_with_a_bearer_token_and_chats(browser, serve):  # noqa: F811
    user = serve()
    with browser.new_page(locale="en-GB") as page:
        page.goto(str(user().base_url))
        page.get_by_role("textbox", name="API key").fill(f"Bearer {token_of('ann')}")
        page.keyboard.press("Enter")
        page.get_by_role("combobox").select_option("echo")
        page.locator("#question").fill("Hello there")
        page.keyboard.press("Enter")
        expect(page.locator("#scroller").get_by_text("Hello there")).to_have_count(2)
    assert [user(name).post("/threads/count").json() for name in ("ann", "bo")] == [1, 0]
