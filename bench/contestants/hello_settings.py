"""What the Python hello apps share: which limiter to use, how to set it up, and the Redis to count in, if any."""

import os
from typing import Any

LIMITER, SETUP, REDIS = os.environ["LIMITER"], os.environ["SETUP"], os.environ["REDIS"]
LIMIT = 10**9
RATE = f"{LIMIT}/hour"
PEER_PLANS = {"free": f"{LIMIT // 2}/hour", "paid": RATE}
PEER_OPTIONS: dict[str, Any] = {"storage_uri": REDIS or "memory://", "headers_enabled": True}
OPTIONS: dict[str, Any] = {}

if LIMITER == "ratewell":
    from ratewell import Policy, RedisStore

    OPTIONS = {"store": RedisStore(REDIS, timeout=10) if REDIS else None, "on_store_error": "deny"}
    PLANS = {
        "free": [Policy.fixed_window(LIMIT // 2, 3600).named("plan")],
        "paid": [Policy.fixed_window(LIMIT, 3600).named("plan")],
    }


def configure_django(urlconf: str, **more: Any) -> None:
    """The peers count in Django's cache."""
    from django.conf import settings

    in_memory = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 10_000}}
    cache = {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": REDIS} if REDIS else in_memory
    settings.configure(ROOT_URLCONF=urlconf, ALLOWED_HOSTS=["localhost"], CACHES={"default": cache}, **more)
