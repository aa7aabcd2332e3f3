import contextlib
from typing import Annotated

import pytest
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from fastapi.openapi.utils import get_openapi
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.testclient import TestClient
from starlette.background import BackgroundTask
from starlette.testclient import WebSocketDenialResponse

from ratewell import ConfigError, Gate, MemoryStore, Passage, Policy
from ratewell.asgi import RateLimitMiddleware
from ratewell.fastapi import RateLimit

LOGIN_RULE = {"routes": [{"path": "/login", "rate_limit": {"enable": True, "limit": 2, "window": "1h"}}]}


def admitted(app, path, **options):
    client = TestClient(app, **options)
    return sum(client.get(path).status_code != 429 for _ in range(10))


def test_lifespan_passes_untouched():
    @contextlib.asynccontextmanager
    async def lifespan(_):
        yield {"greeting": "hello"}

    app = FastAPI(lifespan=lifespan)
    RateLimit(app, "1/hour")

    @app.get("/")
    def greet(request: Request):
        return request.state.greeting

    with TestClient(app) as client:
        assert client.get("/").json() == "hello"


@pytest.mark.parametrize("place", ["app", "route", "router"])
def test_a_websockets_handshake_is_counted(place, still_store):
    app, router = FastAPI(), APIRouter()
    limiter = RateLimit(
        app, "2/hour" if place == "app" else None, store=still_store, skip=lambda request: request.method == "OPTIONS"
    )
    limits = {place: [Depends(limiter.limit("2/hour"))]}

    @router.websocket("/ws", dependencies=limits.get("route"))
    async def greet(socket: WebSocket):
        await socket.accept()
        await socket.send_text(str(socket.state.rate_limit.decision.remaining))

    app.include_router(router, prefix="/v1", dependencies=limits.get("router"))
    for remaining in "10":
        with TestClient(app).websocket_connect("/v1/ws") as socket:
            assert socket.receive_text() == remaining
    with pytest.raises(WebSocketDenialResponse) as refused, TestClient(app).websocket_connect("/v1/ws"):
        pass
    assert (refused.value.status_code, refused.value.headers["Retry-After"]) == (429, "3600")


def test_an_included_router_may_hold_any_kind_of_route():
    app, router, inner = FastAPI(), APIRouter(), FastAPI()
    limiter = RateLimit(app, "3/hour")
    inner.get("/x", dependencies=[Depends(limiter.limit("1/hour"))])(ok)
    router.add_api_websocket_route("/ws", ok)
    router.add_route("/plain", limiter.exempt(lambda _: Response()))
    router.mount("/inner", inner)
    router.host("other.test", FastAPI())
    app.include_router(router, prefix="/v1")
    assert [admitted(app, path) for path in ["/v1/plain", "/v1/inner/x", "/"]] == [10, 1, 2]


def test_paths_are_relative_to_the_app():
    behind_proxy, mounted, outer = FastAPI(), FastAPI(), FastAPI()
    for app in [behind_proxy, mounted]:
        app.add_middleware(RateLimitMiddleware, limit=Gate(LOGIN_RULE))
    outer.mount("/sub", mounted)
    assert [admitted(behind_proxy, path, root_path="/api") for path in ["/api/login", "/login", "/apilogin"]] == [
        2,
        0,
        10,
    ]
    assert admitted(outer, "/sub/login") == 2


def test_endpoints_count_apart_unless_they_name_one_policy(store):
    app = FastAPI()
    limiter = RateLimit(app, store=store)
    for prefix, policy in {"/a": Policy.fixed_window(3, 60).named("sms"), "/b": Policy.fixed_window(3, 60)}.items():
        router = APIRouter(dependencies=[Depends(limiter.limit(policy))])
        for path in ["/1", "/2/{anything}"]:
            router.get(path)(lambda: "ok")
        app.include_router(router, prefix=prefix)
    assert [admitted(app, path) for path in ["/a/1", "/a/2/x", "/b/1", "/b/2/x", "/b/2/y"]] == [3, 0, 3, 3, 0]


@pytest.fixture
def app(still_store):
    app = FastAPI()
    limiter = RateLimit(app, "100/hour", store=still_store)

    def current_user(credentials: Annotated[object, Depends(HTTPBearer())]):
        return credentials.credentials

    @app.get(
        "/own",
        dependencies=[Depends(limiter.limit(Policy.fixed_window(2, 60).message('["no"]'), key=Depends(current_user)))],
    )
    def own():
        return Response("made by hand")

    @app.get("/guess")
    def guess(state: Annotated[Passage, Depends(limiter.limit(Policy.fixed_window(2, 60).count_failures(200)))]):
        raise HTTPException(401, state.decision.remaining)

    app.get("/plain")(lambda: "ok")
    return app


