"""Streams under a cap of 5. Each handler notes in the file JOURNAL when it begins and ends. capped.js is its twin."""

import asyncio
import contextlib
import os
import time

import flask
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

import ratewell.fastapi
import ratewell.flask
from ratewell import Policy, RedisStore

CAP = Policy.concurrent(5, lease=2).named("streams").key_by("global")
store = RedisStore(os.environ["REDIS_URL"], timeout=30) if "REDIS_URL" in os.environ else None
journal = os.open(os.environ["JOURNAL"], os.O_WRONLY | os.O_APPEND)


def note(event):
    os.write(journal, f"{event} {os.getpid()}\n".encode())


@contextlib.contextmanager
def running():
    note("begins")
    try:
        yield f"{os.getpid()}\n"
    finally:
        note("ends")


flask_app = flask.Flask(__name__)
ratewell.flask.RateLimit(flask_app, CAP, store=store)


@flask_app.get("/<int:lines>")
def stream(lines):
    with running() as line:
        for _ in range(lines):
            yield line
            time.sleep(0.01)


fastapi_app = FastAPI()
ratewell.fastapi.RateLimit(fastapi_app, CAP, store=store)


@fastapi_app.get("/{lines}")
async def stream_async(lines: int):
    async def body():
        with running() as line:
            for _ in range(lines):
                yield line
                await asyncio.sleep(0.01)

    return StreamingResponse(body())


note("ready")
