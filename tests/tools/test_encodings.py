import os
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.tools import tool

from stepwell.errors import ToolError
from tests.support.model import call
from tests.tools.conftest import find, use

CHINESE = "南京旅游攻略\n中山陵、夫子庙\n"
POLISH = "Wczoraj pojechaliśmy pociągiem do Łodzi, żeby odwiedzić babcię. Było już późno.\n"
TURKISH = "Dün akşam İstanbul'da yağmur yağdı, çocuklar dışarı çıkamadığı için üzüldü.\n"
KOREAN = "어제 저녁에 친구와 함께 서울역 근처에서 밥을 먹었습니다.\n"
JAPANESE = "昨日の夜、友達と東京駅の近くでご飯を食べました。\n"


def rows(word):
    return "id,city\n" + "".join(f"{number},{word}\n" for number in range(300))


async def read(**args):
    return await use("read_file", path="a.txt", **args)


async def overwrite(content):
    return await use("write_file", path="a.txt", content=content, approved=True)


@pytest.fixture
def file(workspace):
    return workspace / "a.txt"


@pytest.mark.parametrize("locale", ["C", "zh_CN.UTF-8"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CHINESE, name) for name in ("utf-8", "utf-8-sig", "gbk", "utf-16", "utf-32")),
        (CHINESE + "𠮷😀", "gb18030"),
        ("臺灣是一個美麗的島嶼。", "big5"),
        *((JAPANESE, name) for name in ("cp932", "euc_jp")),
        (KOREAN, "euc_kr"),
        (POLISH, "cp1250"),
        (TURKISH, "cp1254"),
        ("Привет, мир! Как дела сегодня?", "cp1251"),
        ("Größe: 5 €, naïve Café\n", "cp1252"),
        ("°C", "utf-8"),
        ("", "utf-8"),
    ],
)
async def test_a_file_is_read_and_written_back_as_it_was_saved(
    file, monkeypatch, locale, text, encoding
):
    monkeypatch.setenv("LC_ALL", locale)
    file.write_text(text, encoding, newline="\r\n")
    saved, result = file.read_bytes(), await read()
    assert result["content"] == text
    assert ("guess" in result.get("note", "")) == (not encoding.startswith("utf"))
    await overwrite(text + "end")
    assert file.read_bytes().startswith(saved)
    assert file.read_text(encoding) == text + "end"


@pytest.mark.parametrize(
    ("word", "encoding", "locale", "question"),
    [
        ("informação", "cp1252", "C", ""),
        ("长沙", "gbk", "zh_CN.UTF-8", ""),
        ("苹果", "gbk", "C", "读一下这个文件"),
        ("香港", "big5", "zh_TW.UTF-8", ""),
        ("香港", "big5", "en_US.UTF-8", "請讀這個檔案"),
        ("서울", "euc_kr", "ko_KR.UTF-8", "读一下这个文件"),
        ("서울", "euc_kr", "C", "이 파일을 읽어 줘"),
    ],
)
async def test_the_locale_or_else_the_question_decides_a_single_word(
    file, monkeypatch, word, encoding, locale, question
):
    monkeypatch.setenv("LC_ALL", locale)
    file.write_bytes(rows(word).encode(encoding))
    result = await read(question=question)
    assert result["content"] == rows(word) == file.read_text(result["encoding"])


async def test_a_name_overrules_bytes_that_are_utf8_by_chance(file):
    file.write_bytes(rows("太原").encode("gbk"))
    assert (await read(encoding="GB2312"))["content"] == rows("太原")
    await overwrite("北京")
    assert file.read_bytes() == "北京".encode("gbk")


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("Windows-1250", "cp1250"),
        ("latin2", "iso8859-2"),
        ("cp852", "cp852"),
        ("UTF-16", "utf-16-be"),
        ("UTF-16LE", "utf-16-le"),
        ("utf-16", "utf-16"),
        ("utf-8-sig", "utf-8-sig"),
        ("gbk", "utf-8-sig"),
    ],
)
async def test_a_named_encoding_holds_for_later_pages_and_for_a_write(file, name, codec):
    file.write_bytes(POLISH.encode(codec))
    assert (await read(encoding=name))["content"] == POLISH
    assert (await read(offset=20))["content"] == POLISH[20:]
    await overwrite("Łódź")
    assert file.read_bytes() == "Łódź".encode(codec)


