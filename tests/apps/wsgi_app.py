import json
from urllib.parse import parse_qs

import common

from ratewell.wsgi import RateLimitMiddleware


def answer(environ, start_response):
    path = environ["PATH_INFO"]
    status = common.reload() if path == "/reload" else parse_qs(environ["QUERY_STRING"]).get("status", [200])[0]
    start_response(f"{status} Any", [])
    if path == "/stream":
        yield from common.CHUNKS
    else:
        handler = "login" if path == "/login" else "other"
        yield json.dumps(common.describe(handler, environ["ratewell.rate_limit"])).encode()


app = RateLimitMiddleware(answer, common.limit, **common.options)
