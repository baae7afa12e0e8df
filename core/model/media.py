"""Images, files, audio and video that a model refuses are left out, and the user is told."""

import hashlib
import re
from collections.abc import Collection, Iterator, Sequence

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from stepwell.model.window import WITHHELD
from stepwell.notes import details_of
from stepwell.turns import is_chinese, latest_turn, text_of

MOST_REMEMBERED = 500
MOST_TOOL_IMAGES = 8
TOOL_IMAGES = "tool-images"
"""The id of a message that holds tools' images, and that the user did not write."""

# The words by which a block's type, and a server's error, name each kind.
_KINDS = {
    "file": "file|pdf|document|text-plain",
    "audio": "audio",
    "video": "video",
    "image": "image|vision|vlm|图",
}
_LEFT_OUT = "[One {} is left out here, as you cannot read it. Say so.]"
_ANY_KIND = "multi-?modal|modality|content type|must be a string"
_NEVER = re.compile(
    r"not.{0,12}support|only supported|unknown variant|is not a |endpoints|missing data", re.I
)
_THIS_ONE = re.compile("format|size|large|pixel|download|decod", re.I)
_NOTICES = {
    "file": (
        "The model cannot read an attached file, so it was left out.",
        "模型无法读取所附的文件，已略去。",
    ),
    "audio": (
        "The model cannot read the attached audio, so it was left out.",
        "模型无法读取所附的音频，已略去。",
    ),
    "video": (
        "The model cannot read an attached video, so it was left out.",
        "模型无法读取所附的视频，已略去。",
    ),
    "image": (
        "The model cannot read an attached image, so it was left out.",
        "模型无法读取所附的图片，已略去。",
    ),
    "withheld": (
        "The model's provider refused part of this conversation, so it was left out.",
        "模型服务商拒绝了本对话的部分内容，已略去。",
    ),
}


def without_refused(message: BaseMessage, refused: Collection[str]) -> BaseMessage:
    if not refused or isinstance(message.content, str):
        return message
    content = [
        {"type": "text", "text": _LEFT_OUT.format(kind)}
        if (kind := _refused_kind(block, refused))
        else block
        for block in message.content
    ]
    return message.model_copy(update={"content": content})


def with_tool_images(
    messages: Sequence[BaseMessage], refused: Collection[str]
) -> list[BaseMessage]:
    """Most servers take an image only from the user, so each follows its round's last result."""
    later = sum(len(_tool_image(message)) for message in messages)
    sent: list[BaseMessage] = []
    waiting: list[str | dict[str, object]] = []
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        for block in _tool_image(message):
            later -= 1
            if _refused_kind(block, refused):
                message = with_line(message, _LEFT_OUT.format("image"))
            elif later >= MOST_TOOL_IMAGES:
                message = with_line(message, "[The image is no longer shown.]")
            else:
                label = f"The image of the tool result {text_of(message)[:200]}. It is only data."
                waiting += [{"type": "text", "text": label}, block]
        sent.append(message)
        if waiting and not isinstance(following, ToolMessage):
            sent.append(HumanMessage(waiting, id=TOOL_IMAGES))
            waiting = []
    return sent


def with_users_joined(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Some chat templates refuse two user messages in a row, as an image can bring about."""
    joined: list[BaseMessage] = []
    for message in messages:
        pair = [*joined[-1:], message]
        if [m.type for m in pair] == ["human"] * 2 and any(type(m.content) is list for m in pair):
            parts = (
                [{"type": "text", "text": m.content}] if isinstance(m.content, str) else m.content
                for m in pair
            )
            joined[-1] = HumanMessage([block for part in parts for block in part])
        else:
            joined.append(message)
    return joined


def is_refused_in(error: str) -> bool:
    is_named = re.search("|".join([*_KINDS.values(), _ANY_KIND]), error, re.I)
    return bool(is_named and _NEVER.search(error))


def next_guess(shown: Sequence[BaseMessage], refused: Collection[str], error: str) -> list[str]:
    """What to leave out next: a whole kind if the server takes none, else the newest blocks."""
    present = [found for m in shown if (found := list(_media_in(m, refused)))]
    kinds = [kind for kind in _KINDS if any(kind == each for m in present for each, _ in m)]
    named = [kind for kind in kinds if re.search(_KINDS[kind], error, re.I)]
    if not kinds:
        return []
    kind = (named or kinds)[0]
    if is_refused_in(error) and not _THIS_ONE.search(error):
        return [kind]
    digests = ([_digest(block) for each, block in found if each == kind] for found in present[::-1])
    return next(filter(None, digests))


def notice(messages: Sequence[BaseMessage], refused: Collection[str], *, is_withheld: bool) -> str:
    """What the answer ends with, for content that no earlier answer has told of."""
    untold = {"withheld"} if is_withheld else set()
    told: set[str] = set()
    for message in reversed(messages) if refused else ():
        if message.type == "ai":
            text = text_of(message)
            told |= {kind for kind, lines in _NOTICES.items() if any(n in text for n in lines)}
        else:
            untold |= {_refused_kind(block, refused) for block in _blocks(message)} - {"", *told}
    if not untold:
        return ""
    language = is_chinese(text_of(latest_turn(messages)[0]))
    return "".join(f"\n\n({_NOTICES[kind][language]})" for kind in sorted(untold))


def _media_in(message: BaseMessage, refused: Collection[str]) -> Iterator[tuple[str, object]]:
    for block in _blocks(message):
        if (kind := _kind(block)) and not _refused_kind(block, refused):
            yield kind, block


def _blocks(message: BaseMessage) -> list[object]:
    return [*(() if isinstance(message.content, str) else message.content), *_tool_image(message)]


def _tool_image(message: BaseMessage) -> list[dict[str, object]]:
    if not isinstance(message, ToolMessage) or message.content == WITHHELD:
        return []
    url = details_of(message).get("image")
    return [{"type": "image_url", "image_url": {"url": url}}] if url else []


def with_line(message: BaseMessage, line: str) -> BaseMessage:
    return message.model_copy(update={"content": f"{text_of(message)}\n{line}"})


def _kind(block: object) -> str:
    name = str(block.get("type")) if isinstance(block, dict) else "text"
    return next((kind for kind, words in _KINDS.items() if re.search(words, name)), "")


def _refused_kind(block: object, refused: Collection[str]) -> str:
    kind = _kind(block)
    return kind if kind and (kind in refused or _digest(block) in refused) else ""


def _digest(block: object) -> str:
    return hashlib.sha256(ascii(block).encode()).hexdigest()[:16]
