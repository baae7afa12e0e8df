"""The list of threads."""

import json
import time

import httpx

from tests.console.driving import (
    KEY,
    chat,
    expect,
    press,
    run_of,
    thread_of,
)


def choose(page, title, choice):
    press(page, f"Actions for {title}")
    press(page.locator("#menu"), choice)


def test_a_thread_is_renamed_exported_and_deleted(page, site):
    chat(page, site, "Forget me", "Never.")
    thread = thread_of(page)
    choose(page, "Forget me", "Rename")
    page.keyboard.type("Plans: a/b\n")
    expect(page.locator("#title")).to_have_text("Plans: a/b")
    saved = {}
    for form in ("Markdown", "JSON"):
        with page.expect_download() as download:
            choose(page, "Plans: a/b", f"Export as {form}")
        saved[download.value.suggested_filename] = download.value.path().read_text("utf-8")
    assert (
        saved["Plans a b.md"] == "# Plans: a/b\n\n## You\n\nForget me\n\n## Assistant\n\nNever.\n"
    )
    record = json.loads(saved["Plans a b.json"])
    assert (record["metadata"]["title"], record["values"]["answer"]) == ("Plans: a/b", "Never.")
    choose(page, "Plans: a/b", "Delete")
    press(page.locator("#prompt"), "Delete")
    expect(page.locator(".welcome")).to_be_visible()
    expect(page.get_by_role("link", name="Plans: a/b")).to_have_count(0)
    assert site.api.get(f"threads/{thread}").status_code == 404


def test_a_search_finds_titles_and_words(page, site, no_clock_strikes):
    site.api.post("threads", json={"metadata": {"title": "On lampreys"}})
    chat(page, site, "Name an odd fish", "Lampreys have no jaws.")
    page.get_by_role("searchbox").fill("lampreys")
    expect(page.locator("#threads a")).to_contain_text(["On lampreys", "Name an odd fish"])
    expect(page.locator("#threads small")).to_have_text("Lampreys have no jaws.")
    page.get_by_role("searchbox").fill("hagfish")
    expect(page.locator("#threads")).to_have_text("No thread has those words.")
    page.get_by_role("searchbox").clear()
    expect(page.locator(".period").first).to_have_text("Today")


def test_the_last_of_many_threads_is_reached_and_has_a_title_and_a_date(visit, site):
    key, site.model.script = f"many-{KEY}", ["Hello."]
    with httpx.Client(base_url=site.url, headers={"x-api-key": key}, timeout=30) as api:
        first = run_of("The very first question") | {"if_not_exists": "create"}
        api.post("threads/first/runs/wait", json=first)
        for _ in range(1036):
            api.post("threads", json={})
    page = visit(key=key)
    page.wait_for_function("""() => {
      const list = document.getElementById("threads");
      list.scrollTop = list.scrollHeight;
      return list.querySelectorAll("a").length === 1037;
    }""")
    expect(page.locator("#threads a").last).to_have_text("The very first question")
    expect(page.locator("#threads .more")).to_have_count(0)
    page.clock.set_fixed_time(time.time() + 3 * 24 * 3600)
    page.reload()
    expect(page.locator(".period")).to_have_text("Previous 7 days")
