"""The page comes back to the server's truth, and loses nothing that was typed."""

from tests.cli.halves import Halves
from tests.console.driving import (
    ask,
    chat,
    expect,
    finished,
    new_thread,
    open_thread,
    run_of,
    thread_of,
)
from tests.support.model import ModelServer
from tests.support.server import ServerProcess


def test_each_thread_keeps_its_own_draft_until_it_is_sent(page, site):
    box = page.locator("#question")
    chat(page, site, "First", "One.")
    first = thread_of(page)
    box.fill("For the first")
    new_thread(page)
    expect(box).to_have_value("")
    box.fill("For a new one")
    page.reload()
    expect(box).to_have_value("For a new one")
    box.clear()
    open_thread(page, first)
    expect(box).to_have_value("For the first")

    held = []
    page.route("**/runs", lambda route: held.append(route), times=1)
    with page.expect_request("**/runs"):
        box.press("Enter")
    new_thread(page)
    held[0].abort()
    expect(box).to_have_value("")
    open_thread(page, first)
    expect(box).to_have_value("For the first")
    expect(page.locator(".question")).to_have_text(["First"])


def test_a_message_whose_receipt_was_lost_is_not_offered_again(page, site):
    page.route("**/runs", lambda route: (route.fetch(), route.abort()), times=1)
    chat(page, site, "Did you get this?", "I did.")
    expect(page.locator("#question")).to_have_value("")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_thread_that_was_opened_offline_stays_on_its_own_graph(page, site):
    site.model.script = ["I do not know."]
    thread = site.api.post("threads", json={}).json()["thread_id"]
    site.api.post(f"threads/{thread}/runs/wait", json=run_of("A cod?", "fishbase"))
    page.context.set_offline(True)
    open_thread(page, thread)
    expect(page.locator("#connection")).to_contain_text("cannot be reached")
    ask(page, "A haddock?")
    expect(page.get_by_role("alert")).to_contain_text("did not get through")
    page.context.set_offline(False)
    expect(page.locator(".question")).to_have_text(["A cod?"])
    expect(page.locator("#connection")).to_be_empty()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.locator("#question").press("Enter")
    expect(page.locator(".usage")).to_have_count(2)
    assert site.api.get(f"threads/{thread}").json()["metadata"]["graph_id"] == "fishbase"


def test_a_thread_that_was_left_stops_running_in_the_list(page, site):
    site.model.script = [answer := Halves("One, ", "two.")]
    ask(page, "Count slowly")
    running = page.locator(f"#threads a[href='#{thread_of(page)}'] .busy")
    new_thread(page)
    expect(running).to_be_visible()
    answer.finish()
    expect(running).to_have_count(0)


def test_what_another_client_does_to_the_thread_shows(page, site):
    chat(page, site, "Mine", "Yes.")
    path = f"threads/{thread_of(page)}"
    site.api.post(f"{path}/runs/wait", json=run_of("Theirs"))
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator(".question")).to_have_text(["Mine", "Theirs"])
    site.api.delete(path)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_role("alert")).to_contain_text("may have been deleted")


def test_an_answer_is_finished_by_a_server_that_was_killed_and_came_back(browser, tmp_path):
    with (
        ModelServer(Halves("Before the", " crash"), "After the crash.") as model,
        ServerProcess(tmp_path, env=model.env) as server,
        browser.new_page(locale="en-GB") as page,
    ):
        page.goto(server.url)
        ask(page, "Tell me")
        expect(page.locator(".prose")).to_have_text("Before the")
        server.kill()
        expect(page.locator("#connection")).to_contain_text("cannot be reached")
        expect(page.locator(".prose")).to_have_text("Before the")
        server.start()
        finished(page, "After the crash.")
        expect(page.locator(".prose")).to_have_count(1)
        expect(page.locator("#connection")).to_be_empty()
        expect(page.locator(".busy")).to_have_count(0)
