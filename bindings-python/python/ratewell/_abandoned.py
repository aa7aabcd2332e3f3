"""Frees the slots of streams that their readers have abandoned.

An SDK's stream refers to itself, so after a `break` only the garbage collector can close it. A program whose calls all
wait for that slot makes no garbage, and the collector would never run.
"""

from __future__ import annotations

import gc
import threading
import time
import weakref

_SHORTEST_PAUSE = 0.5
_PAUSE_FOR_EACH_SECOND_COLLECTING = 10

_watched: set[weakref.ref[Watched]] = set()
_watcher: threading.Thread | None = None


class Watched:
    """A stream that has the collector run if it is left unread."""

    unread_for: int | None
    """How many looks in a row have found nobody reading it, or `None` while somebody does."""

    def __init__(self) -> None:
        global _watcher
        self.unread_for = 0
        _watched.add(weakref.ref(self, _watched.discard))
        # A fork leaves the thread behind.
        if _watcher is None or not _watcher.is_alive():
            _watcher = threading.Thread(target=_watch, name="ratewell-streams", daemon=True)
            _watcher.start()

    def stop_watching(self) -> None:
        _watched.discard(weakref.ref(self))


def _is_suspect(stream: Watched | None) -> bool:
    """At the second look, the fourth, the eighth and so on: one that is still there may only have a slow reader."""
    if stream is None or (looks := stream.unread_for) is None:
        return False
    stream.unread_for = looks = looks + 1
    return looks > 1 and looks.bit_count() == 1


def _watch() -> None:
    took = 0.0
    while True:
        time.sleep(max(_SHORTEST_PAUSE, took * _PAUSE_FOR_EACH_SECOND_COLLECTING))
        start = time.thread_time()
        if sum(_is_suspect(stream()) for stream in _watched.copy()):
            gc.collect()
        took = time.thread_time() - start
