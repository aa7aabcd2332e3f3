"""One `PeriodLimit` quota between the real go-zero and Ratewell."""

import subprocess
from collections import Counter

import pytest

from ratewell import PeriodLimit, RedisStore, Status

from harness.processes import ROOT, run
from harness.servers import at_once

DAY = 86_400


@pytest.fixture(params=[False, True], ids=["rolling", "aligned"])
def pair(request, redis, unique):
    """Ratewell's limit, and the command for go-zero's twin of it."""
    aligned = request.param
    ours = PeriodLimit(DAY, 1000, RedisStore(redis.url, timeout=10), unique, align=aligned, timezone="Asia/Seoul")
    flags = [f"-redis={redis.address}", f"-period={DAY}", "-quota=1000", f"-prefix={unique}", f"-align={aligned}"]
    return ours, ["env", "TZ=Asia/Seoul", str(ROOT / ".tools" / "gozero"), *flags]


def test_between_them_exactly_one_hits_the_quota(pair):
    ours, theirs = pair
    with subprocess.Popen([*theirs, "-takes=900"], stdout=subprocess.PIPE, text=True) as go:
        first = go.stdout.readline()
        own = Counter(at_once(900, lambda _: ours.take("0"), threads=2))
        other = Counter(Status(int(line)) for line in [first, *go.stdout])
    assert go.returncode == 0
    assert own + other == {Status.ALLOWED: 999, Status.HIT_QUOTA: 1, Status.OVER_QUOTA: 800}


def test_either_may_open_the_period_and_both_end_it_alike(pair, redis, unique):
    ours, theirs = pair
    run([*theirs, "-takes=3"])
    by_go = ours.peek("0")
    assert by_go.remaining == 997
    ours.reset("0")
    ours.take("0")
    assert ours.peek("0").reset_after == pytest.approx(by_go.reset_after, abs=5)
    assert redis("GET", f"{unique}0") == b"1"