@pytest.mark.parametrize(
    ("data", "name", "words"),
    [
        (CHINESE.encode("gbk"), "utf-8", "not valid utf-8, first in line 1"),
        (CHINESE.encode() + b"\xe9 x", "utf-8", "first in line 3"),
        *((b"a", name, "use a name such as") for name in ("klingon", "base64", "idna", "a\0")),
        (CHINESE.encode("utf-16-le"), None, "utf-16-le with no byte-order mark"),
        ("hi".encode("utf-16-be"), None, "utf-16-be with no byte-order mark"),
        (random.Random(1).randbytes(3000), None, "not a text file"),
        (b"a title\n" * 900 + random.Random(1).randbytes(3000), None, "not a text file"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
async def test_what_would_be_garbled_is_refused(file, data, name, words):
    file.write_bytes(data)
    with pytest.raises(ToolError, match=words):
        await read(encoding=name)


@pytest.mark.parametrize("text", [CHINESE, "Größe "])
async def test_a_stray_byte_in_utf8_is_never_passed_over_in_silence(file, text):
    file.write_bytes(text.encode() + b"\xe9 x")
    assert "is a guess" in (await read())["note"]
    file.write_bytes(text.encode("utf-8-sig") + b"\xe9 x")
    result = await read()
    assert result["content"] == f"{text}\ufffd x" and "not valid utf-8" in result["note"]


@pytest.mark.parametrize(
    ("old", "content", "new"),
    [
        (b"a\r\nb\r\n", "a\n北\n", "a\r\n北\r\n".encode()),
        (b"a\r\n", "a\r\nb\n", b"a\r\nb\r\n"),
        (b"a\rb\r", "a\nc\n", b"a\rc\r"),
        (b'h\r\n"x\ny"\r\n', 'h\nnew\n"x\ny"\n', b'h\r\nnew\r\n"x\ny"\r\n'),
        (b"\xef\xbb\xbfa", "\ufeffb", b"\xef\xbb\xbfb"),
        (b"\x89ELF\r\n\0\0", "é\n", "é\n".encode()),
        (CHINESE.encode("gbk") + b"\r\n" * 3, "长沙\n", "长沙\r\n".encode("gbk")),
    ],
)
async def test_an_overwrite_keeps_the_form_and_is_recognised_after_a_crash(file, old, content, new):
    file.write_bytes(old)
    find_outcome = (await find("write_file")).conduct.find_outcome
    assert find_outcome({"path": "a.txt", "content": content}) is None
    result = await overwrite(content)
    assert file.read_bytes() == new
    assert find_outcome({"path": "a.txt", "content": content}) == result


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.text("ab北\r\n"))
async def test_writing_back_what_was_read_changes_no_byte(file, text):
    file.write_bytes(text.encode())
    await overwrite((await read())["content"])
    assert file.read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("text", "encoding", "foreign"), [(CHINESE, "gbk", "😀"), (JAPANESE, "euc_jp", "¥")]
)
async def test_text_that_the_encoding_cannot_hold_leaves_the_file(file, text, encoding, foreign):
    file.write_bytes(text.encode(encoding))
    with pytest.raises(ToolError, match=f"{encoding}, which cannot hold {foreign}.*new file"):
        await overwrite(text + foreign)
    assert file.read_bytes() == text.encode(encoding)


@pytest.mark.skipif(os.name != "posix", reason="needs cat")
@pytest.mark.parametrize("lines_before", [0, 20_000])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
async def test_a_commands_output_is_read_like_a_file(file, encoding, lines_before):
    file.write_bytes(("plain\n" * lines_before + CHINESE).encode(encoding))
    result = await use("run_shell", command="cat a.txt")
    assert result["output"].endswith(CHINESE) and "\ufeff" not in result["output"]
    assert result.get("guessed_encoding") == ("gbk" if encoding == "gbk" else None)


@pytest.mark.skipif(os.name != "posix", reason="needs cat")
@pytest.mark.parametrize("start", ["", "a", "ab"])
async def test_output_that_is_cut_inside_a_character_stays_utf8(file, start):
    file.write_bytes((start + "南京" * 50_000).encode())
    result = await use("run_shell", command="cat a.txt")
    assert result["output"].startswith(f"{start}南京") and "guessed_encoding" not in result


async def test_a_tools_bytes_are_read_like_a_file(play):
    @tool
    def export() -> bytes:
        """Export the notes."""
        return KOREAN.encode("euc_kr")

    [result] = await play("Export them.", call("export"), tools=[export])
    assert result.content == f"{KOREAN}\n[the encoding cp949 is a guess]"
