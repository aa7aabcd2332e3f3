"""Callbacks, in every Python adapter."""

import asyncio
import json

import django.core.exceptions
import django.http
import django.urls
import fastapi
import flask
import httpx
import pytest
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.test import override_settings

import ratewell.asgi
import ratewell.fastapi
import ratewell.flask
import ratewell.wsgi
from ratewell import ConfigError, Gate, MemoryStore, Policy

URLS = (django.urls.path("", lambda request: django.http.HttpResponse("ok")),)


class Adapter:
    def __init__(self, name):
        self.name = name

    def serve(self, limit, **options):
        """A function that requests `/` as a user."""
        if self.name.startswith("django"):
            with override_settings(RATEWELL={"limit": limit, **options}):
                app = ASGIHandler() if self.name == "django-async" else WSGIHandler()
        elif self.name in ["flask", "wsgi"]:
            app = flask.Flask(__name__)
            app.testing = True
            app.get("/")(lambda: "ok")
            if self.name == "flask":
                ratewell.flask.RateLimit(app, limit, **options)
            else:
                app = ratewell.wsgi.RateLimitMiddleware(app, limit, **options)
        else:
            app = fastapi.FastAPI()
            app.get("/")(lambda: "ok")
            if self.name == "fastapi":
                ratewell.fastapi.RateLimit(app, limit, **options)
            else:
                app = ratewell.asgi.RateLimitMiddleware(app, limit, **options)

        def get(user=""):
            if self.name in ["flask", "wsgi", "django"]:
                return httpx.Client(transport=httpx.WSGITransport(app)).get("http://app/", headers={"user": user})
            client = httpx.AsyncClient(transport=httpx.ASGITransport(app))
            return asyncio.run(client.get("http://app/", headers={"user": user}))

        return get

    def user(self, request):
        if self.name == "wsgi":
            return request["HTTP_USER"]
        return dict(request["headers"])[b"user"].decode() if self.name == "asgi" else request.headers["user"]

    def response(self, text, status):
        if self.name.startswith("django"):
            return django.http.HttpResponse(text, status=status, content_type="text/x-own")
        kind = flask.Response if self.name in ["flask", "wsgi"] else fastapi.Response
        return kind(text, status, {"Content-Type": "text/x-own"})


@pytest.fixture(params=["flask", "wsgi", "django", "django-async", "fastapi", "asgi"])
def adapter(request):
    with override_settings(ROOT_URLCONF=URLS, DEBUG_PROPAGATE_EXCEPTIONS=True):
        yield Adapter(request.param)


def test_the_key_is_the_apps_and_without_one_the_address(adapter):
    get = adapter.serve("1/hour", key=adapter.user)
    assert [get(user).status_code for user in ["a", "b", "a", "", " "]] == [200, 200, 429, 200, 429]


def test_each_customer_gets_their_plan(adapter):
    plans = {"paid": Policy.fixed_window(50, 60), "staff": []}
    get = adapter.serve("1/hour", policy=lambda request: plans.get(adapter.user(request)))
    assert [get(user).headers.get("X-RateLimit-Limit") for user in ["paid", "free", "staff"]] == ["50", "1", None]


def test_cost_and_skip(adapter):
    get = adapter.serve("10/hour", cost=lambda request: len(adapter.user(request)), skip=lambda r: not adapter.user(r))
    assert [get(user).headers.get("X-RateLimit-Remaining") for user in ["four", "", "a"]] == ["6", None, "5"]


def test_the_app_may_write_the_refusal(adapter, still_store):
    get = adapter.serve(
        "1/hour", store=still_store, on_refusal=lambda _, verdict: adapter.response(verdict.decision.policy, 420)
    )
    get()
    refusal = get()
    assert (refusal.status_code, refusal.text, refusal.headers["Retry-After"]) == (420, "global", "3600")
    assert refusal.headers["Content-Type"] == "text/x-own"


