"""`ratewell counters` and `ratewell rename`, on keys as 0.1.0 wrote them."""

import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import RedisCluster

from ratewell import Gate, Limiter, Policy, RedisStore, Request

from harness.command import ratewell, ratewell_json
from harness.proxy import Proxy
from harness.redis import Cluster

SECOND = 1_000_000


def write_as_0_1_0(client, prefix, key, counter, used, seconds_left, blocked_for=0):
    """A fixed window: whether it is blocked, the time that it describes, its units, and the time left after that."""
    at = time.time_ns() // 1000 + blocked_for * SECOND
    value = struct.pack("<Bddd", bool(blocked_for), at, used, seconds_left * SECOND)
    client.set(f"{prefix}v1:{{{key}}}:{counter}", value, ex=blocked_for + seconds_left)
    return value


@pytest.fixture
def on_redis(redis, unique):
    return ["--url", redis.url, "--prefix", unique]


@pytest.mark.parametrize("is_cluster", [False, True])
def test_a_limit_in_use_gets_a_name(is_cluster, redis, start_redis, unique):
    url, client = redis.url, redis.client
    if is_cluster:
        cluster = Cluster(start_redis)
        url, client = cluster.url, RedisCluster("127.0.0.1", cluster.masters[0].port, protocol=2)
    where = ["--url", url, "--prefix", unique]
    for number in range(600):
        value = write_as_0_1_0(client, unique, f"user{number}", ":fixed-window:1h:3", 2, 1000)
    write_as_0_1_0(client, unique, "%7Bspam%7D", ":fixed-window:1h:3", 0, 0, blocked_for=9000)
    write_as_0_1_0(client, unique, "user1", ":fixed-window:1h:4", 1, 1000)

    assert ratewell("rename", "3/hour", "sms", *where).stdout == (
        "Moved 601 keys from :fixed-window:1h:3 to sms:fixed-window:1h\n"
    )
    assert [line.split() for line in ratewell("counters", *where).stdout.splitlines()] == [
        ["COUNTER", "KEYS"],
        [":fixed-window:1h:4", "1"],
        ["sms:fixed-window:1h", "601"],
    ]
    last = f"{unique}v1:{{user599}}:sms:fixed-window:1h"
    assert client.get(last) == value
    assert 880 < client.ttl(last) <= 1000
    limiter = Limiter("3/hour", RedisStore(url, prefix=unique, timeout=10), name="sms")
    assert [limiter.take("user7").allowed for _ in range(2)] == [True, False]
    assert 8880 < limiter.take("{spam}").retry_after <= 9000
    assert "has no keys to move" in ratewell("rename", "3/hour", "sms", *where, status=1).stderr


@pytest.mark.parametrize("make", [Policy.fixed_window, Policy.token_bucket, Policy.sliding_window, Policy.sliding_log])
def test_usage_under_both_names_is_added_up(make, redis, unique, on_redis):
    store = RedisStore(redis.url, prefix=unique, timeout=10)
    old, new = (Limiter(make(10, 365 * 86_400), store, name=name) for name in ["old", "new name"])
    for limiter, key, units in [(old, "both", 3), (new, "both", 4), (old, "old", 5), (new, "blocked", 1)]:
        limiter.take(key, units)
    old.block("blocked", 600)

    (done,) = ratewell_json("rename", "old", "new name", *on_redis)["renamed"]
    assert (done["moved"], done["merged"]) == (1, 2)
    assert [new.peek(key).remaining for key in ["both", "old", "blocked"]] == [3, 5, 0]
    assert 480 < new.peek("blocked").retry_after <= 600
    assert [it["counter"] for it in ratewell_json("counters", *on_redis)["counters"]] == [done["to"]]


def test_an_endpoints_counter_moves_to_a_route_of_the_config(redis, unique, write_config):
    endpoint = ":fixed-window:1m:5@POST%20/login"
    write_as_0_1_0(redis.client, unique, "ip:203.0.113.7", endpoint, 5, 600)
    limit = {"enable": True, "algorithm": "fixed-window", "limit": 5, "window": "1m"}
    routes = [{"name": "login", "path": "/login", "rate_limit": [limit, {**limit, "key_type": "user", "window": "1h"}]}]
    config = write_config(cache={"url": redis.url, "prefix": unique, "timeout": 10}, routes=routes)

    assert ratewell_json("counters", config)["counters"] == [{"counter": endpoint, "keys": 1, "policy": None}]
    ratewell("rename", config, endpoint, "login")
    assert ratewell_json("counters", config)["counters"][0]["policy"] == "login (5/minute)"
    assert Gate.from_file(config).check(Request("POST", "/login", peer="203.0.113.7")).status_code == 429


