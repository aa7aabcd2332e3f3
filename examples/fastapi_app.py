"""uvicorn fastapi_app:app"""

from pathlib import Path

from fastapi import FastAPI

from ratewell import Gate
from ratewell.asgi import RateLimitMiddleware

app = FastAPI()
app.add_middleware(RateLimitMiddleware, limit=Gate.from_file(Path(__file__).with_name("ratelimit.yaml")))


@app.get("/search")
async def search() -> dict[str, list[str]]:
    return {"results": []}


@app.get("/health")
async def health() -> str:
    return "ok"
