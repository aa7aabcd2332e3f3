import json
from functools import partial
from urllib.parse import parse_qsl

import common

from ratewell.wsgi import RateLimitMiddleware


def respond(status, body):
    def application(environ, start_response):
        start_response(f"{status} Any", [])
        return [json.dumps(body).encode()] if isinstance(body, dict | list) else body

    return application


def answer(environ, start_response):
    """A generator, so that it starts its response only when it is first read."""
    path, query = environ["PATH_INFO"], dict(parse_qsl(environ["QUERY_STRING"]))
    if path == "/reload":
        outcome = common.reload(), []
    elif path.startswith("/admin/"):
        outcome = 200, common.administer(app, path.removeprefix("/admin/"), query)
    else:
        outcome = common.answer("login" if path == "/login" else "other", environ["ratewell.rate_limit"], query)
    yield from respond(*outcome)(environ, start_response)


options = common.with_refusals(response=lambda: respond(200, {"error": "later"}))
limited = partial(common.limited, RateLimitMiddleware, answer, options)
routes = {f"/{name}": limited(*limits) for name, limits in common.ENDPOINTS.items()}
if common.IN_CODE:
    routes["/private"] = limited(("2/day", {"key": lambda environ: environ["HTTP_X_LOGIN"]}))


def router(environ, start_response):
    if environ["PATH_INFO"] == "/private" and "HTTP_X_LOGIN" not in environ:
        return respond(401, [])(environ, start_response)
    return routes.get(environ["PATH_INFO"], answer)(environ, start_response)


app = RateLimitMiddleware(router, common.limit, **options)
