"""The page in Chinese."""

import re

from stepwell.api.app import create_app
from stepwell.model.faults import _SENTENCES as SENTENCES
from stepwell.settings import Settings
from tests.console.driving import (
    expect,
    press,
)
from tests.support.docs import ROOT
from tests.support.server import serving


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


def test_each_sentence_that_the_server_codes_has_its_chinese():
    folders = ("api", "core", "nodes", "runs", "tools")
    source = "".join(p.read_text("utf-8") for f in folders for p in (ROOT / f).rglob("*.py"))
    codes = {*re.findall(r'\bphrase\(\s*"(\w+)"', source), *SENTENCES}
    chinese = (ROOT / "api/console/static/wordings.js").read_text("utf-8")
    assert codes == set(re.findall(r"^  (\w+):", chinese, re.M))
