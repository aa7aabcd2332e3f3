import contextlib
from typing import Annotated

import pytest
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Response, WebSocket
from fastapi.openapi.utils import get_openapi
from fastapi.security import HTTPBearer
from fastapi.testclient import TestClient

from ratewell import Gate, Policy, RateLimitState
from ratewell.asgi import RateLimitMiddleware
from ratewell.fastapi import RateLimit

LOGIN_RULE = {"routes": [{"path": "/login", "rate_limit": {"enable": True, "limit": 2, "window": "1h"}}]}


def admitted(app, path, **options):
    client = TestClient(app, **options)
    return sum(client.get(path).status_code != 429 for _ in range(10))


def test_lifespan_and_websockets_pass_untouched():
    @contextlib.asynccontextmanager
    async def lifespan(_):
        yield {"greeting": "hello"}

    app = FastAPI(lifespan=lifespan)
    limiter = RateLimit(app, "1/hour")

    @app.websocket("/ws", dependencies=[Depends(limiter.limit("1/hour"))])
    async def greet(socket: WebSocket):
        await socket.accept()
        await socket.send_text(socket.state.greeting)

    with TestClient(app) as client:
        assert [client.get("/").status_code for _ in range(2)] == [404, 429]
        for _ in range(2):
            with client.websocket_connect("/ws") as socket:
                assert socket.receive_text() == "hello"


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
def app():
    app = FastAPI()
    limiter = RateLimit(app, "100/hour")

    def current_user(credentials: Annotated[object, Depends(HTTPBearer())]):
        return credentials.credentials

    @app.get(
        "/own",
        dependencies=[Depends(limiter.limit(Policy.fixed_window(2, 60).message('["no"]'), key=Depends(current_user)))],
    )
    def own():
        return Response("made by hand")

    @app.get("/guess")
    def guess(state: Annotated[RateLimitState, Depends(limiter.limit(Policy.fixed_window(2, 60).count_failures(200)))]):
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
