from typing import Annotated

import common
from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, StreamingResponse

from ratewell.fastapi import RateLimit

app = FastAPI()


def allow_origin():
    app.add_middleware(CORSMiddleware, allow_origins=[common.ORIGIN], allow_methods=["*"])


def raise_refusal():
    raise HTTPException(429, "later")


if common.IN_CODE == "callback":
    allow_origin()
options = common.with_refusals(response=lambda: JSONResponse({"error": "later"}), exception=raise_refusal)
limiter = RateLimit(app, common.limit, **options)
if common.IN_CODE == "handler":
    allow_origin()
    app.add_exception_handler(429, lambda *_: JSONResponse({"error": "the app's own"}, 429))


def route(path, name, *limits):
    @app.api_route(path, methods=common.METHODS, dependencies=[Depends(limit) for limit in limits])
    async def handler(request: Request):
        status, body = await common.answer_async(name, request.state.rate_limit, request.query_params)
        return (JSONResponse if isinstance(body, dict) else StreamingResponse)(body, status)

    return handler


async def current_user(x_login: Annotated[str | None, Header()] = None):
    if x_login is None:
        raise HTTPException(401)
    return x_login


@app.get("/admin/{call}")
def admin(call: str, request: Request):
    return common.administer(limiter, call, request.query_params)


app.get("/reload")(lambda: Response(status_code=common.reload()))
for name, limits in common.ENDPOINTS.items():
    route(f"/{name}", name, *[limiter.limit(limit, **own) for limit, own in limits])
if common.IN_CODE:
    route("/private", "private", limiter.limit("2/day", key=Annotated[str, Depends(current_user)]))
    limiter.exempt(route("/exempt", "exempt"))
route("/login", "login")
route("/{rest:path}", "other")
