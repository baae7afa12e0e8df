"""Running a graph of one's own, answering it, and opening and editing its checkpoints."""

import re

import pytest

from tests.console.driving import PHONE, ask, expect, new_thread, open_thread, press, thread_of
from tests.console.own_graphs import BIG, all_graphs, go_on


@pytest.fixture(scope="module")
def graphs():
    return all_graphs()


@pytest.fixture
def page(own_tab):
    faults = []
    own_tab.on("pageerror", note := lambda fault: faults.append(fault))
    yield own_tab
    own_tab.remove_listener("pageerror", note)
    assert not faults


def choose(page, graph):
    new_thread(page)
    page.locator("#graph-choice").select_option(graph)


def field(page, place):
    return page.locator(f"[data-place='{place}']:visible")


def run(page, graph, **fields):
    choose(page, graph)
    for place, text in fields.items():
        field(page, place).fill(text)
    press(page, "Run")


def output_has(page, text):
    expect(page.locator(".card-output .tree")).to_contain_text(text)


def open_step(page, node):
    page.locator("#transcript header", has_text=node).get_by_title("Open the checkpoint").click()
    expect(page.locator("#checkpoint .cause")).to_contain_text(f"after {node}")


def test_a_graph_without_messages_shows_each_update_as_it_runs_and_then_its_output(page):
    choose(page, "joke")
    field(page, "topic").fill("waiting")
    page.get_by_role("button", name="Run", exact=True).dblclick()
    expect(page.locator(".task")).to_have_text(["refinetopicwaiting and cats", "writerunning"])
    go_on.set()
    output_has(page, "A joke about waiting and cats")
    expect(field(page, "topic")).to_be_empty()
    field(page, "joke").fill("a draft")
    thread = thread_of(page)
    choose(page, "joke")
    expect(field(page, "joke")).to_be_empty()
    open_thread(page, thread)
    page.reload()
    expect(field(page, "joke")).to_have_value("a draft")
    expect(page.locator(".card-input, .task code")).to_have_text(
        [re.compile("topicwaiting$"), "refine", "write"]
    )
    press(page, "Use again")
    expect(field(page, "topic")).to_have_value("waiting")


def test_a_form_follows_the_input_schema_and_the_context_schema(page):
    run(page, "shop", number="1,000")
    expect(
        page.get_by_role("alert").filter(has_text="number: This must be a whole")
    ).to_be_visible()
    expect(page.locator(".about")).to_have_text("As on the <i>receipt</i>")
    expect(field(page, "price")).to_have_attribute("placeholder", "9.5")
    field(page, "number").fill(str(BIG))
    field(page, "size").select_option(label="large")
    field(page, "address.city").fill("南京")
    field(page, "is_gift").select_option(label="false")
    press(page, "Add to tags")
    page.keyboard.type("red")
    page.get_by_role("radio", name="JSON").first.check()
    whole = page.get_by_role("textbox", name="Input")
    whole.fill(whole.input_value().replace("{", '{"extras": {"bows": 2},', 1))
    page.get_by_role("radio", name="Form").first.check()
    expect(field(page, "tags[0]")).to_have_value("red")
    page.locator(".extra > summary").click()
    field(page, "clerk").fill("Till 3")
    page.keyboard.press("Control+Enter")
    receipt = f"receipt{BIG} large 南京 1 9.5 False None ['red'] {{'bows': 2}} Till 3"
    expect(page.locator(".card-output .tree")).to_have_text(receipt)


def test_what_no_schema_describes_is_given_as_json(page):
    run(page, "drawing", name="dot")
    expect(page.locator(".notice.error")).to_contain_text("KeyError: 'point'")
    page.get_by_role("radio", name="JSON").check()
    page.get_by_role("textbox", name="Input").fill('{"point": {"x": 1}, "unknown": null}')
    page.get_by_role("radio", name="Form").click()
    expect(page.locator(".complaint").first).to_contain_text("it stays JSON")
    press(page, "Run")
    output_has(page, "x2")
    choose(page, "double")
    page.get_by_role("textbox", name="Input").fill("21")
    press(page, "Run")
    output_has(page, "42")