@pytest.mark.parametrize("callback", ["key", "policy", "cost", "skip"])
def test_a_callback_that_raises_is_no_free_pass(adapter, callback):
    get = adapter.serve("1/hour", **{callback: lambda _: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        get()
    assert get().status_code == 429


def test_an_answer_that_makes_no_sense_is_no_free_pass(adapter):
    get = adapter.serve("1/hour", cost=lambda _: -1)
    with pytest.raises(ConfigError, match="cost"):
        get()
    assert get().status_code == 429


def test_a_key_of_the_wrong_json_type_is_counted_by_address(adapter):
    get = adapter.serve("5/hour", key=lambda request: json.loads(adapter.user(request)))
    keys = ["[1]", "[2]", '{"a": "b"}', '{"global": []}', "1.5", "true"]
    assert [get(key).status_code for key in keys] == [200] * 5 + [429]


@pytest.mark.parametrize(
    ("answer", "text"), [(None, "Too Many Requests"), ("later", "later"), ({"a": 1}, '{"a":1}'), (200, "made")]
)
def test_a_refusal_ends_as_one_whatever_on_refusal_gives(adapter, still_store, answer, text):
    get = adapter.serve(
        "1/hour", store=still_store, on_refusal=lambda *_: adapter.response("made", 200) if answer == 200 else answer
    )
    get()
    refusal = get()
    assert (refusal.status_code, refusal.headers.get_list("Retry-After")) == (429, ["3600"])
    assert "".join(refusal.text.split()) == "".join(text.split())


@pytest.mark.parametrize("on_refusal", [lambda *_: 1 / 0, lambda *_: 7], ids=["raises", "gives nonsense"])
def test_an_on_refusal_that_fails_is_logged_and_ends_in_the_usual_429(adapter, on_refusal, caplog):
    refusal = adapter.serve("0/hour", on_refusal=on_refusal)()
    assert (refusal.status_code, refusal.text) == (429, "Too Many Requests")
    assert caplog.text.count("on_refusal failed") == 1


def test_on_refusal_may_redirect(adapter):
    refusal = adapter.serve("0/hour", on_refusal=lambda *_: adapter.response("elsewhere", 302))()
    assert (refusal.status_code, refusal.text) == (302, "elsewhere")


def test_on_refusal_may_raise_the_frameworks_exception(adapter, still_store):
    def refuse(*_):
        if adapter.name.startswith("django"):
            raise django.core.exceptions.PermissionDenied
        raise fastapi.HTTPException(403) if adapter.name in ["fastapi", "asgi"] else flask.abort(403)

    get = adapter.serve("1/hour", store=still_store, on_refusal=refuse)
    assert [(each.status_code, each.headers.get("Retry-After")) for each in (get(), get())] == [
        (200, None),
        (403, "3600"),
    ]


def test_name_and_methods(adapter):
    get = adapter.serve("1/hour", name="api", methods=["GET"], header_style="draft-10")
    assert get().headers["RateLimit-Policy"] == '"api";q=1;w=3600'
    assert "RateLimit" not in adapter.serve("1/hour", methods="POST", header_style="draft-10")().headers


@pytest.mark.parametrize("is_behind_lambda", [False, True])
def test_async_callbacks_are_awaited_or_refused(adapter, is_behind_lambda):
    async def never(_):
        return False

    get = adapter.serve("1/hour", skip=(lambda request: never(request)) if is_behind_lambda else never)
    if adapter.name == "wsgi":
        with pytest.raises(ConfigError, match="async"):
            get()
    else:
        assert [get().status_code for _ in range(2)] == [200, 429]


def test_the_manual_clock_and_gate_settings(adapter, clock):
    get = adapter.serve("1/minute", store=MemoryStore(clock=clock), header_style="draft-10")
    assert [get().status_code for _ in range(2)] == [200, 429]
    clock.advance(60)
    assert get().headers["RateLimit"] == '"global";r=0;t=60'


@pytest.mark.parametrize(
    ("limit", "options", "cause"),
    [
        ("1/fortnight", {}, "fortnight"),
        ({"limit": "1/hour"}, {}, "goes under rate_limit"),
        ("1/hour", {"key_func": print}, "key_func"),
        ("1/hour", {"key": "apikey"}, "function"),
        (Gate("1/hour"), {"store": MemoryStore()}, "given to the Gate"),
    ],
)
def test_mistakes_are_raised_at_set_up(adapter, limit, options, cause):
    with pytest.raises(ConfigError, match=cause):
        adapter.serve(limit, **options)


def test_a_plan_of_nothing_refuses_and_a_cost_of_nothing_is_free(adapter):
    assert adapter.serve("5/hour", policy=lambda _: "0/minute")().status_code == 429
    get = adapter.serve("1/hour", cost=lambda _: 0)
    assert [get().status_code for _ in range(2)] == [200, 200]


def test_a_slot_comes_back_with_the_response(adapter):
    get = adapter.serve(Policy.concurrent(1))
    assert [get().status_code for _ in range(3)] == [200] * 3
