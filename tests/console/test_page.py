"""The console in Chromium, on a real server that is mounted under a prefix."""

import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from fastapi import FastAPI

from stepwell.api.app import create_app
from stepwell.settings import Settings
from tests.cli.halves import Halves
from tests.support.model import ModelServer, Reply, call, error
from tests.support.server import serving
from tests.support.services import SERPAPI_KEY, Services

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

KEY = "key-for-the-console"
CLICK_AT_ONCE = """() => {
  const card = document.querySelector(".approval");
  if (!card?.textContent.includes("second")) return false;
  card.querySelector("button").dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
  return true;
}"""
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with ModelServer() as model, Services() as services:
        urls = ("serpapi_url", "geocoding_url", "weather_url", "wikipedia_url", "fishbase_url")
        settings = Settings(
            home=folder / "home",
            workspace=folder,
            model_url=model.url,
            api_keys={"me": KEY, "you": f"other-{KEY}"},
            serpapi_api_key=SERPAPI_KEY,
            **dict.fromkeys(urls, services.url),
        )
        app = create_app(settings)
        host = FastAPI(lifespan=app.lifespan)
        host.mount("/agent", app)
        (folder / "me").mkdir()
        with serving(host) as url:
            yield SimpleNamespace(
                url=f"{url}/agent/", model=model, services=services, files=folder / "me"
            )


@pytest.fixture(scope="module")
def tab(browser, site):
    """One tab for all tests, since a new one costs more than most of them do."""
    with browser.new_page(locale="en-GB") as page:
        page.goto(site.url)
        key = page.get_by_role("textbox", name="API key")
        for attempt in ("wrong", KEY):
            key.fill(attempt)
            key.press("Enter")
            if attempt != KEY:
                expect(page.get_by_text("does not know this key")).to_be_visible()
        expect(page.get_by_role("combobox")).to_have_value("agent")
        yield page


