import asyncio
import functools
import types

import pytest
from asgiref.sync import async_to_sync
from django.conf.urls.i18n import i18n_patterns
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpResponse, StreamingHttpResponse
from django.test import AsyncClient, Client, RequestFactory, override_settings
from django.urls import include, path
from django.utils.decorators import method_decorator
from django.views import View
from ninja import NinjaAPI
from ninja.security import APIKeyHeader
from rest_framework import authentication, decorators, exceptions, permissions, routers, viewsets
from rest_framework.response import Response
from rest_framework.views import APIView

import ratewell.django
from ratewell import ConfigError, Gate, MemoryStore, Policy
from ratewell.django import exempt, limit
from ratewell.drf import RateLimitThrottle, throttle

OURS = "ratewell.django.RateLimitMiddleware"
CORS = "corsheaders.middleware.CorsMiddleware"
LOCALE = "django.middleware.locale.LocaleMiddleware"


class Site:
    def __init__(self, is_async):
        self.client = AsyncClient() if is_async else Client()
        self.send = async_to_sync(self._send_async) if is_async else self.client.generic

    async def _send_async(self, *arguments, **options):
        return await self.client.generic(*arguments, **options)

    def get(self, url, method="GET", **headers):
        return self.send(method, url, headers=headers)

    def statuses(self, count, url, method="GET", **headers):
        return [self.get(url, method, **headers).status_code for _ in range(count)]

    def admitted(self, url, method="GET", **headers):
        return sum(status != 429 for status in self.statuses(8, url, method, **headers))


@pytest.fixture(params=["wsgi", "asgi"])
def serve(request):
    overrides = []

    def serve(setting, *patterns, middleware=(OURS,), handler429=None, **settings):
        urls = types.ModuleType("urls")
        urls.urlpatterns, urls.handler429 = list(patterns), handler429
        overrides.append(override_settings(RATEWELL=setting, ROOT_URLCONF=urls, MIDDLEWARE=middleware, **settings))
        overrides[-1].enable()
        return Site(request.param == "asgi")

    yield serve
    for each in reversed(overrides):
        each.disable()


def view():
    return lambda request, **_: HttpResponse("ok")


def login_required(view):
    @functools.wraps(view)
    def checked(request):
        request.account = request.headers.get("user")
        return view(request) if request.account else HttpResponse(status=401)

    return checked


class ByHeader(authentication.BaseAuthentication):
    def authenticate(self, request):
        if request.headers.get("user") == "wrong":
            raise exceptions.AuthenticationFailed
        if "user" in request.headers:
            return types.SimpleNamespace(pk=request.headers["user"], is_authenticated=True, is_active=True), None


class Api(APIView):
    authentication_classes = (ByHeader,)

    def get(self, request):
        return Response({})


class NinjaByHeader(APIKeyHeader):
    param_name = "user"

    def authenticate(self, request, key):
        return None if key == "wrong" else key


def user_of(request):
    return request.user.pk


def test_a_views_limit_replaces_the_sites(serve):
    @limit("3/hour")
    async def awaited(request):
        return HttpResponse(request.rate_limit.decision.remaining)

    site = serve(
        "2/hour",
        path("a", limit("5/hour")(view())),
        path("b/<n>", limit("5/hour")(view())),
        path("post", limit("5/hour", methods=["POST"])(view())),
        path("async", awaited),
        path("free", exempt(view())),
    )
    assert site.get("/async").content == b"2"
    paths = ["/a", "/b/1", "/b/2", "/async", "/free", "/post", "/missing"]
    assert [site.admitted(each) for each in paths] == [5, 5, 0, 2, 8, 2, 0]
    assert site.admitted("/post", "POST") == 5


def test_failed_logins_meet_the_sites_limit(serve):
    site = serve("3/hour", path("", login_required(limit("5/hour", key=lambda r: r.account)(view()))))
    assert [site.admitted("/", user=user) for user in ["a", "b", ""]] == [5, 5, 3]


def test_stacked_limits_are_all_or_nothing(serve, clock):
    site = serve({"store": MemoryStore(clock=clock)}, path("", limit("5/day")(limit("2/minute")(view()))))
    counts = []
    for _ in range(4):
        counts.append(site.admitted("/"))
        clock.advance(60)
    assert counts == [2, 2, 1, 0]


def test_classes_and_their_methods(serve):
    @limit("3/hour")
    class Whole(View):
        get = post = staticmethod(view())

    @limit("3/hour")
    class Awaited(View):
        async def get(self, request):
            return HttpResponse()

    @method_decorator(limit("3/hour"), name="dispatch")
    class AwaitedByName(View):
        get = Awaited.get

    class Methods(View):
        @limit("2/hour")
        def get(self, request):
            return HttpResponse()

        @method_decorator(limit("2/hour"))
        def post(self, request):
            return HttpResponse()

        @exempt
        def put(self, request):
            return HttpResponse()

    classes = {"whole": Whole, "async": Awaited, "named": AwaitedByName, "methods": Methods}
    site = serve("1/hour", *[path(name, each.as_view()) for name, each in classes.items()])
    assert [site.admitted(url) for url in ["/whole", "/async", "/named"]] == [3, 3, 3]
    assert site.admitted("/whole", "POST") == 0
    assert [site.admitted("/methods", method) for method in ["GET", "HEAD", "POST", "PUT"]] == [2, 0, 2, 8]


