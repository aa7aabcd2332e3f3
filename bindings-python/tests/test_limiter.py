import asyncio
import math
import pickle
import sys
import threading
import uuid
from collections import Counter
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

import ratewell
from ratewell import (
    Cancelled,
    ConfigError,
    Context,
    DeadlineExceeded,
    Limiter,
    ManualClock,
    MemoryStore,
    PeriodLimit,
    Policy,
    RedisStore,
    SharedStore,
    Status,
    StoreError,
)

from harness.processes import free_port, run
from harness.servers import at_once


def test_a_hundred_takes_of_five(store):
    limit = PeriodLimit(60, 5, store, uuid.uuid4().hex)
    assert Counter(limit.take("a") for _ in range(100)) == {
        Status.ALLOWED: 4,
        Status.HIT_QUOTA: 1,
        Status.OVER_QUOTA: 95,
    }
    assert limit.take("b") is Status.ALLOWED
    assert limit.peek("b").remaining == 4
    limit.reset("a")
    assert asyncio.run(limit.take_async("a")) is Status.ALLOWED
    assert PeriodLimit(60, 1, store, uuid.uuid4().hex).take_ctx(Context(timeout=10), "a") is Status.HIT_QUOTA


def test_an_aligned_day_ends_at_local_midnight(clock):
    limit = PeriodLimit(
        timedelta(days=1), 5, MemoryStore(clock=clock), "sms", align=True, timezone=ZoneInfo("Asia/Seoul")
    )
    limit.take("key")
    assert limit.peek("key").reset_after == 7 * 3600


def test_threads_and_tasks_admit_exactly_the_limit(store):
    limiter = Limiter([Policy.token_bucket(150, 60), "1000/day"], store)

    async def tasks():
        return await asyncio.gather(*(limiter.take_async("key") for _ in range(10)))

    batches = at_once(40, lambda n: asyncio.run(tasks()) if n % 2 else [limiter.take("key") for _ in range(10)])
    assert sum(bool(decision) for batch in batches for decision in batch) == 150


def test_limiters_without_a_store_share_nothing():
    assert all(Limiter("1/hour").take("key") for _ in range(3))


def test_two_limiters_on_one_line_are_two_places():
    store = MemoryStore()
    with pytest.raises(ConfigError, match=r"(?s)test_limiter\.py:\d+:\d+.*name"):
        _ = Limiter("1/hour", store), Limiter("1/hour", store)


def test_places_are_told_apart_where_python_has_no_columns():
    code = "from ratewell import Place; at = lambda: (Place.of_caller(), Place.of_caller()); print(len({*at(), *at()}))"
    assert run([sys.executable, "-X", "no_debug_ranges", "-c", code]).stdout == "2\n"


def test_a_named_limiter_may_be_made_for_each_call_until_all_are_reset():
    assert [bool(Limiter("2/hour", name="sms").take("key")) for _ in range(3)] == [True, True, False]
    assert Limiter("5/hour", name="sms").peek("key").remaining == 3
    ratewell.reset_all()
    assert Limiter("2/hour", name="sms").take("key")


def test_each_policy_may_have_its_own_key(store):
    limiter = Limiter([Policy.fixed_window(2, 60).named("user"), Policy.sliding_log(3, 60).named("tenant")], store)
    assert [bool(limiter.take({"user": user, "tenant": 7})) for user in "aaabb"] == [True, True, False, True, False]
    assert [(each.policy, each.remaining) for each in limiter.usage({"user": "b", "tenant": 7})] == [
        ("user", 1),
        ("tenant", 0),
    ]


def test_a_policy_can_be_read_compared_and_pickled():
    assert Policy.parse("100/day; 5/minute") == [Policy.fixed_window(100, 86400), Policy.fixed_window(5, 60)]
    policy = Policy.token_bucket(5, 0.5).named("a").block_for(60).count_failures([304, "2xx", range(400, 402)])
    assert (policy.algorithm, policy.limit, policy.window, policy.name) == ("token-bucket", 5, 0.5, "a")
    assert (policy.settings["block_for"], set(policy.settings["success"])) == (60, {*range(200, 300), 304, 400, 401})
    others = [policy.shadow(), Policy.concurrent(4, lease=10), Policy.calendar(1, "month", "Asia/Seoul")]
    assert len({policy, *others, *pickle.loads(pickle.dumps([policy, *others]))}) == 4


