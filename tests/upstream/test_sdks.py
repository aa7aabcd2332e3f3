"""The providers' own SDKs, through an upstream, before the stand-in."""

import asyncio
from dataclasses import dataclass

import httpx
import httpx2
import pytest

import ratewell.httpx
from ratewell import DeadlineExceeded, Policy, RedisStore, Upstream

from harness.processes import run

REFUSAL = [429, {"retry-after-ms": 20}]
CHAT = {"model": "m", "max_tokens": 100, "messages": [{"role": "user", "content": "hi"}]}


@dataclass
class Sdk:
    name: str
    package: object
    url: str

    def __post_init__(self):
        self.module = __import__(self.name)

    def create(self, api, token, is_async=False, **options):
        transport = (ratewell.httpx.AsyncTransport if is_async else ratewell.httpx.Transport)(api)
        http_client = (self.package.AsyncClient if is_async else self.package.Client)(transport=transport)
        kind = getattr(self.module, "Async" * is_async + {"openai": "OpenAI", "anthropic": "Anthropic"}[self.name])
        client = kind(base_url=self.url, api_key=token, http_client=http_client, **options)
        return (client.chat.completions if self.name == "openai" else client.messages).create

    def text(self, event):
        return (
            event.choices[0].delta.content if self.name == "openai" else getattr(getattr(event, "delta", 0), "text", "")
        )


@pytest.fixture(
    params=[("openai", httpx2), ("openai", httpx), ("anthropic", httpx2)], ids=lambda it: f"{it[0]}-{it[1].__name__}"
)
def sdk(request, provider):
    return Sdk(*request.param, provider.url)


def test_many_calls_and_streams_are_paced_and_none_is_refused(sdk, provider, unique):
    token, api = provider.account(dialect=sdk.name, requests=[1800, 60, 2]), Upstream(unique)

    async def main():
        create = sdk.create(api, token, is_async=True, max_retries=0)

        async def stream():
            return "".join([sdk.text(event) async for event in await create(**CHAT, stream=True)])

        return await asyncio.gather(*(stream() for _ in range(6)))

    assert asyncio.run(main()) == ["Hello there"] * 6
    assert "".join(map(sdk.text, sdk.create(api, token)(**CHAT, stream=True))) == "Hello there"
    assert provider.statuses(token) == [200] * 7


def test_the_sdk_retries_a_failure_but_not_a_refusal_that_we_have(sdk, provider, unique):
    api = Upstream(unique, retries=1)
    token = provider.account(script=[[500, {"retry-after-ms": 1}], REFUSAL])
    assert sdk.create(api, token)(**CHAT).model == "m"
    assert provider.statuses(token) == [500, 429, 200]

    token = provider.account(script=[REFUSAL] * 9)
    with pytest.raises(sdk.module.RateLimitError, match="Not now"):
        sdk.create(api, token)(**CHAT)
    assert provider.statuses(token) == [429] * 2


def test_a_timeout_is_a_timeout_whoever_it_belongs_to(sdk, provider, unique):
    token = provider.account(script=[[429, {"retry-after": 50}]])
    with pytest.raises(sdk.module.APITimeoutError) as raised:
        sdk.create(Upstream(unique, timeout=5), token, max_retries=0)(**CHAT)
    assert isinstance(raised.value.__cause__, DeadlineExceeded)

    slow = provider.account(latency=5)
    with pytest.raises(sdk.module.APITimeoutError):
        sdk.create(Upstream(unique), slow, max_retries=0, timeout=httpx2.Timeout(20, read=0.1))(**CHAT)
    assert (len(provider.calls(token)), len(provider.calls(slow))) == (1, 1)


def test_a_call_that_is_larger_than_the_apps_own_limit_is_sent(sdk, provider, unique):
    api = Upstream(unique, Policy.token_bucket(50, 600).named("tokens"), timeout=5)
    create = sdk.create(api, provider.account(), max_retries=0)
    assert create(**CHAT).model == "m"
    with pytest.raises(sdk.module.APITimeoutError):
        create(**CHAT)


def test_a_call_that_is_cancelled_while_it_waits_is_never_sent(sdk, provider, unique):
    token, api = provider.account(dialect="ietf", requests=[1, 50]), Upstream(unique)

    async def main():
        create = sdk.create(api, token, is_async=True)
        await create(**CHAT)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(create(**CHAT), 0.05)
        await api.reset_async()
        await asyncio.sleep(0.02)

    asyncio.run(main())
    assert provider.statuses(token) == [200]


def test_a_stream_that_is_left_early_frees_its_slot(sdk, provider, unique, monkeypatch):
    monkeypatch.setattr("ratewell._abandoned._SHORTEST_PAUSE", 0.05)
    monkeypatch.setattr("ratewell._abandoned._PAUSE_FOR_EACH_SECOND_COLLECTING", 0)
    token, api = provider.account(dialect=sdk.name), Upstream(unique, Policy.concurrent(1), timeout=30)

    async def main():
        create = sdk.create(api, token, is_async=True, max_retries=0)
        async with await create(**CHAT, stream=True) as closed:
            async for _ in closed:
                break
        async for _ in await create(**CHAT, stream=True):
            break
        await create(**CHAT)

    asyncio.run(main())
    create = sdk.create(api, token, max_retries=0)
    for _ in create(**CHAT, stream=True):
        break
    create(**CHAT)
    assert provider.statuses(token) == [200] * 5


def test_node_with_its_sdks_and_with_what_python_has_learned(provider, redis, unique):
    token = provider.account(tokens=[120, 600])
    api = Upstream("shared", store=RedisStore(redis.url, prefix=unique, timeout=10))
    Sdk("openai", httpx2, provider.url).create(api, token)(**CHAT)
    api.store.ping()
    settings = [f"PROVIDER={provider.url}", f"REDIS_URL={redis.url}", f"PREFIX={unique}", f"SPENT={token}"]
    run(["env", *settings, "node", "--test", "tests/upstream/fetch.mjs"])
