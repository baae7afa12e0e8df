"""A turn as it streams and as it ends."""

import re
import time

from tests.cli.halves import Halves
from tests.console.driving import (
    ask,
    chat,
    expect,
    finished,
    new_thread,
    open_thread,
    press,
    thread_of,
)
from tests.support.model import Reply, call

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def test_an_answer_streams_with_its_calls_sources_and_checks(page, site):
    answer = Halves("It is **412.37**, ", "up from 99.5.")
    site.model.script = [call("web_search", query="tesla"), answer]
    ask(page, "Tesla's price?")
    expect(page.locator(".prose strong")).to_have_text("412.37")
    expect(page.locator(".node.active")).to_have_attribute("data-node", "summarise")
    page.locator(".call summary").click()
    answer.finish()

    expect(page.locator(".usage")).to_contain_text("Answered · model calls 2 · tokens in 100")
    expect(page.locator(".prose")).to_have_text("It is 412.37, up from 99.5.")
    expect(page.locator(".warning")).to_have_text("Not found in any tool result: 99.5")
    source = page.get_by_role("link", name="Tesla (TSLA) stock price")
    expect(source).to_have_attribute("href", "https://finance.example/tsla")
    expect(page.locator(".call .time")).to_have_text(re.compile(r"[\d.]+ m?s"))
    expect(page.locator(".call .result")).to_be_visible()
    expect(page.locator(".node.active")).to_have_count(0)
    expect(page.locator("#threads [aria-current]")).to_have_text("Tesla's price?")

    site.model.script = ["You are welcome."]
    ask(page, "Thanks")
    expect(page.locator(".usage")).to_have_count(2)
    expect(page.locator(".warning")).to_contain_text("99.5")


def test_a_reload_rejoins_the_running_answer(page, site):
    answer = Halves("One, ", "two.")
    site.model.script = [call("calculate", expression="1+1"), answer]
    asked_before = len(site.model.bodies)
    ask(page, "Count")
    expect(page.locator(".prose")).to_have_text("One,")
    page.reload()
    expect(page.locator(".prose")).to_have_text("One,")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    answer.finish()
    expect(page.locator(".usage")).to_contain_text("Answered")
    expect(page.locator(".prose")).to_have_text("One, two.")
    expect(page.locator(".question")).to_have_text("Count")
    assert len(site.model.bodies) == asked_before + 2


def test_a_turn_that_stopped_short_says_why(page, site):
    site.model.script = [call("calculate", expression="2*3") for _ in range(8)]
    ask(page, "Multiply for ever")
    expect(page.locator(".outcome .warning")).to_contain_text("kept repeating its calls")


def test_hostile_text_stays_text(page, site):
    result = {"title": HOSTILE, "link": "https://a.example/", "snippet": HOSTILE}
    site.services.searches["trap"] = {"organic_results": [result]}
    answer = f"{HOSTILE} [click](javascript:alert(1)) ![pixel]({site.services.url}/pixel.png)"
    site.model.script = [call("web_search", query=f"trap {HOSTILE}"), answer]
    ask(page, HOSTILE)
    expect(page.locator(".usage")).to_contain_text("Answered")
    for place in (".question", ".prose", ".call dl", ".sources", "#title", "#threads"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    expect(page.locator(".result")).to_contain_text("<script>document.title=1</script>")
    expect(page.locator("body script, main img, #threads img")).to_have_count(0)
    expect(page.locator(".prose a")).to_have_text("pixel")
    assert "/pixel.png" not in [request.path for request in site.services.requests]
    refusal = "() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } }"
    assert page.evaluate(refusal) == "TypeError"


WORDS = "".join(f"word{number} " for number in range(4000))


def at_fifty_a_second(text=WORDS):
    return Reply(text, piece_chars=8, pause_seconds=0.02)


def test_an_answer_is_copied_as_it_was_written(page, site):
    site.model.script = ["It is **bold**."]
    ask(page, "Say it")
    press(page, "Copy the answer")
    expect(page.get_by_title("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "It is **bold**."


def test_a_run_names_its_user_and_time_zone(page, site):
    chat(page, site, "Hello", "Hi.")
    [run] = site.api.get(f"threads/{thread_of(page)}/runs").json()
    assert run["kwargs"]["context"] == {"user": "local", "timezone": "Asia/Shanghai"}


def test_a_selection_and_a_new_thread_hold_while_chunks_pour_in(page, site):
    site.model.script = [at_fifty_a_second()]
    ask(page, "Go on and on")
    expect(page.locator(".prose")).to_contain_text("word5 ")
    page.locator(".prose").dblclick(position={"x": 10, "y": 10})
    selected = page.evaluate("getSelection().toString()")
    count = len(page.locator(".prose").inner_text().split())
    expect(page.locator(".prose")).to_contain_text(f"word{count + 15} ")
    assert page.evaluate("getSelection().toString()") == selected == "word0"
    streaming = thread_of(page)
    new_thread(page)
    page.locator("#question").fill("Mine")
    site.api.post("runs/cancel", json={"thread_id": streaming, "status": "all"})
    expect(page.locator(f"#threads a[href='#{streaming}'] .busy")).to_have_count(0)
    assert (page.locator(".prose").count(), page.url) == (0, f"{site.url}#")
    page.locator("#question").clear()


def test_a_silent_model_gets_a_clock_and_then_a_hint(visit, site):
    page, silent = visit(), Halves("", "At last.")
    site.model.script = [silent]
    ask(page, "Anybody there?")
    expect(page.locator(".working")).to_contain_text("extract_intent · 0:")
    expect(page.locator(".hint")).to_be_hidden()
    page.clock.set_fixed_time(time.time() + 125)
    expect(page.locator(".working")).to_contain_text("· 2:")
    expect(page.locator(".hint")).to_contain_text("Nothing has arrived for a while")
    silent.finish()
    finished(page, "At last.")


def test_a_long_thread_opens_whole_and_streaming_touches_only_its_last_turn(page, site):
    pairs = [
        (("user", f"Question {n}"), ("ai", f"Answer **{n}**. {WORDS[:400]}")) for n in range(200)
    ]
    update = {"values": {"messages": [*sum(pairs, ())]}, "as_node": "summarise"}
    body = {"metadata": {"graph_id": "agent"}, "supersteps": [{"updates": [update]}]}
    open_thread(page, site.api.post("threads", json=body).json()["thread_id"])
    expect(page.locator(".prose strong")).to_have_count(200)
    expect(page.locator(".prose").last).to_be_in_viewport()
    page.evaluate("""() => {
      window.touched = 0;
      const watcher = new MutationObserver((changes) => (window.touched += changes.length));
      for (const turn of [...document.querySelectorAll(".turn")].slice(0, -1)) {
        watcher.observe(turn, { childList: true, characterData: true, subtree: true });
      }
    }""")
    site.model.script = [at_fifty_a_second(f"{WORDS[:250]}end")]
    ask(page, "And now?")
    finished(page, f"{WORDS[:250]}end")
    expect(page.locator(".usage")).to_be_in_viewport()
    assert page.evaluate("window.touched") == 0
