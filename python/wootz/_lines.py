"""Which of the user's lines a traced operation comes from."""

import sys
from types import FrameType


def users_line() -> str | None:
    """The file and number of the innermost line that is outside this package."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return None if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"
