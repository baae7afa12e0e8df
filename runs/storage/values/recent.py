"""The parts of long values that were read lately, since a thread's next turn reads them again.

A digest names the same bytes in every thread and process, so nothing here can be out of date.
Bytes are kept and not objects: each reader builds its own, and may change them.
"""

MOST_BYTES = 16 * 2**20
_LARGEST_PART = 16 * 1024
_ENTRY_BYTES = 160


class RecentParts:
    """Two halves. When the newer is full the older goes, with all that was not used since."""

    def __init__(self) -> None:
        self._newer: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}
        self._bytes = 0

    def find(self, digests: list[bytes]) -> dict[bytes, bytes]:
        newer, older = self._newer, self._older
        found = {digest: data for digest in digests if (data := newer.get(digest))}
        if len(found) < len(digests):
            revived = {key: older[key] for key in digests if key not in found and key in older}
            self.keep(revived)
            found |= revived
        return found

    def keep(self, parts: dict[bytes, bytes]) -> None:
        for digest, data in parts.items():
            if len(data) <= _LARGEST_PART:
                if self._bytes > MOST_BYTES // 2:
                    self._newer, self._older, self._bytes = {}, self._newer, 0
                self._newer[digest] = data
                self._bytes += len(data) + _ENTRY_BYTES
