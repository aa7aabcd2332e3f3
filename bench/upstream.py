"""Four processes and 100 callers work through a job at a stand-in provider, whose quota is nearly spent."""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from harness.processes import run
from harness.provider import Provider
from report import table
from stage import CONTESTANTS, Stage
from turns import BOTH_CORES, on_cores

SECONDS, LATENCY = 9, 0.05
COSTS = [50, 50, 100, 200, 800]
BUCKET = {"requests": [3000, 60, 30], "tokens": [600_000, 60, 3000]}
# Each language's dialect, and the account.
PROVIDERS = {
    "A bucket": (["openai", "anthropic"], BUCKET),
    "A bucket, 30% taken": (["anthropic", "openai"], {**BUCKET, "rival": 0.3}),
    "A window": (["ietf", "github"], {"requests": [200, 4, 30]}),
    "Only Retry-After": (["retry-after"] * 2, {"requests": [6000, 60, 30]}),
}
LANGUAGES = {
    "Python": ([sys.executable, CONTESTANTS / "callers.py"], "aiolimiter"),
    "Node": (["node", CONTESTANTS / "callers.js"], "bottleneck"),
}


def contestant(language: str, **settings: object) -> list[str]:
    return run(on_cores(BOTH_CORES, [*LANGUAGES[language][0], json.dumps(settings)]), seconds=300).stdout.split()


def quota_used(dialect: str, account: dict, served: list[dict]) -> float:
    """Of all that the provider offered until the last call, or until the last window, which the job does not fill."""
    start, end = served[0]["at"], served[-1]["at"]
    if dialect in ("ietf", "github"):
        limit, seconds, left = account["requests"]
        windows = max((end - start) // seconds, 1)
        return sum(call["at"] < start + windows * seconds for call in served) / (left + (windows - 1) * limit)
    limit, seconds, left = account.get("tokens", account["requests"])
    used = sum(call["tokens"] for call in served) if "tokens" in account else len(served)
    return used / (left + (end - start) * limit / seconds * (1 - account.get("rival", 0)))


def rows_of(provider: Provider, stage: Stage, title: str, language: str, scale: float) -> list[list[str]]:
    dialects, account = PROVIDERS[title]
    dialect = dialects[list(LANGUAGES).index(language)]
    limit, seconds, _ = account.get("tokens", account["requests"])
    units = SECONDS * scale * limit / seconds * (1 - account.get("rival", 0))
    costs = random.Random(1).choices(COSTS, k=round(units * len(COSTS) / sum(COSTS) if "tokens" in account else units))
    pacers = {"Ratewell": ("ratewell", None), "Ratewell on Redis": ("ratewell", stage.redis.url)}
    rows = []
    for name, (pacer, redis) in (
        pacers | {"The SDK's retries": ("sdk", None), LANGUAGES[language][1]: ("peer", None)}
    ).items():
        token = provider.account(dialect=dialect, latency=LATENCY, **account)
        # A peer is told the true limit, and each process gets a quarter.
        share = {"rate": limit / seconds / 4, "counts_tokens": "tokens" in account}
        urgent = contestant(language, url=provider.url, token=token, pacer=pacer, redis=redis, costs=costs, **share)
        calls = provider.calls(token)
        served = [call for call in calls if call["status"] == 200]
        refused, used = 1 - len(served) / len(calls), quota_used(dialect, account, served)
        wait, took = median(map(float, urgent or ["nan"])) - LATENCY, served[-1]["at"] - calls[0]["at"]
        figures = [f"{refused:.1%}", f"{used:.1%}", f"{wait:.2f} s", f"{took:.1f} s"]
        rows.append([f"{title} ({dialect}), {language}", name, *figures])
    return rows


def upstream_section(stage: Stage, scale: float) -> str:
    with Provider() as provider, ThreadPoolExecutor(len(LANGUAGES)) as pool:
        cases = [(title, language) for title in PROVIDERS for language in LANGUAGES]
        rows = [row for rows in pool.map(lambda case: rows_of(provider, stage, *case, scale), cases) for row in rows]
    return table(["Provider", "Paced by", "Refused", "Quota used", "Urgent wait", "Finished in"], rows)


def transport_section(stage: Stage, scale: float) -> str:
    rows = []
    with Provider() as provider:
        for language in LANGUAGES:
            for store, redis in [("the default store", None), ("Redis", stage.redis.url)]:
                for latency in [0, 0.02]:
                    settings = {"url": provider.url, "token": provider.account(latency=latency), "redis": redis}
                    bare, paced = map(float, contestant(language, **settings, seconds=3 * scale))
                    times = [f"{seconds * 1000:.2f} ms" for seconds in (bare, paced)]
                    title = f"{language}, {store}, answered {'in 20 ms' if latency else 'at once'}"
                    rows.append([title, *times, f"**{paced / bare - 1:+.1%}**"])
    return table(["Call", "Without", "With", "Longer by"], rows)
