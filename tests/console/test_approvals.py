"""The cards on which calls are approved."""

import re

import pytest

from tests.console.driving import (
    KEY,
    PHONE,
    ask,
    chat,
    expect,
    finished,
    press,
)
from tests.support.model import Reply, call, error

CLICK_AT_ONCE = """() => {
  const card = document.querySelector(".approval");
  if (!card?.textContent.includes("second")) return false;
  card.querySelector("button").dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
  return true;
}"""
CLICK_THE_LAST_AT_ONCE = """() => {
  const frame = () => new Promise(requestAnimationFrame);
  const left = () => [...document.querySelectorAll(".approval button")]
    .filter((button) => button.textContent === "Approve");
  window.clicked = (async () => {
    while (left().length > 1) await frame();
    left()[0].dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
    await frame().then(frame);
  })();
}"""


def overwrite(site, *names):
    """Has the model overwrite each file in a round of its own."""
    for name in names:
        (site.files / name).write_text("old")
    site.model.script = [*(call("write_file", path=n, content="new") for n in names), "Done."]


def ready_to_approve(page):
    approve = page.get_by_role("button", name="Approve").first
    expect(approve).to_be_enabled()
    return approve


def resumes_of(page):
    sent = []
    page.on("request", lambda r: '"resume"' in (r.post_data or "") and sent.append(r))
    return sent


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
    expect(page.locator(".call.declined")).to_contain_text("keep it")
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
    approve = ready_to_approve(page)
    page.evaluate(CLICK_THE_LAST_AT_ONCE)
    approve.click()
    page.evaluate("clicked")
    assert page.get_by_role("button", name="Approve").count() == 1


def test_a_tap_beside_a_drawer_only_closes_it(visit, site):
    page = visit(**PHONE)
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


def test_a_message_in_place_of_an_answer_leaves_the_call_not_run(page, site):
    overwrite(site, "kept")
    ask(page, "Replace it")
    expect(page.locator(".approval")).to_be_visible()
    chat(page, site, "yes", "Done.")
    expect(page.locator(".call .time")).to_have_text("not run")
    assert (site.files / "kept").read_text() == "old"


def test_an_edit_outlasts_a_failed_send_and_a_reload(page, site):
    overwrite(site, "edited")
    ask(page, "Replace it")
    card = page.locator(".approval")
    press(card, "Edit")
    card.get_by_label("content").fill("mine")
    page.route("**/runs", lambda route: route.abort(), times=1)
    press(card, "Run as edited")
    expect(page.get_by_role("alert")).to_contain_text("did not get through")
    expect(card.get_by_label("content")).to_have_value("mine")
    page.reload()
    press(card, "Run as edited")
    finished(page, "Done.")
    assert (site.files / "edited").read_text() == "mine"


def test_a_long_overwrite_fits_a_chinese_phone_and_a_failure_is_chinese(visit, site):
    page = visit(locale="zh-CN", **PHONE)
    lines = [f"line {number}" for number in range(200)]
    (site.files / "long.txt").write_text("\n".join(lines))
    content = "\n".join(line.upper() if number % 3 else line for number, line in enumerate(lines))
    site.model.script = [call("write_file", path="long.txt", content=content), error(402, "Empty")]
    ask(page, "换掉它")
    expect(page.locator(".approval .warning")).to_have_text("这将覆盖 long.txt。")
    expect(page.locator(".diff .gone").first).to_have_text("-line 1")
    expect(page.locator(".diff .added").first).to_have_text("+LINE 1")
    for part in (".approval h3", ".approval .warning", ".approval .actions"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    press(page, "批准")
    expect(page.get_by_role("alert")).to_contain_text("模型账户余额不足（HTTP 402: Empty）")