def test_a_dependency_keys_on_the_apps_own_authentication(app):
    client = TestClient(app)
    responses = [client.get("/own", headers={"Authorization": f"Bearer {user}"}) for user in "aaba"]
    assert [response.headers["X-RateLimit-Remaining"] for response in responses] == ["1", "0", "1", "0"]
    refusal = responses[-1]
    assert (refusal.status_code, refusal.json(), refusal.headers["Content-Type"]) == (429, ["no"], "application/json")
    assert refusal.headers["Retry-After"] == "60"


def test_a_handlers_exception_keeps_the_headers_and_the_charge(app):
    response = TestClient(app).get("/guess")
    assert (response.status_code, response.json(), response.headers["X-RateLimit-Limit"]) == (401, {"detail": 1}, "2")
    assert admitted(app, "/guess") == 1


@pytest.mark.parametrize("is_replaced", [False, True])
def test_openapi_shows_the_429_and_nothing_else_of_ours(app, is_replaced):
    if is_replaced:
        app.openapi = lambda: get_openapi(title="Own", version="1", routes=app.routes)
    response = TestClient(app).get("/openapi.json")
    operations = {path: item["get"] for path, item in response.json()["paths"].items()}
    assert {path: list(each["responses"]) for path, each in operations.items()} == {
        "/own": ["200", "429"],
        "/guess": ["200", "429"],
        "/plain": ["200"],
    }
    assert [each.get("security") for each in operations.values()] == [[{"HTTPBearer": []}], None, None]
    assert "ratewell" not in response.text.lower()
    assert "parameters" not in response.text


def test_routers_from_one_factory_count_apart_and_a_client_cannot_vary_a_prefix():
    app = FastAPI()
    limiter = RateLimit(app)
    for prefix in ["/users", "/posts", "/by/{tenant}"]:
        router = APIRouter()
        router.get("/{number:int}", dependencies=[Depends(limiter.limit("2/hour"))])(lambda: "ok")
        app.include_router(router, prefix=prefix)
    paths = ["/users/1", "/users/007", "/posts/1", "/by/a/1", "/by/b/1"]
    assert [admitted(app, path) for path in paths] == [2, 0, 2, 2, 0]


def ok():
    return "ok"


def test_one_router_under_two_prefixes_is_two_endpoints_whatever_its_parameters():
    app, router = FastAPI(), APIRouter()
    limiter = RateLimit(app)
    router.get("/{rest:path}", dependencies=[Depends(limiter.limit("2/hour"))])(ok)
    for prefix in ["/a", "/b", "/c/{x}", "/d/{x}"]:
        app.include_router(router, prefix=prefix)
    paths = ["/a/1", "/a/b/2", "/b/a/1", "/c/1/x", "/c/2/y", "/d/1/x"]
    assert [admitted(app, path) for path in paths] == [2, 0, 2, 2, 0, 2]
    names = ["GET /a/{rest:path}", "GET /b/{rest:path}", "GET /c/{x}/{rest:path}", "GET /d/{x}/{rest:path}"]
    assert sorted(decision.policy for decision in limiter.usage("a")) == names


@pytest.mark.parametrize("owner", ["outer", "inner", "both"])
def test_mounted_apps_count_apart_and_one_that_is_mounted_twice_is_one(owner):
    outer, limiter = FastAPI(), RateLimit(store=MemoryStore())
    if owner != "inner":
        limiter.init_app(outer)
    for mounts in [["/a", "/also"], ["/b/{tenant}"]]:
        inner = FastAPI()
        if owner != "outer":
            limiter.init_app(inner)
        inner.get("/x", dependencies=[Depends(limiter.limit("2/hour"))])(ok)
        for mount in mounts:
            outer.mount(mount, inner)
    paths = ["/also/x", "/a/x", "/b/1/x", "/b/2/x"]
    for _ in range(2):
        assert [admitted(outer, path) for path in paths] == [2, 0, 2, 0]
        limiter.reset("ip:unknown")
    assert "ratewell" not in TestClient(outer).get("/a/openapi.json").text


def test_an_app_and_the_one_mounted_in_it_charge_their_shared_counter_once():
    outer, inner = FastAPI(), FastAPI()
    RateLimit(outer, "4/hour", store=(store := MemoryStore()))
    RateLimit(inner, "4/hour", store=store)
    outer.mount("/v1", inner)
    assert admitted(outer, "/v1/x") == 4


@pytest.mark.filterwarnings("ignore:The `root_path` parameter")
def test_the_middleware_round_an_app_knows_its_root_path():
    app = RateLimitMiddleware(FastAPI(root_path="/api"), Gate(LOGIN_RULE))
    assert [admitted(app, path) for path in ["/api/login", "/login"]] == [2, 0]


