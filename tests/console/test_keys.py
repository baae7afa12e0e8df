"""Signing in, and what is left of the last person."""

import pytest

from tests.console.driving import KEY, ask, enter_key, expect, press


def test_a_wrong_key_is_asked_for_again(browser, site):
    with browser.new_page(locale="en-GB") as page:
        page.goto(site.url)
        enter_key(page, "wrong")
        expect(page.get_by_text("does not know this key")).to_be_visible()
        enter_key(page, KEY)
        expect(page.get_by_role("combobox")).to_have_value("agent")


@pytest.mark.parametrize("key", ["", "mistyped", f"other-{KEY}"])
def test_nothing_of_the_last_keys_stays(visit, site, key):
    page = visit()
    site.model.script = ["A private answer."]
    ask(page, "A private question")
    expect(page.locator(".usage")).to_contain_text("Answered")
    page.locator("#question").fill("A private draft")
    press(page, "API key")
    enter_key(page, key)
    expect(page.locator("#question")).to_have_value("")
    expect(page.locator(".welcome")).to_be_visible()
    stored = page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert "private" not in page.content() + stored
    assert (f'"{KEY}"' in stored, page.url) == (False, site.url)