def test_plain_dicts_make_a_chat_and_other_input_goes_with_a_question(page):
    choose(page, "plain")
    field(page, "tone").fill("warmly")
    ask(page, "hi")
    expect(page.locator(".question, .prose")).to_have_text(["hi", "user said hi, warmly"])
    press(page, "Ask again")
    expect(page.locator(".versions")).to_have_text("2 / 2")
    expect(page.locator(".question, .prose")).to_have_text(["hi", "user said hi, warmly"])
    page.locator("#view").click()
    field(page, "messages").fill("bye")
    press(page, "Run")
    output_has(page, "user said bye, warmly")


def test_the_page_promises_nothing_of_another_graph_even_if_it_is_named_agent(page):
    choose(page, "agent")
    expect(page.locator(".welcome > :not(h3)")).to_have_text(
        ["Your messages go to the graph “agent”."]
    )


def test_stopped_words_that_a_graph_did_not_store_outlast_a_reload_and_reach_it(page):
    choose(page, "teller")
    ask(page, "A story")
    expect(page.locator(".prose")).to_have_text("Once upon")
    press(page, "Stop")
    expect(page.locator(".stopped-mark")).to_be_visible()
    page.reload()
    expect(page.locator(".stopped-mark")).to_be_visible()
    ask(page, "Shorter")
    answers = ["Once upon", "human A story, ai Once upon, human Shorter"]
    expect(page.locator(".prose")).to_have_text(answers)
    press(page.locator(".turn").nth(1), "Ask again")
    expect(page.locator(".versions")).to_have_text("2 / 2")
    expect(page.locator(".prose")).to_have_text(answers)
    expect(page.locator(".stopped-mark")).to_have_count(1)


def test_several_interrupts_take_text_or_json(page):
    replies = ["false", "0", "null", '"false"', f'{{"n": {BIG}}}', "not now", "12"]
    choose(page, "questions")
    page.get_by_role("radio", name="JSON").check()
    page.get_by_role("textbox", name="Input").fill('{"questions": ["a","b","c","d","e","f","g"]}')
    press(page, "Run")
    cards = page.locator(".interrupt")
    cards.first.get_by_role("textbox").fill("{'n': 1}")
    cards.first.get_by_role("button", name="Send").click()
    expect(cards.first.get_by_role("alert")).to_contain_text("line 1, column 2")
    cards.last.get_by_role("radio", name="Text").click()
    for number, reply in enumerate(replies):
        cards.nth(number).get_by_role("textbox").fill(reply)
        page.keyboard.press("Enter")
    output_has(page, "answers")
    got = ["False", "0", "None", "'false'", f"{{'n': {BIG}}}", "'not now'", "'12'"]
    expect(page.locator(".card-output details").last.locator(".value")).to_have_text(got)


def test_an_interrupt_with_a_schema_has_a_form_and_a_breakpoint_just_continues(page):
    run(page, "judge", topic="owls")
    field(page, "approved").select_option(label="false")
    press(page.locator(".interrupt"), "Send")
    output_has(page, "approved=False")
    run(page, "breakpoint", topic="owls")
    expect(page.locator(".notice")).to_contain_text("Paused at a breakpoint, before write.")
    press(page, "Continue")
    output_has(page, "A joke about owls and cats")


