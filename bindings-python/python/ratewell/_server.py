"""What lets the workers of one server find each other's limiters."""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from types import FrameType


def calling_site() -> str:
    """The line of the app that is making a limiter. It is the same in every worker."""
    for frame in _stack(sys._getframe()):
        if not frame.f_globals.get("__name__", "").startswith("ratewell."):
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
    return ""


def find_server() -> int | None:
    """The pid of the server that runs this process. The core calls this.

    It goes by the running code, because an environment variable or an imported module would also be
    found in a test runner, or in a program that a worker has started.
    """
    tops = [*sys._current_frames().values(), *_suspended_greenlet_frames()]
    for frame in (frame for top in tops for frame in _stack(top)):
        module = frame.f_globals.get("__name__")
        if module == "gunicorn.arbiter" and "self" in frame.f_locals:
            # While it preloads the app, the arbiter has yet to note its pid.
            return getattr(frame.f_locals["self"], "pid", None) or os.getpid()
        if module == "uvicorn._subprocess" and (parent := multiprocessing.parent_process()):
            return parent.pid
    return None


def _suspended_greenlet_frames() -> Iterator[FrameType | None]:
    if module := sys.modules.get("greenlet"):
        greenlet = module.getcurrent()
        while (greenlet := greenlet.parent) is not None:
            yield greenlet.gr_frame


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
