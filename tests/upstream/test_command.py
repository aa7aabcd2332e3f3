"""`ratewell top` and `reset`, on a Redis and on a shared store of the test's own."""

import json
import sys

import pytest
import requests

import ratewell.requests
from ratewell import DeadlineExceeded, RedisStore, SharedStore, Upstream

from harness.processes import run

TOKENS = {"x-ratelimit-limit-tokens": 60_000, "x-ratelimit-remaining-tokens": 60_000}
WINDOW = {"x-ratelimit-limit": 5000, "x-ratelimit-remaining": 4000, "x-ratelimit-reset": 900}


@pytest.fixture(params=["redis", "shared"])
def place(request, redis, unique):
    """A store, and the command's arguments for it."""
    if request.param == "redis":
        yield RedisStore(redis.url, prefix=unique, timeout=10), ["--url", redis.url, "--prefix", unique]
    else:
        yield SharedStore(unique), ["--server", unique]
        SharedStore.remove(unique)


def test_top_shows_what_was_learned_and_reset_forgets_it(place):
    store, target = place
    models, code = Upstream("models", store=store, timeout=1), Upstream("git hub", store=store)
    for api, key, status, headers in [
        (models, "large", 200, TOKENS),
        (models, "small", 429, {"retry-after": 59.99}),
        (code, "core", 200, WINDOW),
    ]:
        api.turn(key, 1).observe(status, headers)
    store.ping()

    def command(*words):
        return run([sys.executable, "-m", "ratewell", *words, *target]).stdout

    paused, window, bucket = json.loads(command("--json", "top"))["upstreams"]
    assert (paused["key"], paused["limits"], paused["pace"]) == ("small", [], 5) and 0 < paused["paused_for"] < 60
    assert (window["upstream"], window["limits"][0]["remaining"]) == ("git hub", 3950)
    assert bucket["limits"] == [
        {"unit": "tokens", "limit": 60_000, "remaining": 59_750, "period": 60, "reset_after": None}
    ]
    text = " ".join(command("top").split())
    assert "models large 60,000 tokens in 60s 59,750 not paused" in text and "no limit stated - paused for" in text

    with pytest.raises(DeadlineExceeded):
        models.turn("small")
    assert command("reset", "small").split()[3:] == ["models", "small", "forgotten"]
    assert command("reset", "git hub").count("forgotten") == 1
    assert [row["key"] for row in json.loads(command("--json", "top"))["upstreams"]] == ["large"]
    models.turn("small").release()


def test_reset_lists_the_keys_that_top_does(place, provider):
    store, target = place
    with requests.Session() as session:
        session.mount("http://", ratewell.requests.Adapter(Upstream("github", store=store, key="account")))
        session.get(f"{provider.url}/repos/a/b", headers={"x-api-key": provider.account(dialect="github")})
    store.ping()
    printed = run([sys.executable, "-m", "ratewell", "reset", "github", *target]).stdout
    assert printed.split()[3:] == ["github", "account/core", "forgotten"]
