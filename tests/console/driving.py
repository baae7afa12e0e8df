"""What a person does on the console's page."""

import pytest

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

KEY = "key-for-the-console"
PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True, "is_mobile": True}


def ask(page, question):
    page.locator("#question").fill(question)
    page.keyboard.press("Enter")


def chat(page, site, question, answer):
    """One whole turn."""
    site.model.script = [answer]
    ask(page, question)
    finished(page, answer)


def finished(page, answer):
    expect(page.locator(".prose").last).to_have_text(answer)
    expect(page.locator("#send")).to_be_visible()


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def enter_key(page, key):
    page.locator("#key").fill(key)
    page.keyboard.press("Enter")


def new_thread(page):
    page.locator("#new-thread").click()
    expect(page.locator(".welcome")).to_be_visible()


def open_thread(page, thread_id):
    page.evaluate("id => { location.hash = id }", thread_id)


def thread_of(page):
    page.wait_for_url(lambda url: bool(url.partition("#")[2]))
    return page.url.partition("#")[2]


def run_of(question, graph="agent"):
    return {"assistant_id": graph, "input": {"messages": [{"role": "user", "content": question}]}}


def last_sent(site):
    """The conversation in the model's latest request."""
    messages = site.model.bodies[-1]["messages"]
    return [message["content"] for message in messages if message["role"] != "system"]
