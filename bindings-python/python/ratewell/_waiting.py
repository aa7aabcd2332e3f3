"""Waiting for Redis, or for a turn, on a thread, an asyncio loop or a gevent hub.

asyncio takes longer to import than all the rest, so that is left to calls that run under it.
"""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from ._errors import Cancelled
from ._mailbox import HubMailbox, LoopMailbox, ThreadMailbox, mailbox_for_loop
from ._native import Context, Pending, Waiter

T = TypeVar("T")

_GREEN_LOOK_INTERVAL = 0.02
"""A hub cannot be woken by `Context.cancel`, so a greenlet under a context looks this often."""

_mailboxes: dict[int, weakref.ref[Any]] = {}
"""By the `id` of their loop or hub. A `WeakValueDictionary` would be slower to ask."""
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_mailboxes.clear)


def _mailbox_of(loop: object, make: Callable[[Any], T]) -> T:
    """That of an asyncio loop or a gevent hub."""
    key = id(loop)
    if (known := _mailboxes.get(key)) and (mailbox := known()):
        return mailbox  # type: ignore[no-any-return]

    def forget(dead: weakref.ref[Any]) -> None:
        if _mailboxes.get(key) is dead:
            del _mailboxes[key]

    _mailboxes[key] = weakref.ref(made := make(loop), forget)
    return made


def _running_mailbox() -> LoopMailbox | ThreadMailbox:
    import asyncio

    return _mailbox_of(asyncio.get_running_loop(), mailbox_for_loop)


async def on_thread(function: Callable[..., T], *arguments: object) -> T:
    import asyncio

    return await asyncio.to_thread(function, *arguments)


async def finish(call: T | Pending[T] | Waiter[T]) -> T:
    """The result of a call or a wait, without blocking the running loop."""
    if isinstance(call, Pending):
        try:
            await _running_mailbox().submit(call)
        except BaseException:
            call.withdraw()
            raise
        return call.result()
    if not isinstance(call, Waiter):
        return call
    try:
        while True:
            result, woken = _running_mailbox().poll(call)
            if result is not None:
                return result
            await woken
    finally:
        # A traceback can keep the waiter for a long time.
        call.cancel()


def block(call: T | Pending[T], context: Context | None = None) -> T:
    """The call's result, for which this thread waits, or under gevent only this greenlet."""
    if not isinstance(call, Pending):
        return call
    return _block_greenlet(call, context) if _is_green() else call.wait(context)


def _is_green() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("socket"))


def _block_greenlet(call: Pending[T], context: Context | None) -> T:
    import gevent.event

    hub = gevent.get_hub()
    try:
        mailbox = _mailbox_of(hub, HubMailbox)
    except NotImplementedError:
        return _block_greenlet_on_thread(call, context)
    number = next(mailbox.numbers)
    answered: gevent.event.AsyncResult[None] = gevent.event.AsyncResult()
    mailbox.waiting[number] = answered
    try:
        if call.submit(mailbox.inbox, number):
            hub.loop.run_callback(mailbox.inbox.flush)
        _await_green(answered, context)
    except BaseException:
        call.withdraw()
        raise
    finally:
        mailbox.waiting.pop(number, None)
        # A watcher that stayed on would keep the hub running, and would be inherited by a fork.
        if not mailbox.waiting and (known := _mailboxes.get(id(hub))) and known() is mailbox:
            del _mailboxes[id(hub)]
            mailbox.watcher.close()
    return call.result()


def _block_greenlet_on_thread(call: Pending[T], context: Context | None) -> T:
    """Where a hub cannot watch a descriptor, as on Windows. Long waits would fill the hub's own few threads."""
    import gevent.threadpool

    def exchange() -> None:
        with contextlib.suppress(Cancelled):
            wanted.check()
            call.exchange(wanted)

    thread, wanted = gevent.threadpool.ThreadPool(1), Context()
    try:
        _await_green(thread.spawn(exchange), context)
    except BaseException:
        wanted.cancel()
        call.withdraw()
        raise
    finally:
        thread.kill()
    return call.result()


def _await_green(answered: Any, context: Context | None) -> None:
    while not answered.ready():
        if context is not None:
            context.check()
        answered.wait(context and _GREEN_LOOK_INTERVAL)
