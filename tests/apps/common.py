import logging
import os

from ratewell import ConfigError, Gate

logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
CHUNKS = [b"a", b"b", b"c"]
limit = os.environ.get("RATE") or Gate.from_file(os.environ["CONFIG"], watch="WATCH" in os.environ)
options = {"trusted_proxies": ["127.0.0.1"]} if "RATE" in os.environ else {}


def describe(handler, state):
    decision = state.decision
    return {
        "handler": handler,
        "pid": os.getpid(),
        "remaining": decision and decision.remaining,
        "degraded": decision and decision.degraded,
    }


def reload():
    try:
        limit.reload()
    except ConfigError:
        return 400
    return 200