def test_keys_may_be_any_text_or_an_id():
    limiter = Limiter("1/hour")
    keys = ["", "\0", "\ud800", "\ud801", "x" * 2**20, "x" * 2**20 + "y", 7, uuid.UUID(int=7)]
    assert all(limiter.take(key) for key in keys)
    assert not any(limiter.take(key) for key in [*keys, "7"])


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Policy.token_bucket(-1, 1), "limit"),
        (lambda: Policy.token_bucket(1.5, 1), "limit"),
        (lambda: Policy.token_bucket(10**400, 1), "limit"),
        (lambda: Policy.token_bucket("10", 1), "limit"),
        (lambda: Policy.token_bucket(True, 1), "limit"),
        (lambda: Policy.token_bucket(1, math.nan), "window"),
        (lambda: Policy.token_bucket(1, math.inf), "window"),
        (lambda: Policy.token_bucket(1, 1e-9), "window"),
        (lambda: Policy.token_bucket(1, 1).burst(10**13), "burst"),
        (lambda: Policy.token_bucket(1, 1).key_by("cookie"), "key_type"),
        (lambda: Policy.token_bucket(1, 1).headers({"X": "a\r\nb"}), "headers"),
        (lambda: Policy.token_bucket(1, 1).headers("X"), "headers"),
        (lambda: Policy.calendar(1, "year"), "year"),
        (lambda: Policy.calendar(1, "day", timezone="Mars/Base"), "Mars/Base"),
        (lambda: Limiter("many/minute"), "many"),
        (lambda: Policy.parse(""), "empty"),
        (lambda: Policy.fixed_window(1, 1).count_failures("2xy"), "2xy"),
        (lambda: Policy.concurrent(1, lease=-1), "lease"),
        (lambda: Limiter("1/hour", name=7), "name"),
        (lambda: Limiter("1/hour", name="a").take({"b": "key"}), "b"),
        (lambda: Limiter(None), "NoneType"),
        (lambda: Limiter([]), "at least one"),
        (lambda: Limiter("1/hour", "redis://localhost"), "RedisStore"),
        (lambda: Limiter("1/hour", on_store_error="ignore"), "on_store_error"),
        (lambda: Limiter("1/hour").take(None), "key"),
        (lambda: Limiter("1/hour").take(object()), "key"),
        (lambda: Limiter("1/hour").take("key", -1), "cost"),
        (lambda: Limiter("1/hour").take("key", {"tokens": 1}), "tokens"),
        (lambda: Limiter("1/hour").block("key", -1), "seconds"),
        (lambda: Limiter("1/hour").wait("key", timeout=math.nan), "timeout"),
        (lambda: PeriodLimit(0, 1, MemoryStore(), ""), "period"),
        (lambda: PeriodLimit(1, 0, MemoryStore(), ""), "quota"),
        (lambda: MemoryStore(max_keys=0), "max_keys"),
        (lambda: SharedStore("../etc"), "name"),
        (lambda: RedisStore("localhost"), "redis://"),
        (lambda: RedisStore("redis://127.0.0.1", timeout=0), "timeout"),
        (lambda: RedisStore("redis://127.0.0.1", credentials="hunter2"), "credentials"),
        (lambda: ManualClock(1e18), "clock"),
    ],
)
def test_bad_input_is_a_config_error_that_names_it(attempt, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        attempt()
    assert isinstance(raised.value, ValueError)


def test_a_dead_store_follows_on_store_error(caplog):
    store = RedisStore(f"redis://:hunter2@127.0.0.1:{free_port()}")

    def statuses(mode):
        decisions = [Limiter("1/hour", store, name="a", on_store_error=mode).take(mode) for _ in range(2)]
        assert all(decision.degraded for decision in decisions)
        return [decision.status for decision in decisions]

    assert statuses("local") == [Status.HIT_QUOTA, Status.OVER_QUOTA]
    assert statuses("allow") == [Status.ALLOWED] * 2
    assert statuses("deny") == [Status.UNKNOWN] * 2
    for failing in [lambda: statuses("raise"), lambda: PeriodLimit(1, 1, store, "").take("key"), store.ping]:
        with pytest.raises(StoreError, match="unavailable"):
            failing()
    with pytest.raises(StoreError):
        asyncio.run(store.ping_async())
    assert [(record.name, record.levelname) for record in caplog.records] == [("ratewell", "WARNING")]
    assert "hunter2" not in caplog.text + repr(store)


def test_a_callers_deadline_and_cancellation_say_nothing_of_the_store(start_redis):
    redis = start_redis()
    limiter = Limiter("100/hour", RedisStore(redis.url, timeout=60))
    limiter.take("key")
    redis.process.freeze()
    with pytest.raises(DeadlineExceeded):
        limiter.take_ctx(Context(timeout=0.02), "key")
    context = Context()
    threading.Timer(0.02, context.cancel).start()
    with pytest.raises(Cancelled):
        limiter.take_ctx(context, "key")

    async def cancelled_task():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(limiter.take_async("key"), 0.02)
        redis.process.thaw()
        return await limiter.take_async("key")

    assert not asyncio.run(cancelled_task()).degraded


def test_a_wait_can_be_cancelled_and_then_charges_nothing():
    limiter = Limiter(Policy.token_bucket(2, 3600))
    limiter.take("key")
    context = Context()
    threading.Timer(0.02, context.cancel).start()
    with pytest.raises(Cancelled):
        limiter.wait_ctx(context, "key", 2)
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(limiter.wait_async("key", 2), 0.02))
    assert limiter.peek("key").remaining == 1


def test_the_switch_turns_limiting_off():
    limiter = Limiter("1/hour")
    ratewell.set_enabled(False)
    try:
        assert all(limiter.take("key") for _ in range(3))
    finally:
        ratewell.set_enabled(True)
    assert [bool(limiter.take("key")) for _ in range(2)] == [True, False]


def test_metrics_count_by_policy(unique):
    evictions = ratewell.metrics()["evictions"]
    limiter = Limiter(Policy.fixed_window(2, 60).named(unique), MemoryStore(max_keys=10))
    for key in ["a"] * 3 + list(range(100)):
        limiter.take(key)
    snapshot = ratewell.metrics()
    assert snapshot["policies"][unique] == {
        "allowed": 102,
        "refused": 1,
        "shadow_refused": 0,
        "unavailable": 0,
        "degraded": 0,
    }
    assert snapshot["evictions"] - evictions > 50
    assert not snapshot["shared"]


def test_top_has_the_busiest_keys(store):
    limiter = Limiter("10/hour", store, name="api")
    for key, cost in {"quiet": 1, "busy": 7, "spent": 10}.items():
        limiter.take(key, cost)
    rows = [(row.policy, row.key, row.used, row.remaining, row.refused) for row in limiter.top()]
    assert rows == [("api", "spent", 10, 0, True), ("api", "busy", 7, 3, False)]
    assert [row.key for row in asyncio.run(limiter.top_async(1))] == ["spent"]
