"""A hello route in each framework: bare, behind Ratewell, and behind the framework's usual limiter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from harness.servers import gunicorn, uvicorn
from load import HelloServer
from races import Race, Row
from stage import RUST, Stage
from turns import Pace

BARE, MEMORY, REDIS, PLAN, LOGIN = "bare", "memory", "Redis", "a key and a plan", "the same after a login"
SETUPS = {PLAN: "plan", LOGIN: "login"}
PYTHON, NODE = Pace(warm=0.2, timed=0.6, turn=0.02), Pace(warm=1.4, timed=0.7, turn=0.02)


@dataclass(frozen=True)
class Framework:
    name: str
    command: Sequence[object]
    pace: Pace
    peer: str = ""
    further_cases: Sequence[str] = ()
    peer_has_redis: bool = True
    peer_has_headers: bool = True
    setup: str = ""
    clock: Literal["seconds", "cpu"] = "seconds"


# No server may time out while it is frozen.
def wsgi(app: str) -> list[str]:
    return gunicorn(app, "--log-level=warning", "--timeout=600")


def asgi(app: str) -> list[str]:
    return uvicorn(app, "--log-level=warning", "--timeout-keep-alive=600")


def node(name: str) -> list[str]:
    return ["node", "hello.js", name]


FRAMEWORKS = [
    Framework("Flask", wsgi("hello_flask:app"), PYTHON, "Flask-Limiter", [PLAN]),
    Framework("FastAPI", asgi("hello_fastapi:app"), PYTHON, "slowapi", [PLAN]),
    Framework("Django", wsgi("hello_django:app"), PYTHON, "django-ratelimit", peer_has_headers=False),
    # Its throttle keeps the time of each request, so one address would be unfair to it.
    Framework("DRF", wsgi("hello_drf:app"), PYTHON, "its own throttle", peer_has_headers=False, setup="proxy"),
    Framework("Plain WSGI", wsgi("hello_plain:wsgi"), PYTHON),
    Framework("Plain ASGI", asgi("hello_plain:asgi"), PYTHON),
    Framework("Express", node("express"), NODE, "express-rate-limit", [PLAN]),
    Framework("Fastify", node("fastify"), NODE, "@fastify/rate-limit", [PLAN, LOGIN]),
    Framework("Koa", node("koa"), NODE, "koa-ratelimit"),
    Framework("Hono", node("hono"), NODE, "hono-rate-limiter"),
    Framework("NestJS", node("nest"), NODE, "@nestjs/throttler"),
    # The load cannot keep its core busy.
    Framework("axum", [RUST, "hello"], PYTHON, "tower_governor", peer_has_redis=False, clock="cpu"),
]


def start(framework: Framework, redis: str, entrant: str) -> HelloServer:
    """An entrant is named by its limiter and its case. The bare app's case is that of the headers that it is sent."""
    name, _, case = entrant.partition(": ")
    limiter = {BARE: "none", framework.peer: "peer"}.get(name, name)
    has_headers = limiter == "ratewell" or (limiter == "peer" and framework.peer_has_headers)
    setup = SETUPS.get(case, framework.setup)
    return HelloServer(framework.command, limiter, setup, redis if case == REDIS else "", has_headers)


def row(framework: Framework, case: str) -> Row:
    bare = f"{BARE}: {PLAN}" if case in SETUPS else BARE
    has_peer = framework.peer and (case != REDIS or framework.peer_has_redis)
    against, heats = f"{framework.peer}: {case}" if has_peer else bare, 3 if case == MEMORY else 2
    return Row("frameworks", f"{framework.name}, {case}", f"ratewell: {case}", against, heats, framework.clock, bare)


def framework_races(stage: Stage) -> Iterator[Race]:
    for framework in FRAMEWORKS:
        rows = [row(framework, case) for case in [MEMORY, REDIS, *framework.further_cases]]
        yield Race(partial(start, framework, stage.redis.url), rows, framework.pace)
