"""Trouble on our side of the socket is no outage, and lifts no limit. A failure is retried, but not hammered."""

import asyncio
import contextlib
import os
import pickle
import socket
import time

import pytest

from ratewell import Limiter, RatewellError, RedisStore

from harness.processes import eventually, script

STALLED = {
    "blocking": ("python", "print(limiter.take('stalled').remaining)"),
    "async": ("python", "print(asyncio.run(limiter.take_async('stalled')).remaining)"),
    "node": (
        "node",
        "limiter.take('warm').then(() => limiter.take('stalled')).then((d) => console.log(`${d.remaining}`))",
    ),
}
PRELUDES = {
    "python": """
import asyncio, sys, time
from ratewell import Limiter, RatewellError, RedisStore
limiter = Limiter("1000/hour", RedisStore(sys.argv[1], prefix=sys.argv[2], timeout=2), on_store_error="raise")
limiter.take("warm")
""",
    "node": """
const { Limiter, RedisStore } = require('ratewell')
const store = new RedisStore(process.argv[1], { prefix: process.argv[2], timeout: 2 })
const limiter = new Limiter('1000/hour', store, { onStoreError: 'raise' })
""",
}


def connections_made(redis):
    return redis.client.info("stats")["total_connections_received"]


def test_time_in_our_own_queue_does_not_count_against_redis(start_redis, start_proxy):
    proxy = start_proxy(start_redis())
    limiter = Limiter("10/hour; 100/day; 1000/week", RedisStore(proxy.url, timeout=1))
    limiter.take("warm")
    # The replies fill at least 12 of the proxy's reads, so the last call waits for much longer than the timeout.
    proxy.delay = 0.15

    async def burst():
        return await asyncio.gather(*(limiter.take_async(number % 900) for number in range(10_000)))

    decisions = asyncio.run(burst())
    assert (sum(each.allowed for each in decisions), sum(each.degraded for each in decisions)) == (9000, 0)


@pytest.mark.parametrize("way", STALLED)
def test_a_stall_of_the_whole_process_does_not_count_against_redis(way, redis, unique, start_proxy, start_process):
    proxy = start_proxy(redis)
    proxy.holds_replies_from = b"{stalled}"
    language, call = STALLED[way]
    process = start_process(script(language, PRELUDES[language] + call, proxy.url, unique))
    assert proxy.is_holding.wait(30), process.log
    process.freeze()
    time.sleep(2.1)
    process.thaw()
    # The reply is not there when the I/O thread next looks, as when the whole machine was paused.
    naps = process.naps("ratewell-redis")
    eventually(lambda: process.naps("ratewell-redis") > naps + 1, "the I/O thread's look at the time")
    proxy.release.set()
    process.popen.wait(30)
    assert process.log == "999\n"


def test_a_connection_that_was_closed_during_a_stall_is_no_outage(start_redis, start_process):
    """As when a serverless function is thawed for its next request."""
    redis = start_redis()
    source = """
import os, signal
async def main():
    for _ in range(10):
        await limiter.take_async("key")
        os.kill(os.getpid(), signal.SIGSTOP)
    print((await limiter.take_async("key")).remaining)
asyncio.run(main())
"""
    process = start_process(script("python", PRELUDES["python"] + source, redis.url, ""))
    for _ in range(10):
        assert os.WIFSTOPPED(os.waitpid(process.popen.pid, os.WUNTRACED)[1]), process.log
        redis("CLIENT", "KILL", "TYPE", "normal")
        time.sleep(0.05)
        process.thaw()
    process.popen.wait(30)
    assert process.log == "989\n"


@pytest.mark.parametrize("password", [None, "hunter2"])
def test_one_connection_serves_every_way_of_waiting(password, start_redis, caplog):
    redis = start_redis("maxclients 2", password=password)
    redis("PING")
    limiter = Limiter("1000000/hour", RedisStore(f"{redis.url}?password={password or ''}", timeout=10))
    decisions = [limiter.take("key") for _ in range(300)] + [asyncio.run(limiter.take_async("key"))]
    assert [(each.remaining, each.degraded) for each in decisions] == [(999_999 - n, False) for n in range(301)]
    assert (redis.client.info("stats")["rejected_connections"], caplog.records) == (0, [])


def test_a_connection_that_breaks_fails_its_call_and_is_no_outage(start_redis, start_proxy, caplog):
    proxy = start_proxy(start_redis())
    limiter = Limiter("1000000/hour", RedisStore(proxy.url, timeout=10))
    limiter.take("warm")
    proxy.loses_next_reply = True
    assert [limiter.take(key).degraded for key in ["unlucky", "next"]] == [True, False]
    assert "is unavailable" not in caplog.text


def test_an_error_says_whether_a_retry_may_help(start_redis):
    def is_transient(call):
        with pytest.raises(RatewellError) as raised:
            call()
        return pickle.loads(pickle.dumps(raised.value)).is_transient

    redis, full = start_redis(password="hunter2"), Limiter("1/hour")
    full.take("key")
    assert not is_transient(lambda: Limiter("often"))
    assert is_transient(lambda: full.wait("key", timeout=1))
    assert not is_transient(RedisStore(f"{redis.url}?password=wrong", timeout=10).ping)
    redis.kill()
    assert is_transient(RedisStore(f"{redis.url}?password=hunter2").ping)


def test_a_changed_password_is_not_tried_for_each_take(start_redis):
    redis = start_redis(password="old")
    limiter = Limiter("1000000/hour", RedisStore(f"{redis.url}?password=old", timeout=10))
    asyncio.run(limiter.take_async("key"))
    redis("CONFIG", "SET", "requirepass", "new")
    started, before = time.monotonic(), connections_made(redis)
    assert not any(limiter.take("key").degraded for _ in range(500))

    redis("CLIENT", "KILL", "TYPE", "normal")
    eventually(lambda: limiter.take("key").degraded, "the outage")
    for _ in range(50):
        assert limiter.take("key").degraded
        time.sleep(0.01)
    assert connections_made(redis) - before <= 4 + 2 * (time.monotonic() - started)

    redis("CONFIG", "SET", "requirepass", "old")
    eventually(lambda: not limiter.take("key").degraded, "recovery")


def test_the_connection_is_kept_alive(start_redis):
    redis = start_redis()
    limiter = Limiter("1000000/hour", RedisStore(redis.url, timeout=10))
    limiter.take("key")
    redis.client.close()
    idle_times = []
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError), socket.fromfd(int(descriptor), socket.AF_INET, socket.SOCK_STREAM) as found:
            if found.getpeername() == ("127.0.0.1", redis.port):
                is_on = found.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
                idle_times.append(is_on and found.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE))
    assert set(idle_times) == {15}
