"""Where an event loop hears of answers and turns. No thread of the core takes the GIL: it only wakes the loop."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, TypeVar

from ._native import BlockingInbox, Inbox, Pending, Waiter

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


class Mailbox:
    """One loop's calls in flight, each with the future that waits for it."""

    def __init__(self) -> None:
        self.waiting: dict[int, Any] = {}
        self.numbers = itertools.count()

    def deliver(self, numbers: list[int]) -> None:
        for number in numbers:
            future = self.waiting.pop(number, None)
            if future is not None and not future.done():
                future.set_result(None)


class HubMailbox(Mailbox):
    def __init__(self, hub: Any) -> None:
        super().__init__()
        self.inbox = Inbox()
        self.watcher = hub.loop.io(self.inbox.fileno(), 1)
        self.watcher.start(lambda: self.deliver(self.inbox.take()))


class _AsyncioMailbox(Mailbox):
    inbox: Inbox | BlockingInbox

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop

    def poll(self, waiter: Waiter[T]) -> tuple[T | None, Any]:
        """The wait's result, or else a future that is done when it is time to ask again."""
        result = waiter.poll(self.inbox, number := next(self.numbers))
        return result, self._expect(number) if result is None else None

    def _expect(self, number: int) -> asyncio.Future[None]:
        future = self.waiting[number] = self._loop.create_future()
        return future


class LoopMailbox(_AsyncioMailbox):
    """Only its loop refers to it, so closing the loop frees it."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self.inbox: Inbox = Inbox()
        self._is_flush_due = False
        loop.add_reader(self.inbox.fileno(), lambda: self.deliver(self.inbox.take()))

    def submit(self, call: Pending[Any]) -> asyncio.Future[None]:
        """The future is done when the call has a result. The calls of one turn of the loop go out together."""
        if call.submit(self.inbox, number := next(self.numbers)) and not self._is_flush_due:
            self._is_flush_due = True
            self._loop.call_soon(self._flush)
        return self._expect(number)

    def _flush(self) -> None:
        self._is_flush_due = False
        self.inbox.flush()


class ThreadMailbox(_AsyncioMailbox):
    """For a loop that cannot watch a descriptor. Each call uses one of the executor's threads, and all waiters one."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self.inbox: BlockingInbox = BlockingInbox()
        self._is_listening = False

    def submit(self, call: Pending[Any]) -> asyncio.Future[None]:
        return self._loop.run_in_executor(None, call.exchange)

    def _expect(self, number: int) -> asyncio.Future[None]:
        future = super()._expect(number)
        self._listen()
        return future

    def _listen(self) -> None:
        if self.waiting and not self._is_listening:
            self._is_listening = True
            self._loop.run_in_executor(None, self.inbox.take).add_done_callback(self._hear)

    def _hear(self, taken: asyncio.Future[list[int]]) -> None:
        self._is_listening = False
        self.deliver(taken.result())
        self._listen()


def mailbox_for_loop(loop: asyncio.AbstractEventLoop) -> LoopMailbox | ThreadMailbox:
    try:
        return LoopMailbox(loop)
    except NotImplementedError:
        return ThreadMailbox(loop)
