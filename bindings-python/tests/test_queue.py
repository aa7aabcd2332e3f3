"""Callers that wait for their turn. The core's model test holds the rules; these show that Python gets them."""

import asyncio
import gc
import threading
import time

import pytest

import ratewell
from ratewell import ConfigError, DeadlineExceeded, Limiter, Policy

from harness.processes import eventually, run, script


def served(limiter, calls):
    """The order in which calls leave. Each is a name and its options, and all come while the key is blocked."""
    order = []

    async def call(name, options):
        async with limiter.turn_async("key", **options):
            order.append(name)

    async def main():
        await limiter.block_async("key", 3600)
        tasks = [asyncio.create_task(call(*each)) for each in calls]
        await asyncio.sleep(0)
        assert limiter.waiting("key") == len(tasks)
        await limiter.reset_async("key")
        await asyncio.gather(*tasks)

    asyncio.run(main())
    assert limiter.waiting("key") == 0
    return order


POLICIES = [
    Policy.leaky_bucket(5, 0.01),
    Policy.token_bucket(5, 0.01),
    Policy.sliding_log(5, 0.01),
    Policy.concurrent(5),
]


@pytest.mark.parametrize("policy", POLICIES, ids=["leaky", "token", "log", "slots"])
def test_callers_leave_in_order_whatever_they_cost(make_store, policy):
    calls = [(number, {"cost": 5 if number % 7 == 3 else 1}) for number in range(30)]
    assert served(Limiter(policy, make_store()), calls) == list(range(30))


def test_priority_goes_first_and_groups_share_by_cost(make_store):
    calls = [*[("B", {"group": "batch", "cost": 2})] * 4, *[("u", {"group": 7})] * 4, ("!", {"priority": 1})]
    order = served(Limiter(Policy.concurrent(2), make_store()), [("-", {"priority": -1}), *calls])
    assert "".join(order) == "!BuuBuuBB-"


def test_a_caller_that_waits_for_its_own_key_holds_up_nobody_else(make_store):
    limiter = Limiter([Policy.concurrent(1).named("user"), Policy.concurrent(5).named("all")], make_store())
    ada, bo = ({"user": user, "all": "all"} for user in ["ada", "bo"])

    async def main():
        async with limiter.turn_async(ada):
            second = asyncio.create_task(limiter.turn_async(ada, priority=1))
            await asyncio.sleep(0)
            async with limiter.turn_async(bo, timeout="20s"):
                assert (limiter.waiting(ada), limiter.waiting(bo), limiter.waiting("all")) == (1, 0, 1)
        await (await second).release_async()

    asyncio.run(main())


def test_callers_that_are_cancelled_have_used_nothing(make_store):
    pace = Limiter(Policy.leaky_bucket(10, 10_000), make_store())

    async def main():
        first, *rest = [asyncio.create_task(pace.wait_async("key")) for _ in range(10)]
        await first
        for task in rest:
            task.cancel()
        await asyncio.wait(rest)

    asyncio.run(main())
    assert (pace.waiting("key"), pace.peek("key").remaining) == (0, 9)


def test_a_waiter_whose_loop_is_closed_leaves_the_queue():
    limiter, loop = Limiter("1/hour"), asyncio.new_event_loop()
    limiter.take("key")
    loop.set_exception_handler(lambda *_: None)
    loop.run_until_complete(asyncio.wait([loop.create_task(limiter.wait_async("key"))], timeout=0.01))
    assert limiter.waiting("key") == 1
    loop.close()
    gc.collect()
    assert limiter.waiting("key") == 0


def test_waiters_share_one_thread_on_a_loop_that_cannot_watch_a_descriptor():
    class Loop(asyncio.SelectorEventLoop):
        def add_reader(self, *_):
            raise NotImplementedError

    async def main():
        async with slot.turn_async("key"):
            calls = [slot.paced("key", priority=number)(note)(number) for number in range(100)]
            tasks = asyncio.gather(*calls)
            await asyncio.wait_for(asyncio.to_thread(eventually, lambda: slot.waiting("key") == 100, "them"), 20)
        await tasks

    async def note(number):
        order.append(number)

    slot, order, loop = Limiter(Policy.concurrent(1)), [], Loop()
    loop.run_until_complete(main())
    loop.close()
    assert order == list(range(100))[::-1]


