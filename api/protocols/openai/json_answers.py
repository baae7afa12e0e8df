"""`response_format`: a graph is asked for JSON in words, and its answer is held to the schema."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, JsonValue

from stepwell.errors import ModelError
from stepwell.tools.schemas import JsonSchema, fields_of, problems_in, required_in

MOST_STARTS = 20


class NamedSchema(BaseModel, extra="allow"):
    @property
    def shape(self) -> JsonSchema:
        # As a field, its name would hide a method of pydantic's.
        schema = (self.model_extra or {}).get("schema")
        return schema if isinstance(schema, dict) else {}


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    @property
    def shape(self) -> JsonSchema:
        return (self.json_schema and self.json_schema.shape) or {"type": "object"}

    def instruction(self) -> str:
        shape = json.dumps(self.shape, ensure_ascii=False)
        return f"The text of your answer must be only JSON that fits this schema: {shape}"

    def read(self, answer: str) -> str:
        """The JSON alone, without a code fence or a remark."""
        problem = "it holds no JSON"
        for value in self._readings(answer):
            if not (problems := problems_in(value, self.shape)):
                return json.dumps(value, ensure_ascii=False)
            problem = problems[0]
        raise ModelError(f"The answer does not fit `response_format` ({problem}): ask again.")

    def _readings(self, answer: str) -> Iterator[JsonValue]:
        decoder, end = json.JSONDecoder(strict=False, parse_constant=str), 0
        for _, start in zip(range(MOST_STARTS), re.finditer(r"[\[{]", answer), strict=False):
            with contextlib.suppress(ValueError, RecursionError):
                if start.start() >= end:
                    value, end = decoder.raw_decode(answer, start.start())
                    yield value
        # A small model may give just the text that the one field is for.
        names = required_in(self.shape) or list(fields_of(self.shape))
        if len(names) == 1 and "{" not in answer:
            yield {names[0]: answer.strip()}
