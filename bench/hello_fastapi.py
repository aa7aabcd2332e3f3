"""A hello route behind the limiter in LIMITER, which counts in REDIS if that is set."""

import os

from fastapi import FastAPI, Request, Response

LIMITER, REDIS, RATE = os.environ["LIMITER"], os.environ["REDIS"], "1000000000/hour"
app = FastAPI()

if LIMITER == "peer":
    from slowapi import Limiter
    from slowapi.util import get_remote_address

    limiter = app.state.limiter = Limiter(get_remote_address, storage_uri=REDIS or "memory://", headers_enabled=True)

    # Its decorator, which is faster than its middleware.
    @app.get("/")
    @limiter.limit(RATE)
    async def limited_hello(request: Request, response: Response):
        return "hello"
else:

    @app.get("/")
    async def hello():
        return "hello"


if LIMITER == "ratewell":
    from ratewell import RedisStore
    from ratewell.asgi import RateLimitMiddleware

    store = RedisStore(REDIS, timeout=10) if REDIS else None
    app.add_middleware(RateLimitMiddleware, limit=RATE, store=store, on_store_error="deny")
