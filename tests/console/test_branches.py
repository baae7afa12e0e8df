"""Editing a question, asking again, and moving between the versions."""

from tests.cli.halves import Halves
from tests.console.driving import ask, chat, expect, finished, last_sent, press
from tests.support.model import call


def edit(page, turn, text):
    place = page.locator(".turn").nth(turn)
    press(place, "Edit the question")
    place.get_by_role("textbox").fill(text)
    page.keyboard.press("Enter")


def shows(page, *texts, versions):
    expect(page.locator(".question, .prose")).to_have_text(texts)
    expect(page.locator("#send")).to_be_visible()
    expect(page.locator(".versions")).to_have_text(versions)


def test_a_new_message_continues_the_branch_that_was_chosen(page, site):
    chat(page, site, "Hi", "Hello.")
    chat(page, site, "A cat?", "Miaow.")
    site.model.script = ["Woof.", "Bark."]
    edit(page, 1, "A dog?")
    shows(page, "Hi", "Hello.", "A dog?", "Woof.", versions=["2 / 2"])
    page.get_by_role("button", name="Ask again").last.dblclick()
    shows(page, "Hi", "Hello.", "A dog?", "Bark.", versions=["3 / 3"])
    assert last_sent(site) == ["Hi", "Hello.", "A dog?"]
    for version in ("2 / 3", "1 / 3"):
        press(page, "Previous version")
        expect(page.locator(".versions")).to_have_text(version)
    page.reload()
    shows(page, "Hi", "Hello.", "A cat?", "Miaow.", versions=["1 / 3"])
    chat(page, site, "Louder", "MIAOW.")
    assert last_sent(site) == ["Hi", "Hello.", "A cat?", "Miaow.", "Louder"]
    press(page, "Next version")
    shows(page, "Hi", "Hello.", "A dog?", "Woof.", versions=["2 / 3"])


def test_the_first_question_is_edited_and_its_stopped_answer_is_kept(page, site):
    site.model.script = [Halves("Once", " upon"), "Roses."]
    ask(page, "A story")
    expect(page.locator(".prose")).to_have_text("Once")
    press(page, "Stop")
    edit(page, 0, "A poem")
    shows(page, "A poem", "Roses.", versions=["2 / 2"])
    press(page, "Previous version")
    shows(page, "A story", "Once", versions=["1 / 2"])
    site.model.script = ["Once upon a time."]
    press(page, "Continue")
    shows(page, "A story", "Once upon a time.", versions=["1 / 2"])


def test_later_turns_can_be_read_after_a_rerun_from_before_them(page, site):
    site.model.script = [call("calculate", expression="2*3"), "First try."]
    ask(page, "Multiply")
    finished(page, "First try.")
    chat(page, site, "Thanks", "Welcome.")
    site.model.script = ["Second try."]
    page.locator("#history summary").click()
    step = page.get_by_role("listitem").filter(
        has_text="Before summarise", has=page.get_by_text("after guard_steps")
    )
    press(step, "Re-run from here")
    shows(page, "Multiply", "Second try.", versions=["2 / 2"])
    expect(page.locator(".call.done")).to_have_count(1)
    expect(page.locator(".abandoned").first).to_contain_text("Welcome.")
    page.locator("#history summary").click()
    press(page, "Previous version")
    shows(page, "Multiply", "First try.", "Thanks", "Welcome.", versions=["1 / 2"])
