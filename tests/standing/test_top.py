"""`top` gives each key's true limit, in the app and in the command."""

import pytest

from ratewell import ConfigError, Gate, Limiter, Policy, RedisStore, Request

from harness.command import ratewell, ratewell_json

FREE, PRO = (Policy.fixed_window(limit, "1h").named("api") for limit in (5, 20))
REQUEST = Request("GET", "/", peer="203.0.113.7")
TOKEN = "sk_live_4eC39HqLyjWDarjtT1zdp7dc"


def serve(gate):
    gate.expect_plans()
    for key, plan, requests in [("free", FREE, 6), ("pro", PRO, 4), ("busy", PRO, 15), ("upgraded", FREE, 4)]:
        for _ in range(requests):
            gate.check(REQUEST, key=key, policy=plan)
    gate.check(REQUEST, key="upgraded", policy=PRO)


def test_each_key_has_the_limit_of_its_own_plan(store):
    gate = Gate([], store=store, show_keys=True)
    serve(gate)
    rows = [(row.key, row.used, row.limit, row.refused) for row in gate.top()]
    assert rows == [("free", 5, 5, True), ("busy", 15, 20, False)]


def test_it_shows_blocks_and_overrides_with_their_ends_and_they_crowd_out_no_busy_key(store):
    gate = Gate(FREE, store=store, show_keys=True)
    gate.block("ip:198.51.100.0/24", 600)
    gate.block("thief", 60)
    gate.override("acme", 8, "1d")
    gate.override("idle", 9, "2d")
    gate.check(REQUEST, key="acme", cost=6)
    rows = {row.key: (row.limit, row.blocked_for, row.overridden_for) for row in gate.top()}
    assert rows == {
        "ip:198.51.100.0/24": (5, 600, None),
        "thief": (5, 60, None),
        "acme": (8, None, 86_400),
        "idle": (9, None, 172_800),
    }
    assert [row.key for row in gate.top(1)] == ["acme"]


@pytest.mark.parametrize("show_keys", [False, True])
def test_a_keys_text_is_stored_only_if_it_is_to_be_shown(show_keys, redis, unique):
    gate = Gate("1/hour", store=RedisStore(redis.url, prefix=unique, timeout=10), show_keys=show_keys)
    for key in ["ada@example.com", "ip:looks-typed", TOKEN]:
        gate.check(REQUEST, key=key)
    gate.block("ada@example.com", 60)
    ratewell("block", "--url", redis.url, "--prefix", unique, TOKEN, 60)
    shown = {row.key for row in gate.top()}
    assert len(shown) == 3
    assert ({"ada@example.com", "app:ip:looks-typed"} <= shown) is show_keys
    assert all(gate.usage(key)[0].remaining == 0 for key in shown)

    def content(key):
        return redis("GET", key) if redis("TYPE", key) == b"string" else b"".join(redis("ZRANGE", key, 0, -1))

    stored = b"".join(key + content(key) for key in redis("KEYS", f"{unique}*"))
    assert (b"ada@" in stored, TOKEN.encode() in stored) == (show_keys, False)


def test_the_command_needs_only_the_url(redis, unique):
    where = ["--url", redis.url, "--prefix", unique]
    gate = Gate([], store=RedisStore(redis.url, prefix=unique, timeout=10), show_keys=True, name="shop")
    serve(gate)

    def rows():
        return [(it["key"], it["used"], it["limit"], it["allowed"]) for it in ratewell_json("top", *where)["clients"]]

    gate.usage("free")
    assert rows() == [("free", 5, 5, False), ("busy", 15, 20, True)]
    assert ratewell("override", *where, "free", "1,000", "7d").stdout == "free has a limit of 1,000 for 604800s\n"
    assert gate.usage("free", FREE)[0].remaining == 995
    assert ratewell("override", *where, "free", "none").stdout == "free has its usual limit\n"
    blocked = ratewell("block", *where, "ip:203.0.113.0/24", "15m")
    assert (blocked.stdout, blocked.stderr) == ("ip:203.0.113.0/24 is blocked for 900s\n", "")
    assert [each.allowed for each in gate.usage("ip:203.0.113.7", PRO)] == [False]
    assert "part of a network" in ratewell("reset", *where, "ip:203.0.113.7").stderr
    ratewell("reset", *where, "ip:203.0.113.0/24")
    assert rows() == [("free", 5, 5, False), ("busy", 15, 20, True)]


def test_the_command_reaches_a_limiter_and_a_limit_with_no_name(redis, unique):
    where, store = ["--url", redis.url, "--prefix", unique], RedisStore(redis.url, prefix=unique, timeout=10)
    gate = Gate("2/hour", store=store)
    gate.check(REQUEST, key="acme")
    ratewell("override", *where, "acme", 50, "1h")
    assert gate.usage("acme")[0].limit == 50

    limiter = Limiter("3/hour", store, name="sms")
    ratewell("block", *where, "+15550100", "1h")
    gate.usage("acme")
    assert not limiter.take("+15550100").allowed
    assert limiter.reset("+15550100").allowed
    assert limiter.take("+15550100").allowed

    ratewell("reset", *where, "+15550100")
    gate.block("eve", 60)
    assert {row["allowed"] for row in ratewell_json("usage", *where, "eve")["policies"]} == {False}
    gate.reset("eve")

    ratewell("block", *where, "user:42", "1h")
    assert [gate.usage("app:user:42")[0].allowed, limiter.peek("user:42").allowed] == [False, False]
    ratewell("reset", *where, "user:42")
    ratewell("block", *where, "bob", "1h")
    (row,) = [row for row in ratewell_json("top", *where)["clients"] if row["blocked_for"]]
    ratewell("reset", *where, row["key"])
    assert [gate.usage("bob")[0].allowed, limiter.peek("bob").allowed] == [True, True]


def test_no_number_of_plans_makes_a_reset_miss_in_silence():
    gate = Gate([])
    gate.expect_plans()
    for number in range(17_500):
        gate.check(REQUEST, key=number, policy=f"{number + 1}/hour")
    assert gate.usage(17_499, "17500/hour")[0].remaining == 17_499
    gate.reset("app:17499")
    assert gate.usage(17_499, "17500/hour")[0].remaining == 17_500
    with pytest.raises(ConfigError, match="pass the client's plan"):
        gate.reset("app:0")


def test_with_a_url_alone_a_blocked_customer_is_listed_once(redis, unique):
    flags = ["--url", redis.url, "--prefix", unique]
    Limiter("5/hour", RedisStore(redis.url, prefix=unique, timeout=10), name="sms").take("ada", 4)
    for key in ["ada", "idle", TOKEN]:
        ratewell("block", *flags, key, "1h")
    assert len(ratewell_json("top", *flags)["clients"]) == 3
    assert [row["key"] for row in ratewell_json("reset", *flags, "idle")["policies"]] == ["idle"]
    [row] = ratewell_json("reset", *flags, TOKEN)["policies"]
    assert TOKEN not in row["key"]


def test_with_a_url_alone_an_idle_tokens_override_is_shown(redis, unique):
    limiter = Limiter("5/hour", RedisStore(redis.url, prefix=unique, timeout=10), name="sms")
    limiter.take("ada")
    limiter.override(TOKEN, 50, "1h")
    rows = ratewell_json("usage", "--url", redis.url, "--prefix", unique, TOKEN)["policies"]
    assert 50 in [row["limit"] for row in rows]
