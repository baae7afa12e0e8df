"""Attaching files, and opening what the agent wrote."""

import io
import re

import pytest
from PIL import Image

from stepwell.turns import mention, with_input
from tests.console.driving import (
    ask,
    chat,
    expect,
    finished,
    last_sent,
    new_thread,
    open_thread,
    press,
    run_of,
    thread_of,
)
from tests.support.model import Reply, call

UPLOADS = "**/files/*?if_exists=rename"
SCRIPT = "<script>localStorage.ran = 1</script>"
CHART = f'<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40">{SCRIPT}</svg>'
PASTE = """async ([bytes, texts]) => {
  const clipboardData = new DataTransfer();
  clipboardData.items.add(new File([new Uint8Array(bytes)], "image.png", { type: "image/png" }));
  for (const type of texts) clipboardData.setData(type, "1\\t2");
  const paste = new ClipboardEvent("paste", { clipboardData, bubbles: true });
  document.activeElement.dispatchEvent(paste);
}"""


@pytest.fixture
def page(page):
    """A draft that a test leaves would meet the next one."""
    yield page
    page.keyboard.press("Escape")
    for button in reversed(page.locator("#attachments .round").all()):
        button.click()


def given(files):
    return [{"name": n, "mimeType": "text/plain", "buffer": data} for n, data in files.items()]


def attach(page, files):
    page.locator("#chooser").set_input_files(given(files))


def uploaded(page):
    return page.locator("#attachments .chip:not(:has(progress)) .name > span")


def png():
    Image.new("RGB", (30, 20), "red").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def saved_by(page, place, name):
    with page.expect_download() as download:
        press(place, name)
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_files_reach_the_model_as_from_the_command_line_and_overwrite_nothing(page, site):
    (site.files / "报告.txt").write_text("mine")
    (site.files / "same.txt").write_text("same")
    odd = {
        '<b>"50%" #1?&.txt': b"",
        "a\\b:c\u202fe\u0301.txt": b"odd",
        "长" * 120 + ".txt": b"long",
    }
    with page.expect_file_chooser() as chooser:
        press(page, "Attach files")
    chooser.value.set_files(given({"报告.txt": b"new", "same.txt": b"same", **odd}))
    attach(page, {"报告.txt": b"new"})
    names = ["same.txt", '<b>"50%" #1?&.txt', "a_b_c é.txt", "长" * 78 + ".txt", "报告 (2).txt"]
    expect(uploaded(page)).to_have_text(names)
    site.model.script = [call("read_file", path="报告 (2).txt"), "It says new."]
    ask(page, "What does it say?")
    finished(page, "It says new.")
    assert last_sent(site)[0] == with_input("What does it say?", mention(names))
    assert [(site.files / name).read_text() for name in ("报告.txt", names[-1])] == ["mine", "new"]
    expect(page.locator(".attached .name > span")).to_have_text(names)
    expect(page.locator(".question, #title")).to_have_text(["What does it say?"] * 2)
    expect(page.locator("#attachments")).to_be_empty()
    press(page.locator(".sources"), "报告 (2).txt")
    expect(page.locator("#viewer pre")).to_have_text("new")


def test_attachments_stay_with_their_thread_through_a_reload_a_lost_send_and_an_edit(page, site):
    chat(page, site, "First", "One.")
    thread = thread_of(page)
    attach(page, {"keep.txt": b"1", "spare.txt": b"2", "wrong.txt": b"3"})
    expect(uploaded(page)).to_have_count(3)
    press(page, "Remove wrong.txt")
    new_thread(page)
    expect(page.locator("#attachments")).to_be_empty()
    open_thread(page, thread)
    page.route(UPLOADS, lambda route: None)
    attach(page, {"late.txt": b"4"})
    page.reload()
    expect(page.locator("#attachments .notice")).to_contain_text("when the page was reloaded")
    press(page, "Remove late.txt")
    page.route("**/runs", lambda route: route.abort(), times=1)
    ask(page, "Second")
    expect(page.locator("#transcript .notice")).to_contain_text("did not get through")
    expect(uploaded(page)).to_have_text(["keep.txt", "spare.txt"])
    expect(page.locator("#question")).to_have_value("Second")
    chat(page, site, "Second", "Two.")

    page.get_by_role("button", name="Edit the question").last.click()
    press(page, "Remove spare.txt")
    site.model.script = ["Three."]
    page.keyboard.type(" try\n")
    finished(page, "Three.")
    assert last_sent(site)[-1] == with_input("Second try", mention(["keep.txt"]))


def test_an_edited_question_keeps_the_input_that_was_piped_in(page, site):
    data = f"a log\n\n{mention(['log.txt'])}"
    site.model.script = ["Seen.", "Seen again."]
    run = run_of(with_input("Why?", data)) | {"if_not_exists": "create"}
    site.api.post("threads/piped/runs/wait", json=run)
    open_thread(page, "piped")
    expect(page.locator(".attached pre, .question")).to_have_text(["a log", "Why?"])
    press(page, "Edit the question")
    page.locator(".question-form textarea").fill("How?")
    press(page, "Send as edited")
    finished(page, "Seen again.")
    assert last_sent(site) == [with_input("How?", data)]


