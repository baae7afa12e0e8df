"""The route that turns answers into trees, from which the page builds its elements."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import APIRouter, HTTPException
from fastapi.responses import Response
from pydantic import BaseModel, Field

MAX_CHARACTERS = 100_000

router = APIRouter()
# One thread, since each further one would take the interpreter from the event loop more often.
_renderer = ThreadPoolExecutor(max_workers=1, thread_name_prefix="markdown")


class AnswerText(BaseModel, extra="forbid"):
    text: str
    unsupported: Annotated[list[str], Field(max_length=1_000)] = []
    """The figures and links to mark."""


class AnswerTexts(BaseModel, extra="forbid"):
    answers: Annotated[list[AnswerText], Field(max_length=200)]


@router.post("/console/markdown")
async def render_answers(body: AnswerTexts) -> Response:
    """Each answer's blocks. Unlike the console's files, this needs a key: it is no GET."""
    if sum(len(answer.text) for answer in body.answers) > MAX_CHARACTERS:
        raise HTTPException(413, f"Send at most {MAX_CHARACTERS:,} characters at once.")
    trees = await asyncio.get_running_loop().run_in_executor(_renderer, _render, body.answers)
    return Response(trees, media_type="application/json")


def _render(answers: list[AnswerText]) -> str:
    from stepwell.api.console.tree import blocks_of

    trees = [blocks_of(answer.text, answer.unsupported) for answer in answers]
    return json.dumps(trees, separators=(",", ":"))
