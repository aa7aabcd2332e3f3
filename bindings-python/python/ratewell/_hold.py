"""Waiting for a slot."""

import asyncio
import time
from collections.abc import Generator
from typing import Any

from ._native import Hold, Waiter
from ._waiting import block, finish


def hold(waiter: Waiter) -> Hold:
    while True:
        seconds, held = block(waiter.begin_attempt())
        try:
            if seconds:
                time.sleep(seconds)
        except BaseException:
            # The traceback would keep the hold from being collected.
            if held is not None:
                held.release()
            raise
        if held is not None:
            return held


class Holding:
    """A hold that has yet to be taken."""

    def __init__(self, waiter: Waiter) -> None:
        self._waiter = waiter

    async def _take(self) -> Hold:
        while True:
            seconds, held = await finish(self._waiter.begin_attempt(), by_thread=True)
            try:
                if seconds:
                    await asyncio.sleep(seconds)
            except BaseException:
                if held is not None:
                    await held.release_async()
                raise
            if held is not None:
                return held

    def __await__(self) -> Generator[Any, None, Hold]:
        return self._take().__await__()

    async def __aenter__(self) -> Hold:
        self._held = await self._take()
        return self._held

    async def __aexit__(self, *exception: object) -> None:
        await self._held.release_async()