def test_a_subgraph_shows_its_draft_at_its_interrupt_and_its_checkpoints_afterwards(page):
    choose(page, "letters")
    ask(page, "Complain")
    expect(page.locator(".interrupt h3").first).to_have_text("writer › review asks")
    expect(page.locator(".prose")).to_have_text("Dear Sir, it is late.")
    expect(page.locator(".inner .tree")).to_have_text("subjectYour order")
    page.get_by_role("textbox", name="Your reply").fill("false")
    page.keyboard.press("Enter")
    expect(page.locator(".prose")).to_have_text(["Dear Sir, it is late.", "Not sent."])
    page.locator("#view").click()
    press(page, "Open the subgraph's checkpoints")
    expect(page.locator("#checkpoint h3")).to_have_text("writer › Finished")
    press(page, "Earlier checkpoint")
    expect(page.locator(".part-changes")).to_contain_text("subjectYour order")
    expect(page.locator(".part-nextTasks .asked")).to_contain_text("Send it?")
    press(page, "← Leave the subgraph")
    expect(page.locator("#checkpoint .cause")).to_contain_text("after writer")


def test_an_edit_replaces_only_what_was_changed_and_the_old_branch_stays(page):
    run(page, "ledger")
    first = f"book 01 May {BIG} 02 May 7"
    output_has(page, first)
    open_step(page, "book")
    press(page, "Edit the state")
    expect(page.locator(".editor")).to_contain_text("on a new branch")
    entries = field(page.locator(".editor"), "entries")
    good = entries.input_value().replace("05-02", "06-03")
    for text, complaint in [
        (good[:-1], "entries: This is not JSON"),
        (good.replace("06-", "16-"), "month"),
    ]:
        entries.fill(text)
        press(page, "Fork and run")
        expect(page.locator(".editor .complaint")).to_contain_text(complaint)
    entries.fill(good)
    page.reload()
    page.get_by_role("button", name="Fork and run").dblclick()
    output_has(page, f"reportbook 01 May {BIG} 03 Jun 7")
    expect(page.locator(".versions")).to_have_text("2 / 2")
    press(page, "Previous version")
    output_has(page, first)


def test_a_failed_step_is_passed_by_writing_as_its_node(page):
    run(page, "joke", topic="nothing")
    expect(page.locator(".notice.error")).to_be_visible()
    open_step(page, "refine")
    expect(page.locator(".change")).to_have_text("topicnothingnothing and cats")
    expect(page.locator("#checkpoint .failed pre")).to_have_text("ValueError('<b>No joke</b>')")
    press(page, "Edit the state")
    page.locator(".editor summary", has_text="joke").click()
    field(page.locator(".editor"), "joke").fill('"By hand"')
    page.get_by_label("As which node").select_option("write")
    expect(page.locator(".editor")).to_contain_text("on this branch")
    press(page, "Save only")
    output_has(page, "By hand")
    expect(page.locator("#checkpoint .cause")).to_contain_text("State edited")
    expect(page.locator(".notice, .versions")).to_have_count(0)


def test_a_large_state_is_built_only_as_it_is_unfolded_and_the_oldest_step_is_in_reach(page):
    run(page, "counter")
    output_has(page, "rows[5000]")
    page.locator("#history summary").click()
    press(page.locator("#history"), "Finished")
    expect(page.locator("#checkpoint .cause")).to_have_text(
        re.compile(r"after fill · (\d{3} ms|\S+ s)")
    )
    page.locator(".part-state .tree summary").click()
    expect(page.locator(".part-state")).to_contain_text("4,900 left")
    assert page.locator("#checkpoint *").count() < 3000
    press(page, "← Back")
    press(page, "Oldest")
    expect(page.locator("#history")).to_contain_text("after the input")
    page.locator(".checkpoint", has=page.get_by_text("count: 2", exact=True)).click()
    expect(page.locator(".change")).to_have_text("count12")


def test_a_chinese_phone_runs_a_graph_and_opens_a_checkpoint(browser, own_tab):
    with browser.new_page(locale="zh-CN", **PHONE) as page:
        page.goto(own_tab.url.partition("#")[0])
        page.locator("#graph-choice").select_option("joke")
        field(page, "topic").fill("长" * 200)
        press(page, "运行")
        press(page.locator(".card-output"), "打开检查点")
        expect(page.locator("#checkpoint .cause")).to_contain_text("write 之后")
        wider = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).length"
        assert page.locator("html, #scroller, #inspector").evaluate_all(wider) == 0
