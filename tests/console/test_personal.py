"""The user's notes and schedules."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.console.driving import ask, expect, finished, press, run_of
from tests.support.model import Reply, call

WORDS = """async (whens) => {
  const { whenWords } = await import("./console/personal/timing.js");
  return whens.map(whenWords);
}"""
# Coming back to the tab makes the page ask at once what it would ask within five seconds.
LOOK_AGAIN = """(words) => {
  document.dispatchEvent(new Event("visibilitychange"));
  return document.getElementById("transcript").textContent.includes(words);
}"""


@pytest.fixture(autouse=True)
def nothing_left(site):
    """A schedule that fired later would take another test's reply."""
    yield
    for schedule in site.api.get("schedules").json():
        site.api.delete(f"schedules/{schedule['id']}")
    for note in site.api.get("memory?user=local").json():
        site.api.delete(f"memory/{note['id']}?user=local")


def approved(site, thread, reply, **context):
    site.model.script = [reply, "Done."]
    shared = {"assistant_id": "agent", "context": {"user": "local", **context}}
    path = f"threads/{thread}/runs/wait"
    first = run_of(thread) | shared | {"if_not_exists": "create"}
    if "__interrupt__" in site.api.post(path, json=first).json():
        site.api.post(path, json=shared | {"command": {"resume": "approve"}})


def test_notes_and_schedules_are_listed_and_deleted(page, site):
    dialog, mark = page.locator("#personal"), page.get_by_role("img", name="Has a schedule")
    approved(site, "noted", call("remember", text="Likes <b>tea</b>"))
    hour = (datetime.now(UTC) + timedelta(hours=3)).hour
    daily = call("schedule", task="Feed the fish", when=f"30 {hour} * * *")
    approved(site, "daily", daily, timezone="UTC")
    press(page, "Notes and schedules")
    expect(dialog.locator("article p")).to_have_text(["Feed the fish", "Likes <b>tea</b>"])
    facts = [f"Daily at {hour:02}:30 (UTC)", re.compile(f"Next: .* {(hour + 8) % 24:02}:30")]
    expect(dialog.locator(".schedules :is(span, time)")).to_have_text(facts)
    dialog.get_by_role("link", name="Open its thread").click()
    expect(page.locator(".question")).to_have_text("daily")
    expect(page.locator("#threads a").filter(has=mark)).to_have_text("daily")

    press(page, "Notes and schedules")
    page.route("**/schedules/*", lambda route: route.abort(), times=1)
    for name, alerts in (("Feed the fish", 1), ("Feed the fish", 0), ("Likes <b>tea</b>", 0)):
        press(dialog, f"Delete {name}")
        press(page.locator("#prompt"), "Delete")
        expect(dialog.get_by_role("alert")).to_have_count(alerts)
    expect(dialog.locator("hgroup")).to_contain_text(["None yet", "None yet"])
    expect(mark).to_have_count(0)
    assert [site.api.get(path).json() for path in ("schedules", "memory?user=local")] == [[], []]


def test_a_scheduled_answer_appears_in_the_open_thread(page, site):
    site.model.script = [call("schedule", task="Mind the oven", when="in 1 second"), "I will."]
    site.model.script.append("The oven!")
    ask(page, "Remind me")
    press(page, "Approve")
    page.wait_for_function(LOOK_AGAIN, arg="The oven!", polling=200)
    finished(page, "The oven!")
    expect(page.locator(".question").last).to_contain_text("Mind the oven")
    expect(page.get_by_role("img", name="Has a schedule")).to_have_count(0)


def test_the_cards_for_notes_and_schedules_are_in_chinese(page, site):
    approved(site, "far", call("schedule", task="喂鱼", when="0 8 1 1 *"), timezone="UTC")
    [made] = site.api.get("schedules").json()
    calls = {
        "重复运行：每周一至周五 08:00。首次在": ("schedule", {"task": "甲", "when": "0 8 * * 1-5"}),
        "只运行一次，在 1天 20分钟之后。": ("schedule", {"task": "乙", "when": "in 1460 minutes"}),
        "这将取消定时任务（按 cron 表达式 0 8 1 1 *）：喂鱼": (
            "manage_schedules",
            {"cancel": made["id"]},
        ),
        "今后的所有对话都会用到你的笔记": ("remember", {"text": "丙"}),
        "本对话读过不是你写的内容": ("forget", {"text": "丁"}),
    }
    site.model.script = [call("calculate", expression="1+1"), Reply(calls=list(calls.values()))]
    ask(page, "安排一下")
    press(page, "中文")
    try:
        expect(page.locator(".approval .warning")).to_contain_text(list(calls))
    finally:
        press(page, "English")


def test_only_a_cron_expression_of_a_plain_shape_is_put_into_words(page):
    said = {
        "5 8,20 * * *": "Daily at 08:05, 20:05",
        "0 9 * * 1-3,7": "Mon to Wed, Sun at 09:00",
        "0 9 15 * *": "Monthly, on day 15 at 09:00",
        "*/15 * * * *": "Every 15 minutes",
        "7 * * * *": "Hourly, at minute 7",
    }
    for cron in ("*/7 * * * *", "0 9 1 * 1", "0 9 * 6 *", "0 9 * * 5L", "1,2 * * * *"):
        said[cron] = f"By the cron expression {cron}"
    assert page.evaluate(WORDS, list(said)) == list(said.values())
