import asyncio
import json
import logging
import os
import time

from request_headers import header

from ratewell import ConfigError, Gate

logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
METHODS = ["GET", "HEAD", "POST", "OPTIONS"]
ORIGIN = "https://app.example"
IN_CODE = os.environ.get("IN_CODE")
ENDPOINTS, PLANS, options = {}, {}, {}

if IN_CODE:
    from in_code import ENDPOINTS, PLANS, limit, options  # noqa: F401
elif "RATE" in os.environ:
    limit = os.environ["RATE"]
    options = {} if "DEFAULT_TRUST" in os.environ else {"trusted_proxies": ["127.0.0.1"]}
else:
    limit = Gate.from_file(os.environ["CONFIG"], watch="WATCH" in os.environ)


def with_refusals(**ways):
    """The options, with an `on_refusal` that answers in the way that the request's X-Refusal names."""
    ways = {"nothing": lambda: None, "text": lambda: "later", "json": lambda: {"error": "later"}, **ways}
    if IN_CODE != "callback":
        return options
    return {**options, "on_refusal": lambda request, _: ways[header(request, "x-refusal") or "nothing"]()}


def limited(middleware, application, options, *limits):
    """`application` inside one `middleware` for each of an endpoint's limits, the first outermost."""
    for limit, own in reversed(limits):
        application = middleware(application, limit, **{**options, "policy": None, "cost": None, **own})
    return application


def answer(handler, state, query):
    """A status, and JSON or an iterator of chunks."""
    time.sleep(float(query.get("pause", 0)))
    _begin(state, query)
    if "reset" in query:
        state.reset()

    def chunks():
        try:
            for _ in range(int(query["stream"])):
                yield b"x"
                time.sleep(0.02)
        finally:
            settle()

    def settle():
        if "settle" in query:
            state.settle(int(query["settle"]))

    if "stream" in query:
        return 200, chunks()
    settle()
    return _describe(handler, state, query)


async def answer_async(handler, state, query):
    await asyncio.sleep(float(query.get("pause", 0)))
    _begin(state, query)
    if "reset" in query:
        await state.reset_async()

    async def chunks():
        try:
            for _ in range(int(query["stream"])):
                yield b"x"
                await asyncio.sleep(0.02)
        finally:
            await settle()

    async def settle():
        if "settle" in query:
            await state.settle_async(int(query["settle"]))

    if "stream" in query:
        return 200, chunks()
    await settle()
    return _describe(handler, state, query)


def _begin(state, query):
    if "fail" in query:
        raise RuntimeError("on purpose")
    if "report" in query:
        state.report(json.loads(query["report"]))


def _describe(handler, state, query):
    decision = state.decision
    return int(query.get("status", 200)), {
        "handler": handler,
        "pid": os.getpid(),
        "remaining": decision and decision.remaining,
        "degraded": decision and decision.degraded,
    }


def administer(limiter, call, query):
    arguments = [query["key"], 600] if call == "block" else [query["key"]]
    result = getattr(limiter, call)(*arguments, policy=PLANS.get(query.get("plan"), query.get("policy")))
    return [[decision.policy, decision.remaining] for decision in result] if call == "usage" else []


def reload():
    try:
        limit.reload()
    except ConfigError:
        return 400
    return 200
