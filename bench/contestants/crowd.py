"""One of several processes on one key: crowd.py REDIS_URL plain|prefetch LIMIT WINDOW RATE.

It says when it is ready, reads when to start and to stop, and prints its decisions and how many were allowed.
RATE is how many it asks for in a second, or `inf`.
"""

import sys
import time

from ratewell import Limiter, Policy, RedisStore


def main(url: str, kind: str, limit: str, window: str, rate: str) -> None:
    policy = Policy.fixed_window(int(limit), int(window)).named("crowd")
    policy = policy.prefetch() if kind == "prefetch" else policy
    take = Limiter(policy, RedisStore(url, timeout=10), on_store_error="raise").take
    take("to connect")
    print("ready", flush=True)
    start, end = map(float, input().split())
    decisions, allowed, gap = 0, 0, 1 / float(rate)
    while (now := time.monotonic()) < end:
        if (early := start + decisions * gap - now) > 0:
            time.sleep(early)
        allowed += take("everybody").allowed
        decisions += 1
    print(decisions, allowed)


if __name__ == "__main__":
    main(*sys.argv[1:])