@pytest.fixture
def page(tab, site):
    """Fails a test in which a script fails, the policy is broken, or a request leaves the site."""
    faults = []
    listeners = {
        "pageerror": lambda fault: faults.append(fault),
        "console": lambda note: "Security Policy" in note.text and faults.append(note.text),
        "request": lambda sent: sent.url.startswith(site.url) or faults.append(sent.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.get_by_role("link", name="New thread").click()
    expect(tab.locator(".welcome")).to_be_visible()
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


def ask(page, question):
    page.get_by_role("textbox", name="Your message").fill(question)
    page.keyboard.press("Enter")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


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


def test_calls_are_approved_edited_and_rejected_after_a_reload(page, site):
    paths = [site.files / name for name in "abc"]
    for path in paths:
        path.write_text("old")
    calls = [("write_file", {"path": path.name, "content": "new\u202e"}) for path in paths]
    site.model.script = [Reply(calls=calls), "Done."]
    ask(page, "Replace them")
    cards = page.locator(".approval")
    expect(cards).to_have_count(3)
    page.reload()
    expect(cards.first).to_contain_text(r"new\u{202e}")
    press(cards.nth(0), "Approve")
    press(cards.nth(1), "Edit")
    cards.nth(1).get_by_label("content").fill("mine")
    press(cards.nth(1), "Run as edited")
    press(cards.nth(2), "Reject")
    assert [path.read_text() for path in paths] == ["old"] * 3
    page.keyboard.type("keep it\n")

    expect(page.locator(".prose")).to_have_text("Done.")
    assert [path.read_text(encoding="utf-8") for path in paths] == ["new\u202e", "mine", "old"]
    expect(page.locator(".call.failed")).to_contain_text("keep it")
    expect(cards).to_have_count(0)


def test_an_edit_that_overwrites_another_file_gets_a_new_card(page, site):
    for name in "ab":
        (site.files / name).write_text("old")
    site.model.script = [Reply(calls=[("write_file", {"path": "a", "content": "new"})]), "Done."]
    ask(page, "Replace it")
    card = page.locator(".approval")
    press(card, "Edit")
    card.get_by_label("path").fill("b")
    press(card, "Run as edited")
    expect(card).to_contain_text("This overwrites b.")
    assert (site.files / "b").read_text() == "old"
    press(card, "Approve")
    expect(page.locator(".prose")).to_have_text("Done.")
    assert [(site.files / name).read_text() for name in "ab"] == ["old", "new"]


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


def test_a_run_that_was_stopped_or_failed_can_go_on(page, site):
    site.model.script = [Halves("Once ", "upon"), error(402, "No balance"), "The end."]
    ask(page, "Tell a story")
    expect(page.locator(".prose")).to_have_text("Once")
    press(page, "Stop")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("no balance left")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("no balance left")
    press(page, "Try again")
    expect(page.locator(".prose")).to_have_text("The end.")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_turn_that_stopped_short_says_why(page, site):
    site.model.script = [call("calculate", expression="2*3") for _ in range(8)]
    ask(page, "Multiply for ever")
    expect(page.locator(".outcome .warning")).to_contain_text("kept repeating its calls")


def test_a_rerun_replaces_what_came_after_its_checkpoint(page, site):
    site.model.script = [call("calculate", expression="2*3"), "First try.", "Second try."]
    ask(page, "Multiply")
    expect(page.locator(".usage")).to_contain_text("Answered")
    page.locator("#history summary").click()
    press(page.get_by_role("listitem").filter(has_text="Before summarise"), "Re-run from here")
    expect(page.locator(".prose")).to_have_text("Second try.")
    expect(page.locator(".call.done")).to_have_count(1)
    expect(page.locator(".abandoned").first).to_contain_text("First try.")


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


def test_a_thread_is_deleted_after_a_question(page, site):
    site.model.script = ["Hello."]
    ask(page, "Forget me")
    expect(page.locator(".usage")).to_contain_text("Answered")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete Forget me")
    expect(page.locator(".welcome")).to_be_visible()
    expect(page.get_by_role("link", name="Forget me")).to_have_count(0)


def test_a_chinese_phone_with_no_model_is_told_what_to_do(browser, tmp_path):
    app = create_app(Settings(home=tmp_path, model=str(tmp_path / "missing.gguf")))
    phone = {"viewport": {"width": 360, "height": 700}, "locale": "zh-CN", "color_scheme": "dark"}
    with serving(app) as url, browser.new_page(**phone) as page:
        page.goto(url)
        expect(page.get_by_role("heading", name="还没有配置模型")).to_be_visible()
        expect(page.locator(".welcome")).to_contain_text("missing.gguf")
        expect(page.locator("body")).to_have_css("background-color", "rgb(23, 25, 27)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        for name in ("对话", "浅色", "English"):
            press(page, name)
        page.reload()
        expect(page.locator(".welcome")).to_contain_text("No model is set up")
        expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
        assert page.request.get(f"{url}/console/..%2F__init__.py").status == 404


def test_an_edge_from_a_node_to_itself_crosses_no_other(page):
    expect(page.locator("[data-node=route_tools]")).to_be_visible()
    boxes = page.locator(".edge").evaluate_all(
        "edges => edges.map(e => e.getBBox()).map(b => [b.x, b.y, b.x + b.width, b.y + b.height])"
    )
    [loop] = [box for box in boxes if 0 < box[2] - box[0] < 30 and box[3] - box[1] < 25]
    boxes.remove(loop)
    left, top, right, bottom = loop
    assert not [b for b in boxes if b[0] < right and left < b[2] and b[1] < bottom and top < b[3]]


def overwrite(site, *names):
    """Has the model overwrite each file in a round of its own."""
    for name in names:
        (site.files / name).write_text("old")
    site.model.script = [*(call("write_file", path=n, content="new") for n in names), "Done."]


def middle(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def ready_to_approve(page):
    approve = page.get_by_role("button", name="Approve").first
    expect(approve).to_be_enabled()
    return approve


def resumes_of(page):
    sent = []
    page.on("request", lambda r: '"resume"' in (r.post_data or "") and sent.append(r))
    return sent


@pytest.mark.parametrize("way", ["pointer", "held key"])
def test_a_second_press_does_not_answer_the_next_card(page, site, way):
    overwrite(site, "first", "second")
    ask(page, "Replace both")
    sent = resumes_of(page)
    if way == "pointer":
        ready_to_approve(page).click()
        # In the frame that draws it, however slow this machine is.
        page.wait_for_function(CLICK_AT_ONCE)
    else:
        ready_to_approve(page).press("Enter")
        expect(page.locator(".approval")).to_contain_text("second")
        press(page, "Edit")
        cancel = page.locator(".approval").get_by_role("button", name="Cancel")
        expect(cancel).to_be_enabled()
        cancel.focus()
        page.keyboard.down("Enter")
        expect(ready_to_approve(page)).to_be_focused()
        page.keyboard.down("Enter")
        page.keyboard.up("Enter")
    assert page.get_by_role("button", name="Approve").count() == 1
    ready_to_approve(page).click()
    expect(page.locator(".prose")).to_have_text("Done.")
    [first], [second] = (each.post_data_json["command"]["resume"] for each in sent)
    assert re.fullmatch("[0-9a-f]{32}", first)
    assert re.fullmatch("[0-9a-f]{32}", second)


def test_a_card_that_moves_under_the_pointer_takes_no_click(page, site):
    for name in "ab":
        (site.files / name).write_text("old")
    site.model.script = [Reply(calls=[("write_file", {"path": n, "content": "x"}) for n in "ab"])]
    ask(page, "Replace them")
    ready_to_approve(page).click()
    page.mouse.click(*middle(page.get_by_role("button", name="Approve")))
    assert page.get_by_role("button", name="Approve").count() == 1


def enter_key(page, key):
    page.get_by_role("textbox", name="API key").fill(key)
    page.keyboard.press("Enter")


@pytest.fixture
def visit(browser, site):
    with ExitStack() as pages:

        def visit(**options):
            page = pages.enter_context(browser.new_page(locale="en-GB", **options))
            page.goto(site.url)
            enter_key(page, KEY)
            expect(page.get_by_role("combobox")).to_have_value("agent")
            return page

        yield visit


def test_a_tap_beside_a_drawer_only_closes_it(visit, site):
    page = visit(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)
    overwrite(site, "kept")
    ask(page, "Replace it")
    box = ready_to_approve(page).bounding_box()
    for tap in (page.touchscreen.tap, page.mouse.click):
        press(page, "Steps")
        expect(page.locator("#inspector")).to_be_visible()
        expect(page.locator(".approval [aria-disabled=true]")).to_have_count(0)
        tap(box["x"] + 8, box["y"] + 10)
        expect(page.locator("#inspector")).to_be_hidden()
        assert page.get_by_role("button", name="Approve").count() == 1
    press(page, "Threads")
    page.keyboard.press("Escape")
    ready_to_approve(page).tap()
    expect(page.locator(".prose")).to_have_text("Done.")


@pytest.mark.parametrize("key", ["", "mistyped", f"other-{KEY}"])
def test_nothing_of_the_last_keys_stays(visit, site, key):
    page = visit()
    site.model.script = ["A private answer."]
    ask(page, "A private question")
    expect(page.locator(".usage")).to_contain_text("Answered")
    page.locator("#question").fill("A private draft")
    press(page, "API key")
    enter_key(page, key)
    expect(page.locator("#question")).to_have_value("", timeout=5_000)
    expect(page.locator(".welcome")).to_be_visible()
    stored = page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert "private" not in page.content() + stored
    assert (f'"{KEY}"' in stored, page.url) == (False, site.url)


def test_a_card_that_was_answered_elsewhere_gives_way_to_the_next(page, site):
    overwrite(site, "seen", "unseen")
    ask(page, "Replace both")
    stale = ready_to_approve(page)
    page.request.post(
        f"{site.url}threads/{page.url.partition('#')[2]}/runs/wait",
        headers={"x-api-key": KEY},
        data={"assistant_id": "agent", "command": {"resume": "approve"}},
    )
    stale.click()
    expect(page.locator(".approval")).to_contain_text("unseen")
    assert (site.files / "unseen").read_text() == "old"
