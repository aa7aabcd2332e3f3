"""Every transport, before the stand-in provider."""

import asyncio
import contextlib
import io
import json
from dataclasses import dataclass

import aiohttp
import httpx
import httpx2
import pytest
import requests

import ratewell.aiohttp
import ratewell.httpx
import ratewell.requests
from ratewell import ConfigError, DeadlineExceeded, MemoryStore, Policy, RedisStore, Upstream

from harness.processes import free_port, run

REFUSAL = [429, {"retry-after-ms": 20}]


@dataclass
class Client:
    """`open` gives a response whose body has yet to be read."""

    open: object
    timeout: type
    broken: type

    def post(self, url, token, body=b"", **headers):
        with self.open(url, {"authorization": f"Bearer {token}", **headers}, body) as (status, response_headers):
            return status, response_headers.get("x-should-retry")


@contextlib.contextmanager
def blocking_httpx(package, api):
    with package.Client(transport=ratewell.httpx.Transport(api)) as client:

        @contextlib.contextmanager
        def open(url, headers, body):
            with client.stream("POST", url, headers=headers, content=body) as response:
                yield response.status_code, response.headers

        yield Client(open, package.TimeoutException, package.TransportError)


@contextlib.contextmanager
def blocking_requests(api):
    with requests.Session() as session:
        session.mount("http://", ratewell.requests.Adapter(api))

        @contextlib.contextmanager
        def open(url, headers, body):
            with session.post(url, headers=headers, data=body, stream=True) as response:
                yield response.status_code, response.headers

        yield Client(open, requests.Timeout, requests.ConnectionError)


@contextlib.contextmanager
def on_a_loop(make_client, request, timeout, broken):
    loop = asyncio.new_event_loop()

    async def call(function):
        return function()

    @contextlib.contextmanager
    def entered(make):
        manager = loop.run_until_complete(call(make))
        value = loop.run_until_complete(manager.__aenter__())
        yield value
        loop.run_until_complete(manager.__aexit__(None, None, None))

    async def chunks(file):
        yield file.read()

    @contextlib.contextmanager
    def open(url, headers, body):
        with entered(lambda: request(client, url, headers, body if isinstance(body, bytes) else chunks(body))) as it:
            yield getattr(it, "status", None) or it.status_code, it.headers

    with contextlib.closing(loop), entered(make_client) as client:
        yield Client(open, timeout, broken)


def async_httpx(package, api):
    return on_a_loop(
        lambda: package.AsyncClient(transport=ratewell.httpx.AsyncTransport(api)),
        lambda client, url, headers, body: client.stream("POST", url, headers=headers, content=body),
        package.TimeoutException,
        package.TransportError,
    )


def async_aiohttp(api):
    return on_a_loop(
        lambda: aiohttp.ClientSession(middlewares=[ratewell.aiohttp.middleware(api)]),
        lambda client, url, headers, body: client.post(url, headers=headers, data=body),
        TimeoutError,
        aiohttp.ClientError,
    )


CLIENTS = {
    "httpx": lambda api: blocking_httpx(httpx, api),
    "httpx2": lambda api: blocking_httpx(httpx2, api),
    "async httpx": lambda api: async_httpx(httpx, api),
    "async httpx2": lambda api: async_httpx(httpx2, api),
    "requests": blocking_requests,
    "aiohttp": async_aiohttp,
}


@pytest.fixture(params=CLIENTS)
def client_of(request):
    with contextlib.ExitStack() as stack:
        yield lambda api: stack.enter_context(CLIENTS[request.param](api))


@pytest.fixture
def plain():
    """One client, for what does not depend on it."""
    with contextlib.ExitStack() as stack:
        yield lambda api: stack.enter_context(blocking_requests(api))


def chat(model, max_tokens=1, text=""):
    return json.dumps({"model": model, "max_tokens": max_tokens, "messages": [{"content": text}]}).encode()


def is_held(client, *arguments, **headers):
    try:
        client.post(*arguments, **headers)
    except DeadlineExceeded:
        return True
    return False


def test_only_a_refused_call_whose_body_is_at_hand_is_sent_again(client_of, provider, unique):
    client = client_of(Upstream(unique, retries=1))
    for script, body, answer, sizes in [
        ([REFUSAL], b"abc", (200, None), [3, 3]),
        ([REFUSAL] * 2, b"", (429, "false"), [0, 0]),
        ([REFUSAL], io.BytesIO(b"abc"), (429, None), [3]),
        ([[503, {"retry-after": 0}]], b"", (503, None), [0]),
        ([[403, {}]], b"", (403, None), [0]),
    ]:
        token = provider.account(script=script)
        assert client.post(provider.url, token, body) == answer
        assert [call["bytes"] for call in provider.calls(token)] == sizes
    token = provider.account(script=["drop"])
    with pytest.raises(client.broken):
        client.post(provider.url, token)
    assert len(provider.calls(token)) == 1


