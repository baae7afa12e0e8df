"""The console's own files, and `/docs`, with no other host."""

from tests.console.driving import expect


def test_the_api_reference_needs_no_key_and_no_other_host(browser, site):
    outside = []
    with browser.new_page() as page:
        page.route(
            lambda url: not url.startswith(site.url), lambda r: outside.append(r) or r.abort()
        )
        page.goto(f"{site.url}docs")
        expect(page.locator("[data-path='/runs/wait']")).to_be_visible(timeout=30_000)
        expect(page.locator(".opblock-summary").first).to_have_css("display", "flex")
    assert not outside


def test_a_file_is_sent_again_only_if_the_browser_has_another_version(site):
    paths = ["console/main.js", "console/dom.js"]
    known = {"If-None-Match": site.api.get(paths[0]).headers["ETag"]}
    assert [site.api.get(path, headers=known).status_code for path in paths] == [304, 200]
