"""Where an event loop hears Redis's answers.

An asyncio loop watches sockets that the core lends it, which saves two switches of thread for each call. Other
answers come by the Redis thread. That never takes the GIL: it wakes the loop through a pipe, once for each batch.
"""

from __future__ import annotations

import asyncio
import itertools
import os
import weakref
from typing import Any

from ._native import Inbox


class Mailbox:
    """One loop's calls in flight, each with the future that waits for it."""

    def __init__(self) -> None:
        self.inbox = Inbox()
        self.pipe = self.inbox.fileno()
        os.set_blocking(self.pipe, False)
        self.waiting: dict[int, Any] = {}
        self.numbers = itertools.count()

    def deliver(self, socket: int | None = None) -> None:
        for number in self.inbox.take(socket):
            future = self.waiting.pop(number, None)
            if future is not None and not future.done():
                future.set_result(None)


class HubMailbox(Mailbox):
    def __init__(self, hub: Any) -> None:
        super().__init__()
        self.watcher = hub.loop.io(self.pipe, 1)
        self.watcher.start(self.deliver)


class LoopMailbox(Mailbox):
    """Only its loop's readers and timers refer to it, so closing the loop closes the pipe and frees the sockets."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop
        self._descriptors: dict[int, int] = {}
        self._is_looking = self._is_tidying = self.is_flush_due = False
        weakref.finalize(self, _close_all, self._descriptors).atexit = False
        loop.add_reader(self.pipe, self._hear, None)

    def flush_soon(self) -> None:
        """The calls of one turn of the loop go out together."""
        self.is_flush_due = True
        self._loop.call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self.is_flush_due = False
        self._flush()
        if not self._is_looking:
            self._is_looking = True
            self._loop.call_later(Inbox.LOOK_INTERVAL, self._look)

    def _hear(self, socket: int | None) -> None:
        self.deliver(socket)
        self._flush()

    def _flush(self) -> None:
        sockets = self.inbox.flush()
        if sockets == [*self._descriptors]:
            return
        for socket in self._descriptors.keys() - sockets:
            self._loop.remove_reader(self._descriptors[socket])
            os.close(self._descriptors.pop(socket))
        for socket in sockets:
            if (descriptor := self.inbox.descriptor(socket)) is not None:
                self._descriptors[socket] = descriptor
                self._loop.add_reader(descriptor, self._hear, socket)

    def _look(self) -> None:
        self._is_looking = self.inbox.look_at_the_time()
        self._flush()
        if self._is_looking:
            self._loop.call_later(Inbox.LOOK_INTERVAL, self._look)
        elif not self._is_tidying:
            self._tidy()

    def _tidy(self) -> None:
        self.inbox.look_at_the_time()
        self._flush()
        self._is_tidying = bool(self._descriptors)
        if self._is_tidying:
            self._loop.call_later(Inbox.LAST_LOOK, self._tidy)


def _close_all(descriptors: dict[int, int]) -> None:
    for descriptor in descriptors.values():
        os.close(descriptor)