def test_our_timeout_is_also_the_clients_own(client_of, provider, unique):
    client, token = client_of(Upstream(unique, timeout=5)), provider.account(dialect="ietf", requests=[2, 50])
    assert [client.post(provider.url, token)[0] for _ in range(2)] == [200, 200]
    with pytest.raises(DeadlineExceeded, match="passes the timeout") as raised:
        client.post(provider.url, token)
    assert isinstance(raised.value, client.timeout)
    assert provider.statuses(token) == [200, 200]


def test_a_slot_is_held_until_the_body_has_ended(client_of, provider, unique):
    client, token = client_of(Upstream(unique, Policy.concurrent(1), timeout=0)), provider.account()
    with client.open(provider.url, {"x-api-key": token, "x-pause": "5"}, b'{"stream": true}'):
        assert is_held(client, provider.url, token)
    assert [client.post(provider.url, token)[0] for _ in range(2)] == [200, 200]


DIALECTS = ["openai", "azure", "anthropic", "github", "discord", "shopify", "ietf", "ietf-early", "generic"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_call_is_sent_that_would_be_refused(dialect, plain, provider, unique):
    client, token = plain(Upstream(unique, timeout=0)), provider.account(dialect=dialect, requests=[4, 600])
    assert [is_held(client, provider.url, token) for _ in range(6)][-1]
    assert provider.statuses(token) in ([200] * 3, [200] * 4)


def test_each_credential_and_model_has_its_own_tokens(plain, provider, unique):
    client = plain(Upstream(unique, timeout=1))
    one, other = (provider.account(tokens=[1000, 600]) for _ in range(2))
    assert not is_held(client, provider.url, one, chat("large", 700))
    assert is_held(client, provider.url, one, chat("large", 400))
    assert is_held(client, provider.url, one, chat("large", text="word " * 400))
    assert not is_held(client, provider.url, one, chat("large", 200))
    assert not is_held(client, provider.url, one, chat("small", 700))
    assert not is_held(client, provider.url, other, chat("large", 700))


def test_a_credential_may_be_in_the_query(unique):
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "50"}
    inner = httpx.MockTransport(lambda request: httpx.Response(200, headers=spent))
    one, other = "AIza0123456789abcdef", "AIza9876543210abcdef"
    with httpx.Client(transport=ratewell.httpx.Transport(Upstream(unique, timeout=0), inner)) as client:
        queries = [f"key={one}", f"page=2&apiKey={one}", f"key={other}", "key=colour", "key=size"]
        assert [is_held(client, f"http://127.0.0.1/?{query}") for query in queries] == [False, True, False, False, True]
        with pytest.raises(DeadlineExceeded):
            client.get("http://127.0.0.1/", headers={"x-goog-api-key": one})


def test_key_and_cost_may_be_functions_of_the_request(plain, provider, unique):
    api = Upstream(unique, timeout=1, key=lambda it: it.headers["x-tag"], cost=lambda it: {"tokens": int(it.body)})
    client, token = plain(api), provider.account(tokens=[1000, 600, 100])
    held = [is_held(client, provider.url, token, cost, **{"x-tag": key}) for key, cost in [("a", b"1"), ("a", b"500")]]
    assert [*held, is_held(client, provider.url, token, b"500", **{"x-tag": "b"})] == [False, True, False]


def test_a_spent_bucket_holds_up_no_other_and_callers_that_came_early_wait_for_their_own(provider, unique):
    token, api = provider.account(dialect="github", requests=[3, 600]), Upstream(unique, timeout=20)

    async def main():
        headers, transport = {"authorization": f"token {token}"}, ratewell.httpx.AsyncTransport(api)
        async with httpx.AsyncClient(base_url=provider.url, headers=headers, transport=transport) as client:
            for path in ["/search/code", "/repos/a/b", "/users/a"]:
                answers = await asyncio.gather(*(client.get(path) for _ in range(8)), return_exceptions=True)
                assert {type(it).__name__ for it in answers} <= {"Response", "DeadlineExceeded"}

    asyncio.run(main())
    calls = [(call["path"].split("/")[1], call["status"]) for call in provider.calls(token)]
    # Only an answer can show that /users is counted with /repos.
    assert calls == [("search", 200)] * 3 + [("repos", 200)] * 3 + [("users", 403)]


def test_callers_who_came_before_their_bucket_was_known_move_on_together(plain, provider, unique):
    api = Upstream(unique, key="account", timeout=0)
    assert not is_held(plain(api), f"{provider.url}/repos/a/b", provider.account(dialect="github"))
    # One at a time, each would take a round trip to Redis.
    assert len([api.turn() for _ in range(50)]) == 50


