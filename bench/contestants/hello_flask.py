"""A hello route in Flask, limited as hello_settings.py says."""

from flask import Flask, request

import hello_settings as settings

app = Flask(__name__)


def hello() -> str:
    return "hello"


if settings.LIMITER == "ratewell":
    from ratewell.flask import RateLimit

    if settings.SETUP == "plan":
        hello = RateLimit(app, **settings.OPTIONS).limit(
            key=lambda request: request.headers["X-Customer"],
            policy=lambda request: settings.PLANS[request.headers["X-Plan"]],
        )(hello)
    else:
        RateLimit(app, settings.RATE, **settings.OPTIONS)
elif settings.LIMITER == "peer":
    from flask_limiter import Limiter
    from flask_limiter.util import get_remote_address

    if settings.SETUP == "plan":
        limiter = Limiter(lambda: request.headers["X-Customer"], app=app, **settings.PEER_OPTIONS)
        hello = limiter.limit(lambda: settings.PEER_PLANS[request.headers["X-Plan"]])(hello)
    else:
        limiter = Limiter(get_remote_address, app=app, default_limits=[settings.RATE], **settings.PEER_OPTIONS)

app.get("/")(hello)
