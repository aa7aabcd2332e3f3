"""The store's promises under faults that a framework would hide."""

import asyncio
import logging
import time

import pytest

from ratewell import Limiter, PeriodLimit, Policy, RedisStore, StoreError

from harness.processes import eventually
from harness.redis import RIGHTS

WAYS = {
    "blocking": lambda limiter, key: limiter.take(key),
    "async": lambda limiter, key: asyncio.run(limiter.take_async(key)),
}


@pytest.fixture(params=WAYS)
def take(request):
    return WAYS[request.param]


def warm(limiter, take):
    assert not take(limiter, "warm").degraded


def add_user(redis, rights):
    redis("ACL", "SETUSER", "app", "on", ">p@ss/w:rd", *rights.split())
    return f"redis://app:p%40ss%2Fw%3Ard@{redis.address}"


def test_a_request_whose_reply_was_lost_is_not_sent_again(take, start_redis, start_proxy):
    redis = start_redis()
    proxy = start_proxy(redis)
    limiter = Limiter("1000/hour", RedisStore(proxy.url, timeout=5))
    warm(limiter, take)
    proxy.loses_next_reply = True
    assert take(limiter, "key").degraded
    eventually(lambda: not limiter.peek("key").degraded, "recovery")
    assert limiter.peek("key").remaining == 999


def test_a_redis_that_stays_too_slow_is_one_outage(start_redis, start_proxy, caplog):
    redis = start_redis()
    proxy = start_proxy(redis)
    limiter = Limiter("1000000/hour", RedisStore(proxy.url, timeout=0.1))
    limiter.take("key")
    proxy.delay = 0.2
    eventually(lambda: limiter.take("key").degraded and redis.calls("eval") > 10, "some probes")
    assert (caplog.text.count("is unavailable"), caplog.text.count("has recovered")) == (1, 0)
    proxy.delay = 0
    eventually(lambda: not limiter.take("key").degraded, "recovery")


def test_a_reset_also_clears_what_an_earlier_outage_counted(start_redis):
    redis = start_redis()
    limiter = Limiter("1/hour", RedisStore(redis.url))
    redis.kill()
    assert [bool(limiter.take("key")) for _ in range(2)] == [True, False]
    redis.start()
    eventually(lambda: not limiter.peek("key").degraded, "recovery")
    limiter.reset("key")
    redis.kill()
    assert limiter.take("key")


def test_a_connection_that_was_closed_while_idle_is_no_outage(take, start_redis):
    redis = start_redis()
    limiter = Limiter("1000/hour", RedisStore(redis.url, timeout=5))
    warm(limiter, take)
    redis("CLIENT", "KILL", "TYPE", "normal")
    time.sleep(0.05)
    assert not take(limiter, "key").degraded


def test_the_queue_for_a_silent_redis_is_bounded(start_redis):
    redis = start_redis()
    limiter = Limiter("1000000/hour", RedisStore(redis.url, timeout=60), on_store_error="raise")
    limiter.take("key")
    redis.process.freeze()

    async def flood():
        waiting = [limiter.take_async("key") for _ in range(100_000)]
        for each in waiting:
            each.send(None)
        with pytest.raises(StoreError, match="waiting for Redis already"):
            await limiter.take_async("key")
        for each in waiting:
            each.close()

    asyncio.run(flood())


def test_the_documented_rights_are_enough(take, start_redis):
    redis = start_redis()
    store = RedisStore(add_user(redis, f"~ratewell:* ~sms:* +select {RIGHTS}") + "/3", timeout=5)
    store.ping()
    limiter = Limiter("1000/hour", store, on_store_error="raise")
    warm(limiter, take)
    assert limiter.reset("warm").remaining == 1000
    assert PeriodLimit(60, 1, store, "sms:").take("key") == 2
    assert list(redis.client.info("keyspace")) == ["db3"]


def test_a_server_that_refuses_time_still_counts(take, start_redis, caplog):
    limiter = Limiter("2/hour", RedisStore(add_user(start_redis(), f"~* {RIGHTS} -time"), timeout=5))
    decisions = [take(limiter, "key") for _ in range(3)]
    assert [(each.allowed, each.degraded) for each in decisions] == [(True, False), (True, False), (False, False)]
    assert caplog.text.count("refuses TIME") == 1


