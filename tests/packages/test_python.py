"""The wheel, installed in an empty environment."""

import sys

import pytest

from harness.packages import assert_python_package_works, assert_threads_share_limits, built, pip_install, tool
from harness.processes import run


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_the_wheel(version, tmp_path):
    programs = pip_install(tool(f"python-{version}", "python"), built("*abi3*.whl"), tmp_path)
    assert_python_package_works(programs, tmp_path)
    assert_threads_share_limits(programs)


END_OF_DAY = """
import os, sys
from ratewell import Limiter, ManualClock, MemoryStore, Policy

assert not os.listdir("/usr/share/zoneinfo")
for zone in sys.argv[1:]:
    store = MemoryStore(clock=ManualClock(1_800_000_000))  # 08:00 UTC, in January
    print(Limiter(Policy.calendar(1, "day", zone or None), store).take("key").reset_after / 3600)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the system's zones are hidden by a mount namespace")
def test_a_day_ends_at_its_zones_midnight_with_no_tzdata(tmp_path):
    python = pip_install(sys.executable, built("*abi3*.whl"), tmp_path) / "python"
    hide_zones = 'mount -t tmpfs none /usr/share/zoneinfo && TZ=Asia/Seoul exec env -u TZDIR "$@"'
    without_zones = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide_zones, "sh"]
    hours_left = run([*without_zones, python, "-c", END_OF_DAY, "UTC", "America/New_York", ""], cwd=tmp_path).stdout
    assert hours_left.split() == ["16.0", "21.0", "7.0"]
