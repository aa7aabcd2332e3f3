import common
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from ratewell.asgi import RateLimitMiddleware

app = FastAPI()
app.add_middleware(RateLimitMiddleware, limit=common.limit, **common.options)
METHODS = ["GET", "HEAD", "POST", "OPTIONS"]

app.get("/stream")(lambda: StreamingResponse(iter(common.CHUNKS)))
app.get("/reload")(lambda: Response(status_code=common.reload()))


@app.api_route("/login", methods=METHODS)
async def login(request: Request, status: int = 200):
    return JSONResponse(common.describe("login", request.state.rate_limit), status)


@app.api_route("/{rest:path}", methods=METHODS)
async def other(request: Request, status: int = 200):
    return JSONResponse(common.describe("other", request.state.rate_limit), status)
