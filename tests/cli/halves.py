"""A model reply that a test can look at while it is half written."""

import json
import threading

from tests.support.loopback import Response
from tests.support.model import SSE


class Halves(Response):
    """Streams its first half at once, and its second after `finish()`."""

    def __init__(self, first, second):
        super().__init__(self._stream(first, second), headers=SSE)
        self._gate = threading.Event()
        self.finish = self._gate.set

    def _stream(self, first, second):
        for text, finish in ((first, None), (second, "stop")):
            choice = {"delta": {"content": text}, "finish_reason": finish}
            yield f"data: {json.dumps({'choices': [choice]})}\n\n".encode()
            self._gate.wait()