def test_another_process_knows_which_bucket_is_spent(plain, provider, redis, unique):
    token = provider.account(dialect="github", requests=[1, 50])
    api = Upstream("github", store=RedisStore(redis.url, prefix=unique, timeout=10))
    assert plain(api).post(f"{provider.url}/search/code", token) == (200, None)
    api.store.ping()
    code = f"""
        import {{ RedisStore, Upstream }} from 'ratewell'
        const store = new RedisStore('{redis.url}', {{ prefix: '{unique}', timeout: 10 }})
        for (const path of ['search/issues', 'repos/a/b']) {{
          const api = new Upstream('github', {{ store, timeout: 5 }})
          const call = api.fetch(`{provider.url}/${{path}}`, {{ headers: {{ authorization: 'Bearer {token}' }} }})
          console.log(await call.then((response) => response.status, (error) => error.name))
        }}
    """
    assert run(["node", "--input-type=module", "-e", code]).stdout.split() == ["DeadlineExceeded", "200"]
    assert provider.statuses(token) == [200, 200]


def test_a_scope_ranks_the_calls_made_inside_it(provider, unique):
    token, api = provider.account(), Upstream(unique, Policy.concurrent(1), key="all")

    async def main():
        async with aiohttp.ClientSession(middlewares=[ratewell.aiohttp.middleware(api)]) as session:

            async def get(tag):
                async with session.get(provider.url, headers={"x-api-key": token, "x-tag": tag}) as response:
                    await response.read()

            tasks = []
            async with api.turn_async() as turn:
                turn.observe(200, {})
                for tag, count in [("batch", 3), ("chat", 2)]:
                    with api.scope(group=tag):
                        tasks += [asyncio.create_task(get(tag)) for _ in range(count)]
                with api.scope(priority=1), api.scope(group="any"):
                    tasks += [asyncio.create_task(get(tag)) for tag in ["cancelled", "urgent"]]
                await asyncio.sleep(0)
                tasks.pop(-2).cancel()
                await asyncio.sleep(0)
            await asyncio.gather(*tasks)

    asyncio.run(main())
    assert [call["tag"] for call in provider.calls(token)] == ["urgent", "batch", "chat", "batch", "chat", "batch"]


def test_no_credential_reaches_redis_or_the_log(plain, provider, redis, unique, caplog):
    store, token = (
        RedisStore(redis.url, prefix=unique, timeout=10),
        provider.account(script=[[429, {"retry-after": 90}]] * 2),
    )
    for key in [None, token]:
        url = provider.url.replace("//", "//ada:secret@") + f"/{token}?key={token}"
        assert is_held(plain(Upstream("api", store=store, key=key, timeout=1)), url, token, **{"x-api-key": token})
    keys = b" ".join(redis.client.keys(f"{unique}*")).decode()
    assert keys.count(":pace") >= 2
    assert caplog.text.count("so its calls wait 90s") == 2
    assert not any(secret in keys + caplog.text for secret in [token[:12], token[-12:], "secret"])


def test_credentials_that_keep_changing_come_to_share_their_hosts_key(unique, caplog):
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "50"}
    inner = httpx.MockTransport(lambda request: httpx.Response(200, headers=spent))
    transport = ratewell.httpx.Transport(Upstream(unique, store=MemoryStore(), timeout=0), inner)

    def send(number):
        transport.handle_request(httpx.Request("GET", "http://127.0.0.1/", headers={"x-api-key": str(number)}))

    for number in range(1001):
        send(number)
    with pytest.raises(DeadlineExceeded):
        send(1001)
    assert caplog.text.count("give it a `key`") == 1


def test_the_environments_proxy_is_still_used(provider, unique, monkeypatch):
    token = provider.account()
    monkeypatch.setenv("http_proxy", provider.url)
    monkeypatch.delenv("no_proxy", raising=False)
    with blocking_httpx(httpx2, Upstream(unique)) as client:
        assert client.post(f"http://127.0.0.1:{free_port()}/", token) == (200, None)


def test_calls_are_paced_from_the_providers_answers_while_redis_is_down(plain, provider, start_redis, unique):
    redis, token = start_redis(), provider.account(dialect="ietf", requests=[6, 50])
    client = plain(Upstream(unique, store=RedisStore(redis.url), timeout=5))
    assert [is_held(client, provider.url, token) for _ in range(2)] == [False] * 2
    redis.kill()
    assert [is_held(client, provider.url, token) for _ in range(5)] == [False] * 4 + [True]
    assert provider.statuses(token) == [200] * 6


def test_a_reset_wakes_those_who_wait(make_store, unique):
    api = Upstream(unique, store=make_store())
    with api.turn() as turn:
        assert turn.observe(429, [("Retry-After", 50)])

    async def main():
        waiting = asyncio.create_task(api.turn_async())
        await asyncio.sleep(0.02)
        assert not waiting.done()
        await api.reset_async()
        await asyncio.wait_for(waiting, 20)

    asyncio.run(main())


def test_slips_are_config_errors():
    for slip in [
        lambda: Upstream("api", retries=-1),
        lambda: Upstream("api", "fast"),
        lambda: Upstream("api").scope(priority="high").__enter__(),
        lambda: Upstream("api").turn("key", {"words": 1}),
        lambda: ratewell.httpx.Transport("api"),
    ]:
        with pytest.raises(ConfigError):
            slip()