def test_a_limit_on_a_helper_stops_the_view(serve):
    sent = []
    send_text = limit("2/hour")(lambda request: sent.append(1))

    class InApi(Api):
        def get(self, request):
            return Response(send_text(request))

    site = serve({}, path("plain", lambda request: HttpResponse(send_text(request))), path("api", InApi.as_view()))
    assert [site.statuses(3, url) for url in ["/plain", "/api"]] == [[200, 200, 429]] * 2
    assert len(sent) == 4


def test_views_are_limited_without_the_middleware(serve):
    class Throttled(Api):
        throttle_classes = (throttle(Policy.fixed_window(2, 60).count_failures(200)),)

    site = serve(None, path("", limit("2/hour")(view())), path("api", Throttled.as_view()), middleware=[])
    assert site.get("/").headers["X-RateLimit-Remaining"] == "1"
    assert [site.admitted("/"), site.admitted("/api")] == [1, 8]
    direct = limit("1/hour")(view())
    assert [direct(RequestFactory().get("/")).status_code for _ in range(2)] == [200, 429]


def test_an_endpoint_is_one_in_every_spelling_and_apart_from_all_others(serve):
    class Codes(viewsets.ViewSet):
        throttle_classes = (throttle("3/hour"),)

        def list(self, request, format=None):
            return Response({})

    router = routers.DefaultRouter()
    router.register("codes", Codes, basename="codes")
    shared = ([path("x", limit("3/hour")(view()), name="x")], "app")
    with override_settings(USE_I18N=True):
        local = i18n_patterns(path("signin", limit("3/hour")(view())), prefix_default_language=False)
    apps = [path("a/", include(shared, "a")), path("b/", include(shared, "b"))]
    site = serve({}, *router.urls, *local, *apps, middleware=[OURS, LOCALE])
    paths = ["/codes/", "/codes.json", "/de/signin", "/signin", "/fr/signin", "/a/x", "/b/x"]
    assert [site.admitted(each) for each in paths] == [3, 0, 3, 0, 0, 3, 3]


@pytest.mark.parametrize("middleware", [[LOCALE, OURS], [OURS, LOCALE]])
def test_another_spelling_meets_a_configs_route(serve, middleware):
    class Codes(viewsets.ViewSet):
        def list(self, request, format=None):
            return Response({})

    router = routers.DefaultRouter()
    router.register("codes", Codes, basename="codes")
    rule = {"enable": True, "limit": 2, "window": "1h"}
    gate = Gate({"routes": [{"path": each, "rate_limit": rule} for each in ["/codes", "/signin", "/de/help"]]})
    local = i18n_patterns(path("signin/", view()), path("help/", view()), prefix_default_language=False)
    site = serve(gate, *router.urls, *local, middleware=middleware)
    paths = ["/codes/", "/codes.json", "/de/signin/", "/signin/", "/de/help/", "/help/"]
    assert [site.admitted(each) for each in paths] == [2, 0, 2, 0, 2, 8]


def test_a_throttle_counts_each_user_and_answers_as_the_framework_does(serve, still_store):
    class PerUser(RateLimitThrottle):
        limit = "2/minute"

    setting = {"key": lambda _: None, "store": still_store}
    site = serve(setting, path("", Api.as_view(throttle_classes=[throttle("5/day"), PerUser])))
    assert [site.admitted("/", **user) for user in [{"user": "a"}, {"user": "b"}, {}]] == [2, 2, 2]
    refusal = site.get("/", user="a")
    assert (refusal.json(), refusal.headers["Retry-After"]) == ({"detail": "Too Many Requests"}, "60")
    assert [decision.remaining for decision in ratewell.django.usage("a", "/ throttle")] == [3]


def test_a_throttle_without_a_limit_is_a_mistake(serve):
    with pytest.raises(ConfigError, match="needs a limit"):
        serve({}, path("", Api.as_view(throttle_classes=[RateLimitThrottle]))).get("/")


def test_the_sites_key_is_read_after_the_rest_framework_has_authenticated(serve):
    site = serve({"limit": "3/hour", "key": user_of}, path("", Api.as_view()))
    assert [site.admitted("/", **user) for user in [{}, {"user": "a"}, {"user": "b"}]] == [3, 3, 3]


def test_guessing_at_the_rest_frameworks_login_is_stopped_before_it(serve):
    site = serve({"limit": "3/hour", "key": user_of}, path("", Api.as_view()))
    assert site.statuses(4, "/", user="wrong") == [403, 403, 403, 429]
    assert site.get("/", user="right").status_code == 429