def test_a_file_is_dropped_and_a_screenshot_is_pasted(page, site, tmp_path):
    (file := tmp_path / "dropped.txt").write_text("fell")
    dragged = {"items": [], "files": [str(file), str(tmp_path)], "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        if step == "drop":
            expect(page.locator("#composer[data-drop]")).to_be_visible()
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 300, "data": dragged})
    expect(page.locator("#attachments .notice")).to_contain_text("If it is a folder")
    press(page, f"Remove {tmp_path.name}")
    page.evaluate(PASTE, [list(b"cells of a spreadsheet"), ["text/plain", "text/html"]])
    page.evaluate(PASTE, [list(png()), []])
    expect(uploaded(page)).to_have_text(["dropped.txt", re.compile(r"screenshot-[\d-]+\.png")])
    expect(page.locator("#attachments img")).to_have_js_property("naturalWidth", 30)
    assert [path.read_bytes() for path in site.files.glob("screenshot-*")] == [png()]
    chat(page, site, "", "Two files.")
    expect(page.locator("#title")).to_contain_text("dropped.txt, screenshot")


def test_send_waits_for_an_upload_that_shows_its_progress(page, site):
    network = page.context.new_cdp_session(page)
    line = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 50_000}
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", line)
    attach(page, {"slow.bin": bytes(2_000_000)})
    site.model.script = [lambda _: f"{(site.files / 'slow.bin').stat().st_size} bytes."]
    ask(page, "How large?")
    page.keyboard.press("Enter")
    expect(page.locator("#attachments")).to_contain_text(
        re.compile(r"goes once.*[1-9]\d?% · 1.9 MB")
    )
    network.send("Network.emulateNetworkConditions", line | {"uploadThroughput": -1})
    finished(page, "2000000 bytes.")
    expect(page.locator(".question")).to_have_count(1)
    network.detach()


def test_a_failed_upload_says_why_and_holds_the_message_back(page, site, tmp_path):
    with (large := tmp_path / "large.bin").open("wb") as file:
        file.truncate(2**31)
    page.locator("#chooser").set_input_files(large)
    attach(page, {".env": b"KEY=1"})
    page.route("**/files/away.txt?*", lambda route: route.abort(), times=1)
    attach(page, {"away.txt": b"here"})
    causes = ["2 GB, and this server takes files of up to 100 MB", "may hold keys", "get through"]
    expect(page.locator("#attachments .notice")).to_contain_text(causes)
    site.model.script = ["Got it."]
    ask(page, "Read them")
    expect(page.locator("#attachments")).to_contain_text("Not sent")
    for name in ("Remove large.bin", "Remove .env", "Try again"):
        press(page, name)
    expect(uploaded(page)).to_have_text(["away.txt"])
    press(page, "Send")
    finished(page, "Got it.")
    assert last_sent(site) == [with_input("Read them", mention(["away.txt"]))]


def test_what_the_agent_wrote_is_shown_and_saved_and_runs_no_script(page, site):
    files = {
        "out/图 1.svg": CHART,
        "other.svg": CHART,
        "page.html": SCRIPT,
        "out/report.md": f"# Sales\n\n{SCRIPT}\n\n![In the report](<图 1.svg>)",
    }
    calls = [("write_file", {"path": path, "content": text}) for path, text in files.items()]
    site.model.script = [Reply(calls=calls), "![Chart](out/图%201.svg) [Report](./out/report.md)"]
    ask(page, "Write them")
    expect(page.locator(".written .name > span")).to_have_count(4)
    for place, name in ((".prose", "Chart"), (".written", "other.svg")):
        expect(page.locator(f"{place} .figure img")).to_have_attribute("alt", name)
    assert saved_by(page, page, "Download 图 1.svg") == ("图 1.svg", CHART.encode())

    viewer = page.locator("#viewer")
    press(page, "Report")
    expect(viewer.locator(".prose h3, .prose p").nth(1)).to_have_text(SCRIPT)
    expect(viewer.get_by_alt_text("In the report")).to_have_js_property("naturalWidth", 90)
    press(viewer, "Close")
    page.get_by_title("page.html", exact=True).click()
    expect(viewer.locator("pre")).to_have_text(SCRIPT)
    assert saved_by(page, viewer, "Download") == ("page.html", SCRIPT.encode())
    press(viewer, "Close")
    address = page.locator("#transcript").get_by_alt_text("Chart").get_attribute("src")
    assert address.startswith("data:image/svg+xml")  # Which has no origin, even in a tab.
    assert page.evaluate("localStorage.ran") is None

    for name in ("other.svg", "page.html"):
        (site.files / name).unlink()
    site.model.script = ["Here: ![Again](other.svg)"]
    ask(page, "Show it again")
    expect(page.locator(".prose").nth(1)).to_contain_text("other.svg is no longer in the workspace")
    press(page, "Download page.html")
    expect(viewer).to_contain_text("page.html is no longer in the workspace")


def test_a_table_is_previewed_as_a_spreadsheet_saved_it(page):
    table = '城市;备注\r\n南京;"早晚温差较大;\r\n建议携带外套"\r\n上海;<b>多云</b>\r\n'
    attach(page, {"天气.csv": table.encode("gbk"), "scan.pdf": b"%PDF-1.4\n"})
    page.get_by_title("天气.csv", exact=True).click()
    cells = ["城市", "备注", "南京", "早晚温差较大;\n建议携带外套", "上海", "<b>多云</b>"]
    expect(page.locator("#viewer :is(th, td)")).to_have_text(cells)
    page.keyboard.press("Escape")
    page.get_by_title("scan.pdf", exact=True).click()
    expect(page.locator("#viewer")).to_contain_text("has no preview")
