"""For a small model that gives a web address to a tool which cannot open one."""

import re
from collections.abc import Callable

from stepwell.tools.contract import Args, Nudge

_OPEN_IT = Nudge("read_page", "Open that address with read_page.", "请用 read_page 打开这个网址。")


def opening_a_link_in(argument: str) -> Callable[[Args], Nudge | None]:
    return lambda args: _OPEN_IT if re.match("https?://", str(args.get(argument))) else None
