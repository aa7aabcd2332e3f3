import asyncio
import math

import pytest

from ratewell import ConfigError, Limiter, Policy, Reservation

from harness.processes import eventually


@pytest.fixture
def limiter(make_store):
    return Limiter([Policy.concurrent(2).named("slots"), Policy.fixed_window(1000, 60).named("tokens")], make_store())


def free(limiter):
    return limiter.usage("key")[0].remaining


def test_a_slot_is_released_once_however_its_block_ends(limiter):
    other = limiter.hold("key")
    with pytest.raises(ZeroDivisionError), limiter.hold("key", {"tokens": 400}) as held:
        assert isinstance(held, Reservation)
        assert (bool(held), bool(limiter.hold("key"))) == (True, False)
        held.settle({"tokens": 30})
        _ = 1 / 0
    held.release()
    assert other
    assert [decision.remaining for decision in limiter.usage("key")] == [1, 969]


def test_a_hold_that_is_dropped_is_released(limiter):
    holds = [limiter.hold("key"), limiter.hold("key")]
    assert free(limiter) == 0
    holds.clear()
    eventually(lambda: free(limiter) == 2, "the release", 10)


@pytest.mark.parametrize("turns", [1, 2, 50])
def test_a_cancelled_task_keeps_no_slot(limiter, turns):
    async def work():
        async with limiter.hold_async("key", timeout=math.inf):
            await asyncio.Event().wait()

    async def cancel():
        tasks = [asyncio.create_task(work()) for _ in range(5)]
        for _ in range(turns):
            await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    errors = asyncio.run(cancel())
    eventually(lambda: free(limiter) == 2, "the release", 10)
    assert {type(error) for error in errors} == {asyncio.CancelledError}


def test_a_caller_may_wait_for_a_slot(limiter):
    async def queue():
        first = await limiter.hold_async("key", {"slots": 2})
        assert not await limiter.hold_async("key", timeout=0.01)
        waiting = asyncio.ensure_future(limiter.hold_async("key", timeout=60))
        await first.release_async()
        async with await waiting as second:
            return bool(second)

    assert asyncio.run(queue())
    assert free(limiter) == 2


def test_a_hold_can_be_a_task_of_its_own(limiter):
    async def race():
        first = await asyncio.create_task(limiter.hold_async("key", {"slots": 2}))
        waiting = asyncio.create_task(limiter.hold_async("key", timeout=60))
        await asyncio.sleep(0)
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        await first.release_async()
        return bool(first)

    assert asyncio.run(race())
    eventually(lambda: free(limiter) == 2, "the release", 10)


def test_take_names_the_call_to_use(limiter):
    with pytest.raises(ConfigError, match="hold"):
        limiter.take("key")