@pytest.mark.parametrize(
    ("rights", "password", "cause"),
    [
        (f"~* {RIGHTS}", "hunter2", "authentication failed"),
        ("~* +get", None, "ACL permission"),
        (f"~* {RIGHTS} -set", None, "ACL permission"),
        (f"~other:* {RIGHTS}", None, "ACL permission"),
    ],
)
def test_a_wrong_login_is_logged_as_that_at_error_level(rights, password, cause, take, start_redis, caplog):
    url = add_user(start_redis(), rights)
    store = RedisStore(url.replace("p%40ss%2Fw%3Ard", password) if password else url, timeout=5)
    limiter = Limiter("10/hour", store)
    assert all(take(limiter, "key").degraded for _ in range(3))
    with pytest.raises(StoreError, match=cause) as raised:
        store.ping()
    assert [cause in record.message for record in caplog.records if record.levelno == logging.ERROR] == [True]
    for secret in ["hunter2", "p@ss", "p%40ss"]:
        assert secret not in caplog.text + str(raised.value) + repr(store)


def test_a_missing_password_is_named(start_redis):
    with pytest.raises(StoreError, match="authentication is required"):
        RedisStore(start_redis(password="hunter2").url).ping()


def test_a_bad_key_fails_alone_in_its_batch(redis, unique):
    limiter = Limiter("10/hour", RedisStore(redis.url, prefix=unique, timeout=5))
    limiter.take("3")
    (name,) = redis("KEYS", f"{unique}*")
    redis("DEL", name)
    redis("LPUSH", name, "x")

    async def batch():
        return await asyncio.gather(*(limiter.take_async(str(number)) for number in range(20)))

    for _ in range(2):
        assert [each.degraded for each in asyncio.run(batch())] == [number == 3 for number in range(20)]


def test_a_cancelled_take_is_withdrawn_but_what_is_given_back_is_not(start_redis):
    redis = start_redis()
    observer, limiter = (Limiter("100/hour", RedisStore(redis.url, timeout=30)) for _ in range(2))
    observer.take("refunded", 10)

    async def leave():
        reservation = await observer.reserve_async("settled", 10)
        redis("CLIENT", "KILL", "TYPE", "normal")
        await asyncio.sleep(0.1)
        # Calls now wait in this process for their connection.
        redis.process.freeze()
        for call in [limiter.take_async("taken"), limiter.refund_async("refunded", 4), reservation.settle_async(30)]:
            call.send(None)
            call.close()
        redis.process.thaw()

    asyncio.run(leave())
    assert [limiter.peek("taken").remaining, limiter.peek("refunded").remaining] == [100, 94]
    assert observer.peek("settled").remaining == 70


@pytest.mark.parametrize("is_in_flight", [False, True])
def test_a_blocking_take_does_not_overtake_a_refund_that_nobody_waits_for(is_in_flight, redis, unique, start_proxy):
    proxy = start_proxy(redis)
    limiter = Limiter("1000/hour", RedisStore(proxy.url, prefix=unique, timeout=10))
    limiter.take("key", 1000)

    async def refund_and_take():
        # A slow refund on a connection of its own would be overtaken each time.
        proxy.delays_next_request = 0.01
        calls = [*(limiter.peek_async("other") for _ in range(is_in_flight)), limiter.refund_async("key", 1)]
        for call in calls:
            call.send(None)
            call.close()
        return limiter.take("key")

    assert all(asyncio.run(refund_and_take()) for _ in range(20))


def test_a_full_server_and_a_sentinel_are_named(start_redis):
    full = start_redis()
    full("CONFIG", "SET", "maxclients", 1)
    with pytest.raises(StoreError, match=r"maxclients|max number of clients"):
        RedisStore(full.url, timeout=10).ping()
    with pytest.raises(StoreError, match=r"redis\+sentinel://"):
        RedisStore(start_redis(flags=["--sentinel"]).url, timeout=10).ping()


def test_a_redis_that_restarts_empty_hears_of_its_holders_long_before_their_lease_ends(start_redis):
    redis = start_redis()
    limiter = Limiter(Policy.concurrent(3, lease=3600), RedisStore(redis.url, timeout=10))
    with limiter.hold("key") as held:
        assert held
        redis.kill()
        redis.start()
        (name,) = eventually(lambda: redis("KEYS", "*{key}*"), "a renewal")
        assert redis("ZCARD", name) == 1


def test_renewals_do_not_pile_up_behind_one_that_is_unanswered(start_redis, start_proxy):
    redis = start_redis()
    proxy = start_proxy(redis)
    limiter = Limiter(Policy.concurrent(1, lease=0.9), RedisStore(proxy.url, timeout=30))
    with limiter.hold("key") as hold:
        assert hold.allowed
        proxy.holds_replies_from = b"EVAL"
        assert proxy.is_holding.wait(10)
        time.sleep(0.1)
        before = redis.calls("eval", "evalsha")
        time.sleep(1)
        assert redis.calls("eval", "evalsha") == before
        proxy.release.set()