@pytest.mark.parametrize("place", ["over", "under", "class"])
def test_a_decorators_key_is_read_after_authentication(serve, place):
    own = limit("2/hour", key=user_of)
    handler = decorators.authentication_classes([ByHeader])(lambda request: Response({}))
    handler = decorators.permission_classes([permissions.IsAuthenticated])(handler)
    views = {
        "over": lambda: own(decorators.api_view()(handler)),
        "under": lambda: decorators.api_view()(own(handler)),
        "class": lambda: own(type("Limited", (Api,), {})).as_view(),
    }
    site = serve("1/hour", path("", views[place]()))
    assert [site.admitted("/", user=user) for user in ["a", "b", "wrong"]] == [2, 2, 1]


def test_ninja(serve, unique):
    api = NinjaAPI(auth=NinjaByHeader(), urls_namespace=unique)

    @api.get("/own")
    @limit("4/hour")
    def own(request):
        return {}

    @api.post("/own")
    @limit("4/hour")
    async def own_async(request):
        return {}

    @api.get("/plain")
    async def plain(request):
        return {}

    site = serve({"limit": "2/hour", "key": lambda request: request.auth}, path("", api.urls))
    requests = [("/own", "GET"), ("/own", "POST"), ("/plain", "GET")]
    assert [site.admitted(*each, user=user) for user in "ab" for each in requests] == [4, 4, 2] * 2
    assert site.get("/plain", user="a").json() == {"detail": "Too many requests."}
    assert site.admitted("/plain", user="wrong") == 2


@pytest.mark.parametrize("middleware", [[CORS, OURS], [OURS, CORS]])
def test_a_refusal_has_cors_headers_and_meets_the_sites_handler(serve, middleware):
    def handler429(request, exception):
        return HttpResponse(f"wait for {exception.verdict.decision.policy}")

    own = path("own", limit("3/hour", name="own")(view()))
    site = serve("1/hour", own, middleware=middleware, handler429=handler429, CORS_ALLOW_ALL_ORIGINS=True)
    preflight = {"origin": "https://app.test", "access-control-request-method": "GET"}
    assert site.statuses(3, "/own", "OPTIONS", **preflight) == [200] * 3
    assert [site.admitted("/"), site.admitted("/own")] == [1, 3]
    for url, text in {"/": b"wait for global", "/own": b"wait for own"}.items():
        refusal = site.get(url, origin="https://app.test")
        assert (refusal.status_code, refusal.content) == (429, text)
        assert refusal.headers["Access-Control-Allow-Origin"] == "*"


def test_a_client_can_be_blocked_before_any_request_and_let_in_again(serve):
    site = serve({"limit": "2/hour", "key": lambda r: r.headers["user"]}, path("own", limit("3/hour")(view())))
    ratewell.django.block("a", 600)
    assert [site.admitted(url, user="a") for url in ["/", "/own"]] == [0, 0]
    _idle_handler = WSGIHandler()
    assert not any(ratewell.django.usage("a"))
    asyncio.run(ratewell.django.reset_async("a"))
    assert [site.admitted(url, user="a") for url in ["/", "/own"]] == [2, 3]


def test_a_slot_is_held_until_the_stream_ends(serve):
    async def chunks():
        yield b"a"

    async def read(response):
        return b"".join([chunk async for chunk in response.streaming_content])

    def stream(request):
        return StreamingHttpResponse(chunks() if hasattr(request, "scope") else iter([b"a"]))

    site = serve(Policy.concurrent(1), path("", stream))
    response = site.get("/")
    assert site.get("/").status_code == 429
    assert (async_to_sync(read)(response) if response.is_async else response.getvalue()) == b"a"
    assert site.statuses(2, "/missing") == [404, 404]


def test_each_call_of_a_helper_is_a_charge_that_stands(serve):
    sent = []
    send_text, closed = limit("3/hour")(lambda request: sent.append(1)), limit("0/hour")(view())
    site = serve({}, path("", lambda request: (send_text(request), send_text(request), closed(request))[2]))
    assert (site.statuses(4, "/"), len(sent)) == ([429] * 4, 3)


def test_a_limit_on_dispatch_by_name_is_read_after_authentication(serve):
    limited = method_decorator(limit("2/hour", key=user_of), name="dispatch")(type("Limited", (Api,), {}))
    site = serve({}, path("", limited.as_view()))
    assert [site.admitted("/", user=user) for user in "ab"] == [2, 2]


def test_a_limit_over_ninjas_decorator_is_enforced(serve, unique):
    api = NinjaAPI(urls_namespace=unique)
    limit("2/hour")(api.get("/over")(lambda request: {}))
    assert serve({}, path("", api.urls)).admitted("/over") == 2


@pytest.mark.parametrize("is_async", [False, True])
def test_a_request_that_ninja_finds_invalid_costs_the_usual_unit(serve, is_async, unique):
    api = NinjaAPI(urls_namespace=unique)

    def chat(request, tokens: int): ...

    async def chat_async(request, tokens: int): ...

    api.get("/chat")(limit("12/hour", cost=10)(chat_async if is_async else chat))
    site = serve({}, path("", api.urls))
    assert site.statuses(2, "/chat?tokens=x") + site.statuses(2, "/chat?tokens=1") == [422, 422, 200, 429]
    assert site.statuses(1, "/chat?tokens=x") == [429]
