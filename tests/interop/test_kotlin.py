import os
import re

import pytest

from ratewell import Limiter, RedisStore

from harness.processes import ROOT, run


@pytest.mark.timeout(600)
def test_kotlin_runs_the_shared_cases_and_shares_a_budget(start_redis):
    redis = start_redis()
    limiter = Limiter("100/day", RedisStore(redis.url, timeout=10))
    assert limiter.take("budget", 40)
    folder, env = ROOT / "bindings-uniffi" / "kotlin", {**os.environ, "REDIS_URL": redis.url}
    report = run(["mvn", "--batch-mode", "--no-transfer-progress", "test"], cwd=folder, env=env, seconds=590).stdout
    assert int(re.findall(r"Tests run: (\d+), Failures: 0, Errors: 0, Skipped: 0", report)[-1]) > 100
    assert limiter.peek("budget").remaining == 0
