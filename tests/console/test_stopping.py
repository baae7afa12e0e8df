"""Runs that are stopped, or fail."""

import re
import threading

from tests.cli.halves import Halves
from tests.console.driving import ask, chat, expect, last_sent, press
from tests.support.loopback import Response
from tests.support.model import Reply, error

HOLD_THE_MOMENT = """async () => {
  const { MOMENT_MILLISECONDS } = await import("./console/chat/steady.js");
  const [real, held] = [setTimeout, []];
  window.setTimeout = (act, wait) =>
    wait === MOMENT_MILLISECONDS ? void held.push(act) : real(act, wait);
  window.letItPass = () => {
    window.setTimeout = real;
    for (const act of held) act();
  };
}"""


def double_click(page, place):
    """Both clicks fall within the moment for which buttons rest, however slow this machine is."""
    page.evaluate(HOLD_THE_MOMENT)
    page.locator(place).dblclick(delay=80)
    page.evaluate("letItPass()")


def test_stopped_words_stay_for_the_next_question(page, site):
    site.model.script = [Halves("Once upon a time", " there")]
    ask(page, "Tell a story")
    expect(page.locator(".prose")).to_have_text("Once upon a time")
    press(page, "Stop")
    expect(page.locator(".stopped-mark")).to_have_text("Stopped")
    page.reload()
    expect(page.locator(".stopped-mark")).to_have_text("Stopped")
    chat(page, site, "Make it shorter", "Once.")
    assert last_sent(site) == ["Tell a story", "Once upon a time", "Make it shorter"]
    expect(page.locator(".prose")).to_have_text(["Once upon a time", "Once."])


def test_a_run_that_was_stopped_or_failed_can_go_on(page, site):
    site.model.script = [Halves("Once ", "upon"), error(402, "No balance"), "The end."]
    ask(page, "Tell a story")
    expect(page.locator(".prose")).to_have_text("Once")
    press(page, "Stop")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("no balance left")
    page.reload()
    expect(page.get_by_role("alert")).to_have_text(re.compile("^The model account has no balance"))
    press(page, "Try again")
    expect(page.locator(".prose")).to_have_text("The end.")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_calls_that_are_stopped_say_so(page, site):
    searches = [("web_search", {"query": f"held {n}"}) for n in (1, 2)]
    held = threading.Event()
    site.services.searches["held"] = Response(iter(held.wait, True))
    site.model.script = [Reply(calls=searches)]
    ask(page, "Search twice")
    expect(page.locator(".call .time")).to_have_text(["running"] * 2)
    press(page, "Stop")
    expect(page.locator(".notice p")).to_have_text("Stopped before the answer.")
    expect(page.locator(".call .time")).to_have_text(["stopped"] * 2)
    held.set()
    chat(page, site, "Never mind", "Very well.")
    expect(page.locator(".call .time")).to_have_text(["stopped"] * 2)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_double_click_presses_send_or_stop_but_never_both(page, site):
    site.model.script = [Halves("One", ", two.")]
    page.locator("#question").fill("Count")
    double_click(page, "#send")
    expect(page.locator(".prose")).to_have_text("One")
    expect(page.locator(".working")).to_contain_text("Working")
    page.locator("#question").fill("Not yet")
    double_click(page, "#stop")
    expect(page.locator(".stopped-mark")).to_be_visible()
    expect(page.locator(".question")).to_have_text(["Count"])
    expect(page.locator("#question")).to_have_value("Not yet")