def test_a_rate_finds_the_only_counter_that_has_it(redis, unique, on_redis):
    store = RedisStore(redis.url, prefix=unique, timeout=10)
    Limiter(Policy.token_bucket(5, 86_400), store).take("ada", 2)
    ratewell("rename", "5/day", "9/day", *on_redis)
    assert Limiter(Policy.token_bucket(9, 86_400), store).peek("ada").remaining == 7


def test_a_stack_moves_whole_and_a_limit_can_change(redis, unique, on_redis):
    store = RedisStore(redis.url, prefix=unique, timeout=10)
    Limiter("5/hour; 9/day", store).take("ada", 2)
    ratewell("rename", "5/hour; 9/day", "6/hour; 20/day", *on_redis)
    assert [it.remaining for it in Limiter("6/hour; 20/day", store).usage("ada")] == [4, 18]


@pytest.mark.parametrize(
    ("source", "destination", "cause"),
    [
        ("3/hour", "3/day", "one algorithm and window"),
        ("3/hour", "sms:token-bucket:1h", "one algorithm and window"),
        ("3/hour", "3 per hour", "already"),
        ("3/hour", " ", "not blank"),
        ("twins", "sms", "twins:fixed-window:1h@GET or twins:fixed-window:1h@POST"),
        ("4/hour", "sms", "has no keys"),
        ("3/hour", "daily", "is in use as daily:fixed-window:1d"),
        ("7/hour", "sms", ":sliding-window:1h:7 or :token-bucket:1h:7"),
    ],
)
def test_what_is_in_doubt_moves_nothing(source, destination, cause, redis, unique, on_redis):
    twins = ["twins:fixed-window:1h@GET", "twins:fixed-window:1h@POST", ":sliding-window:1h:7", ":token-bucket:1h:7"]
    for counter in [":fixed-window:1h:3", "daily:fixed-window:1d", *twins]:
        write_as_0_1_0(redis.client, unique, "ada", counter, 1, 1000)
    before = sorted(redis("KEYS", f"{unique}*"))
    assert cause in ratewell("rename", source, destination, *on_redis, status=1).stderr
    assert sorted(redis("KEYS", f"{unique}*")) == before


def test_an_endpoint_may_be_spelled_out(redis, unique, on_redis):
    write_as_0_1_0(redis.client, unique, "ip:203.0.113.7", ":fixed-window:1m:5@GET%20/%7Brest%3Apath%7D", 5, 600)
    old, new = (f":fixed-window:1m:5@GET {path}" for path in ["/{rest:path}", "/a/{rest:path}"])
    (done,) = ratewell_json("rename", old, new, *on_redis)["renamed"]
    assert (done["to"], done["moved"]) == (":fixed-window:1m:5@GET%20/a/%7Brest%3Apath%7D", 1)


def test_the_address_ceiling_moves_with_its_policy(redis, unique, on_redis, write_config):
    def check(name, api_key):
        limit = {"enable": True, "name": name, "limit": 1, "window": "1d", "key_type": "apikey", "address_ceiling": 2}
        config = write_config(cache={"url": redis.url, "prefix": unique, "timeout": 10}, rate_limit=limit)
        return Gate.from_file(config).check(Request("GET", "/", headers={"X-API-Key": api_key}, peer="203.0.113.7"))

    assert [check("old", api_key).allowed for api_key in "ab"] == [True, True]
    ratewell("rename", "old", "new", *on_redis)
    assert not check("new", "c").allowed
    assert ("new (address ceiling)", "ip:203.0.113.7") in [
        (row["policy"], row["key"]) for row in ratewell_json("top", *on_redis)["clients"]
    ]
    ratewell("reset", "ip:203.0.113.7", *on_redis)
    assert check("new", "c").allowed


def test_a_stall_does_not_end_it_halfway(redis, unique):
    for number in range(200):
        write_as_0_1_0(redis.client, unique, f"user{number}", ":fixed-window:1h:3", 2, 1000)
    proxy = Proxy(redis)
    proxy.holds_replies_from = b"RENAME"
    with ThreadPoolExecutor() as pool:
        renaming = pool.submit(ratewell_json, "rename", "3/hour", "sms", "--url", proxy.url, "--prefix", unique)
        assert proxy.is_holding.wait(30)
        proxy.holds_replies_from = None
        [done] = renaming.result()["renamed"]
    proxy.kill()
    assert (done["moved"], len(redis("KEYS", f"{unique}*:sms:*"))) == (200, 200)
