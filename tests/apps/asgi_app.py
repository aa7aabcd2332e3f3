import asyncio
from functools import partial
from urllib.parse import parse_qsl

import common
from request_headers import header
from starlette.responses import JSONResponse, StreamingResponse

from ratewell.asgi import RateLimitMiddleware


async def answer(scope, receive, send):
    path, query = scope["path"], dict(parse_qsl(scope["query_string"].decode()))
    if path == "/reload":
        status, body = common.reload(), []
    elif path.startswith("/admin/"):
        status, body = 200, await asyncio.to_thread(common.administer, app, path.removeprefix("/admin/"), query)
    else:
        handler = "login" if path == "/login" else "other"
        status, body = await common.answer_async(handler, scope["state"]["rate_limit"], query)
    await (JSONResponse if isinstance(body, dict | list) else StreamingResponse)(body, status)(scope, receive, send)


options = common.with_refusals(response=lambda: JSONResponse({"error": "later"}))
limited = partial(common.limited, RateLimitMiddleware, answer, options)
routes = {f"/{name}": limited(*limits) for name, limits in common.ENDPOINTS.items()}
if common.IN_CODE:
    routes["/private"] = limited(("2/day", {"key": lambda scope: header(scope, "x-login")}))


async def router(scope, receive, send):
    if scope["type"] != "http":
        return
    is_turned_away = scope["path"] == "/private" and not header(scope, "x-login")
    await (JSONResponse([], 401) if is_turned_away else routes.get(scope["path"], answer))(scope, receive, send)


app = RateLimitMiddleware(router, common.limit, **options)
