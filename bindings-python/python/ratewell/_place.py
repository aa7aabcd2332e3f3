"""Where in the app's code a limit is made."""

from __future__ import annotations

import itertools
import sys
from types import FrameType
from typing import NamedTuple


class Place(NamedTuple):
    """A spot in the source. It is the same in every worker, so it is how they find each other's unnamed limits."""

    file: str
    line: int = 0
    column: int = 0

    @classmethod
    def of_caller(cls, *packages: str) -> Place:
        """The nearest call from outside Ratewell and `packages`, which is where an adapter names its own."""
        frame, passed_over = sys._getframe(1), ("ratewell", *packages)
        while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in passed_over:
            frame = frame.f_back
        return cls(frame.f_code.co_filename, frame.f_lineno or 0, _column(frame))


def _column(frame: FrameType) -> int:
    code = frame.f_code
    if sys.version_info >= (3, 11):
        _, _, column, _ = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
        if column is not None:
            return column + 1
    # With no columns, how far into its line's bytecode a call is tells it from the others on that line.
    return frame.f_lasti - min(start for start, _, line in code.co_lines() if line == frame.f_lineno)
