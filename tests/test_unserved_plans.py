"""What `usage`, `top` and `reset` know of a plan that their own process has not served."""

import sys

import pytest
from flask import Flask

from ratewell import ConfigError, RedisStore
from ratewell.flask import RateLimit

from harness.processes import run

PLANS = """
import os
from flask import Flask
from ratewell.flask import RateLimit

app = Flask(__name__)
app.get("/")(lambda: "hello")
limit = RateLimit(app, "9/hour", key=lambda request: request.args["user"], policy=lambda request: request.args["plan"])
other = Flask("other")
other.get("/")(lambda: "hello")
RateLimit(other, "1/day", key=lambda request: "ada")

def in_worker(app, user, plan):
    if os.fork() == 0:
        print([app.test_client().get(f"/?user={user}&plan={plan}").status_code for _ in range(2)], flush=True)
        os._exit(0)
    os.wait()

app.test_client().get("/?user=bob&plan=5/hour")
in_worker(app, "ada", "1/hour")
in_worker(other, "ada", "")
print(sorted((decision.limit, decision.remaining) for decision in limit.usage("ada")), flush=True)
print([(row.used, row.limit) for row in limit.top()], flush=True)
limit.reset("ada")
in_worker(app, "ada", "1/hour")
in_worker(other, "ada", "")
"""


def test_usage_top_and_reset_reach_a_plan_that_only_another_worker_has_served(tmp_path):
    (tmp_path / "plans.py").write_text(PLANS)
    lines = run([sys.executable, "plans.py"], cwd=tmp_path).stdout.splitlines()
    assert lines == ["[200, 429]", "[200, 429]", "[(1, 0), (5, 5), (9, 9)]", "[(1, 1)]", "[200, 429]", "[429, 429]"]


def test_top_does_not_call_a_store_quiet_whose_plans_it_cannot_know(redis):
    limit = RateLimit(Flask("shell"), "9/hour", store=RedisStore(redis.url), policy=lambda request: "1/hour")
    with pytest.raises(ConfigError, match="served no plan"):
        limit.top()
