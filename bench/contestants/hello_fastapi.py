"""A hello route in FastAPI, limited as hello_settings.py says."""

from fastapi import Depends, FastAPI, Request, Response

import hello_settings as settings

app = FastAPI()


# No handler declares its result, as FastAPI would validate that on each request.
async def hello():
    return "hello"


async def hello_for_slowapi(request: Request, response: Response):
    return "hello"


if settings.LIMITER == "peer":
    from slowapi import Limiter
    from slowapi.util import get_remote_address

    if settings.SETUP == "plan":
        # Its plan callback is given only the key, so the key carries the plan.
        limiter = Limiter(
            lambda request: f"{request.headers['X-Plan']}:{request.headers['X-Customer']}", **settings.PEER_OPTIONS
        )
        limit = limiter.limit(lambda key: settings.PEER_PLANS[key.partition(":")[0]])
    else:
        limiter = Limiter(get_remote_address, **settings.PEER_OPTIONS)
        limit = limiter.limit(settings.RATE)
    app.state.limiter = limiter
    # Its decorator, which is faster than its middleware.
    app.get("/")(limit(hello_for_slowapi))
elif settings.LIMITER == "ratewell":
    from ratewell.fastapi import RateLimit

    if settings.SETUP == "plan":
        within_plan = RateLimit(app, **settings.OPTIONS).limit(
            key=lambda request: request.headers["X-Customer"],
            policy=lambda request: settings.PLANS[request.headers["X-Plan"]],
        )
        app.get("/", dependencies=[Depends(within_plan)])(hello)
    else:
        RateLimit(app, settings.RATE, **settings.OPTIONS)
        app.get("/")(hello)
else:
    app.get("/")(hello)
