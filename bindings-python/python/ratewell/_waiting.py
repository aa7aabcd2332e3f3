"""Waiting for Redis on a thread, an asyncio loop or a gevent hub.

The Redis thread never takes the GIL. It leaves the numbers of answered calls in an inbox, and wakes
the loop through a pipe, once for each batch.
"""

from __future__ import annotations

import asyncio
import itertools
import os
import sys
import time
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ._native import Context, Inbox, Pending

T = TypeVar("T")

_GREEN_LOOK_INTERVAL = 0.02
"""A hub cannot be woken by `Context.cancel`, so a greenlet under a context looks this often."""


class _Mailbox:
    """One loop's calls in flight, each with the future that waits for it."""

    def __init__(self) -> None:
        self.inbox = Inbox()
        self.descriptor = self.inbox.fileno()
        os.set_blocking(self.descriptor, False)
        self.waiting: dict[int, Any] = {}
        self.numbers = itertools.count()
        self.watcher: Any = None

    def deliver(self) -> None:
        for number in self.inbox.take():
            future = self.waiting.pop(number, None)
            if future is not None and not future.done():
                future.set_result(None)


# A loop's reader is what keeps its mailbox alive, so closing the loop closes the pipe.
_mailboxes: WeakValueDictionary[int, _Mailbox] = WeakValueDictionary()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_mailboxes.clear)


async def finish(call: T | Pending[T]) -> T:
    """The call's result, without blocking the running loop."""
    if not isinstance(call, Pending):
        return call
    loop = asyncio.get_running_loop()
    mailbox = _mailboxes.get(id(loop))
    if mailbox is None:
        try:
            mailbox = _Mailbox()
            loop.add_reader(mailbox.descriptor, mailbox.deliver)
        except NotImplementedError:
            return await loop.run_in_executor(None, call.wait)
        _mailboxes[id(loop)] = mailbox
    number = next(mailbox.numbers)
    future = mailbox.waiting[number] = loop.create_future()
    call.submit(mailbox.inbox, number)
    try:
        await future
    except BaseException:
        call.withdraw()
        mailbox.waiting.pop(number, None)
        raise
    return call.result()


def block(call: T | Pending[T], context: Context | None = None) -> T:
    """The call's result, for which this thread waits, or under gevent only this greenlet."""
    if not isinstance(call, Pending):
        return call
    return _block_greenlet(call, context) if _is_green() else call.wait(context)


def sleep(seconds: float, context: Context | None) -> None:
    if context is None:
        time.sleep(seconds)
    elif not _is_green():
        context._sleep(seconds)
    else:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            context.check()
            time.sleep(min(left, _GREEN_LOOK_INTERVAL))


def _is_green() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("socket"))


def _block_greenlet(call: Pending[T], context: Context | None) -> T:
    import gevent.event

    hub = gevent.get_hub()
    mailbox = _mailboxes.get(id(hub))
    if mailbox is None:
        mailbox = _mailboxes[id(hub)] = _Mailbox()
        mailbox.watcher = hub.loop.io(mailbox.descriptor, 1)
        mailbox.watcher.start(mailbox.deliver)
    number = next(mailbox.numbers)
    answered: gevent.event.AsyncResult[None] = gevent.event.AsyncResult()
    mailbox.waiting[number] = answered
    try:
        call.submit(mailbox.inbox, number)
        while not answered.ready():
            if context is not None:
                context.check()
            answered.wait(context and _GREEN_LOOK_INTERVAL)
    except BaseException:
        call.withdraw()
        raise
    finally:
        mailbox.waiting.pop(number, None)
        # A watcher that stayed on would keep the hub running, and would be inherited by a fork.
        if not mailbox.waiting and _mailboxes.get(id(hub)) is mailbox:
            del _mailboxes[id(hub)]
            mailbox.watcher.close()
    return call.result()
