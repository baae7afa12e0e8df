"""An image that `read_file` reads, on its way to the model."""

import base64
import io
import json
import random

import pytest
from PIL import Image

from stepwell.errors import ToolError
from tests.support.model import Reply, call, error
from tests.tools.conftest import parsed, use


def opened(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


async def test_an_image_follows_the_results_as_a_users_message(play, model, workspace):
    Image.new("RGBA", (40, 20)).save(workspace / "a.webp", lossless=True)
    calls = [("read_file", {"path": "a.webp"}), ("calculate", {"expression": "1+1"})]
    result, _ = await play("What is it?", Reply(calls=calls))
    assert parsed(result) == {"path": "a.webp", "width": 40, "height": 20}
    *_, first, second, last = model.bodies[-1]["messages"]
    assert [m["role"] for m in (first, second, last)] == ["tool", "tool", "user"]
    assert opened(last["content"][1]["image_url"]["url"]).getpixel((0, 0)) == (255, 255, 255)


async def test_a_model_that_cannot_see_is_told_so_and_so_is_the_user(play, model, workspace):
    Image.new("RGB", (4, 4)).save(workspace / "a.png")
    refusal = error(400, "This model does not support image input")
    await play("What is it?", call("read_file", path="a.png"), refusal)
    sent = model.bodies[-1]["messages"]
    assert "base64" not in json.dumps(sent) and "left out" in sent[-1]["content"]
    assert "cannot read an attached image" in play.state["messages"][-1].content


async def test_a_photograph_is_turned_upright_and_made_small(workspace):
    photo = Image.frombytes("L", (2000, 1600), random.Random(0).randbytes(2000 * 1600))
    (exif := Image.Exif())[274] = 6
    photo.save(workspace / "a.JPG", exif=exif)
    url = (await use("read_file", path="a.JPG"))["image"]
    assert opened(url).size == (1254, 1568) and len(url) < 2**20 * 4 / 3 + 30


async def test_a_damaged_image_says_so(workspace):
    (workspace / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(20))
    with pytest.raises(ToolError, match=r"a\.png is damaged"):
        await use("read_file", path="a.png")
