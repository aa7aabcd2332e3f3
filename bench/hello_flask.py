"""A hello route behind the limiter in LIMITER, which counts in REDIS if that is set."""

import os

from flask import Flask

LIMITER, REDIS, RATE = os.environ["LIMITER"], os.environ["REDIS"], "1000000000/hour"
app = Flask(__name__)
app.get("/")(lambda: "hello")

if LIMITER == "ratewell":
    from ratewell import RedisStore
    from ratewell.flask import RateLimit

    RateLimit(app, RATE, store=RedisStore(REDIS, timeout=10) if REDIS else None, on_store_error="deny")
elif LIMITER == "peer":
    from flask_limiter import Limiter
    from flask_limiter.util import get_remote_address

    limiter = Limiter(
        get_remote_address, app=app, default_limits=[RATE], storage_uri=REDIS or "memory://", headers_enabled=True
    )