def test_the_annotated_style():
    app = FastAPI()
    limiter = RateLimit(app)
    user = Annotated[str, Depends(lambda name: name)]

    @app.get("/a")
    def with_depends(state: Annotated[Passage, Depends(limiter.limit("2/hour", key=user))]):
        return state.decision.remaining

    @app.get("/b")
    def without(state: Annotated[Passage, limiter.limit("2/hour", key=user)]):
        return state.decision.remaining

    assert [admitted(app, f"/{path}?name={name}") for path in "ab" for name in "xyx"] == [2, 2, 0] * 2
    with pytest.raises(ConfigError, match="dependency"):
        RateLimit(FastAPI(), "1/hour", key=user)
    with pytest.raises(TypeError, match=r"no decorator.*Depends"):
        limiter.limit("1/hour")(ok)


def test_stacked_dependencies_are_all_or_nothing(clock):
    app = FastAPI()
    limiter = RateLimit(app, "6/day", store=MemoryStore(clock=clock))
    app.get("/", dependencies=[Depends(limiter.limit(rate)) for rate in ["5/day", "2/minute"]])(ok)
    counts = []
    for _ in range(4):
        counts.append(admitted(app, "/"))
        clock.advance(60)
    assert counts == [2, 2, 1, 0]


def test_exempt():
    app, router = FastAPI(), APIRouter()
    limiter = RateLimit(app, "2/hour")
    app.get("/items/first")(lambda: "ok")
    app.get("/items/{name}")(limiter.exempt(lambda: "ok"))
    limiter.exempt(app.get("/over")(lambda: "ok"))
    router.get("/x")(lambda: "ok")
    app.include_router(limiter.exempt(router), prefix="/router")
    app.mount("/files", limiter.exempt(Response("ok")))
    paths = ["/items/a", "/over", "/router/x", "/files/a", "/items/first", "/missing"]
    assert [admitted(app, path) for path in paths] == [10, 10, 10, 10, 2, 0]
    assert TestClient(app).post("/over").status_code == 429


@pytest.mark.parametrize("kind", [429, HTTPException])
@pytest.mark.parametrize("order", ["cors first", "cors last", "wrapped"])
def test_a_refusal_has_cors_headers_and_meets_the_apps_handler(order, kind):
    app = FastAPI()
    app.add_exception_handler(kind, lambda _, error: Response(f"own {error.status_code}"))
    if order != "cors last":
        app.add_middleware(CORSMiddleware, allow_origins=["*"])
    limiter = RateLimit(app, None if order == "wrapped" else "2/hour")
    if order == "cors last":
        app.add_middleware(CORSMiddleware, allow_origins=["*"])
    app.get("/own", dependencies=[Depends(limiter.limit("1/hour"))])(ok)
    app.get("/")(ok)
    served = RateLimitMiddleware(app, "2/hour") if order == "wrapped" else app
    for path in ["/own", "/"]:
        assert admitted(served, path) == 1
        refusal = TestClient(served).get(path, headers={"Origin": "https://app.test"})
        assert (refusal.status_code, refusal.text) == (429, "own 429")
        assert refusal.headers.get_list("Access-Control-Allow-Origin") == ["*"]


def test_a_refusal_has_the_cors_headers_of_the_mounted_app_that_it_was_for():
    outer, inner = FastAPI(), FastAPI()
    inner.add_middleware(CORSMiddleware, allow_origins=["*"])
    outer.mount("/api", inner)
    RateLimit(outer, "1/hour")
    assert admitted(outer, "/") == 1
    refusals = [TestClient(outer).get(path, headers={"Origin": "https://app.test"}) for path in ["/api/x", "/x"]]
    assert [refusal.headers.get("Access-Control-Allow-Origin") for refusal in refusals] == ["*", None]


def test_a_handler_settles_after_its_stream_and_can_reset():
    app = FastAPI()
    limiter = RateLimit(app, Policy.fixed_window(1000, 60).named("tokens"), key=lambda _: "a", cost={"tokens": 900})

    @app.get("/stream")
    def stream(request: Request):
        async def chunks():
            yield b"chunk"
            await request.state.rate_limit.settle_async({"tokens": 64})

        return StreamingResponse(chunks())

    @app.get("/reset")
    def reset(request: Request):
        request.state.rate_limit.reset()

    remaining = [TestClient(app).get(path) and limiter.usage("a")[0].remaining for path in ["/stream", "/reset"]]
    assert remaining == [936, 1000]


def test_a_slot_is_held_for_the_stream_but_not_for_background_tasks():
    app, seen = FastAPI(), []
    limiter = RateLimit(app, Policy.concurrent(1), key=lambda _: "a")

    def look():
        seen.append(limiter.usage("a")[0].remaining)
        return b"chunk"

    app.get("/")(lambda: StreamingResponse((look() for _ in range(2)), background=BackgroundTask(look)))
    TestClient(app).get("/")
    assert seen == [0, 0, 1]