def test_a_turn_that_cannot_come_in_time_raises_and_its_body_never_runs(make_store):
    limiter = Limiter(Policy.fixed_window(10, 3600), make_store())
    with limiter.turn("key", 10) as turn:
        turn.settle(8)
    for options in [{"cost": 3, "timeout": "15m"}, {"cost": 11}]:
        with pytest.raises(DeadlineExceeded), limiter.turn("key", **options):
            pytest.fail("it was not admitted")
    refused = limiter.hold("key", 3, timeout=900)
    assert (bool(refused), round(refused.retry_after, -3), limiter.peek("key").remaining) == (False, 4000, 2)


def test_a_block_holds_back_those_that_already_wait(make_store):
    limiter = Limiter([Policy.leaky_bucket(200, 1), Policy.concurrent(50)], make_store())

    async def main():
        tasks = [asyncio.create_task(limiter.hold_async("key", timeout=7200)) for _ in range(40)]
        await tasks[0]
        await limiter.block_async("key", 3600)
        waiting = limiter.waiting("key")
        await asyncio.sleep(0.1)
        assert limiter.waiting("key") == waiting
        await limiter.reset_async("key")
        assert all(await asyncio.gather(*tasks))

    asyncio.run(main())


def test_callers_do_not_leave_in_a_burst_after_a_stall(make_store):
    pace, times = Limiter(Policy.leaky_bucket(50, 1), make_store()), []

    async def call():
        await pace.wait_async("key")
        if not times:
            time.sleep(0.3)
        times.append(time.monotonic())

    async def main():
        await asyncio.gather(*(call() for _ in range(11)))

    asyncio.run(main())
    assert times[-1] - times[0] > 0.1


def test_a_wait_is_one_decision_and_its_length_is_recorded(unique):
    limiter, before = Limiter(Policy.token_bucket(2, 0.01), name=unique), ratewell.metrics()["waits"]
    served(limiter, [(number, {}) for number in range(20)])
    with pytest.raises(DeadlineExceeded):
        limiter.wait("key", 3)
    after = ratewell.metrics()
    assert (after["policies"][unique]["allowed"], after["policies"][unique]["refused"]) == (20, 1)
    assert after["waits"]["count"] - before["count"] == 21
    assert after["waits"]["sum"] - before["sum"] > 0.5


def test_threads_are_served_in_order(make_store):
    slots, order = Limiter(Policy.concurrent(1), make_store()), []
    work = slots.paced("key")(order.append)
    threads = [threading.Thread(target=work, args=[number]) for number in range(5)]
    with slots.turn("key"):
        for count, thread in enumerate(threads, 1):
            thread.start()
            eventually(lambda count=count: slots.waiting("key") == count, "the thread to queue")
    for thread in threads:
        thread.join()
    assert order == list(range(5))


def test_greenlets_are_served_by_priority(redis, unique):
    source = """
        from gevent import monkey; monkey.patch_all()
        import gevent, sys
        from ratewell import Limiter, Policy, RedisStore
        for store in [None, RedisStore(sys.argv[1], timeout=10)]:
            slots = Limiter(Policy.concurrent(1), store, name=sys.argv[2])
            work = slots.paced("key", priority=lambda number: number)(lambda number: print(number, end=""))
            with slots.turn("key"):
                jobs = [gevent.spawn(work, number) for number in range(5)]
                gevent.sleep(0.01)
                jobs[2].kill()
            gevent.joinall(jobs)
    """
    assert run(script("python", source, redis.url, unique)).stdout == "4310" * 2


def test_a_paced_function_runs_in_its_turn_whatever_its_kind():
    slots = Limiter(Policy.concurrent(5))
    paced = slots.paced(lambda user, size: user, cost=lambda user, size: size, timeout=5)

    def plain(user, size):
        return slots.peek(user).remaining

    async def coroutine(user, size):
        return plain(user, size)

    def generator(user, size):
        yield plain(user, size)

    async def stream(user, size):
        yield plain(user, size)

    async def main():
        return [await paced(coroutine)("ada", 2), *[each async for each in paced(stream)("ada", size=4)]]

    assert [paced(plain)("ada", 1), *paced(generator)("ada", 3), *asyncio.run(main())] == [4, 2, 3, 1]
    assert (paced(plain).__name__, slots.peek("ada").remaining) == ("plain", 5)


@pytest.mark.parametrize("options", [{"priority": 0.5}, {"priority": "high"}, {"group": object()}, {"timeout": "soon"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        Limiter("1/hour").turn("key", **options)
