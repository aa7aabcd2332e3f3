"""gunicorn wsgi_app:app"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ratewell import Gate
from ratewell.wsgi import RateLimitMiddleware


def hello(environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [b"ok"]


app = RateLimitMiddleware(hello, Gate.from_file(Path(__file__).with_name("ratelimit.yaml")))
