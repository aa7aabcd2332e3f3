"""The same code counts the same alone, under workers and on Redis, or else its author is asked for a name."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import uuid

import pytest

from harness.processes import ROOT, eventually
from harness.servers import gunicorn

PROGRAMS = {"python": [sys.executable, "crew.py"], "node": ["node", "crew.js"]}
SETUPS = ["alone", "workers", "redis"]
WORKERS = 3
ASKS_FOR_A_NAME = re.compile(r"\bnames?\b")


class NameAskedFor(Exception):
    pass


class Crew:
    """A process of tests/counters, whose workers take turns so that each sees another request first."""

    def __init__(self, language, setup, redis):
        self.setup, self.logged = setup, []
        self._turns = itertools.cycle(range(1 if setup == "alone" else WORKERS))
        env = {} if setup == "alone" else {"WORKERS": str(WORKERS)}
        if setup == "redis":
            env |= {"REDIS_URL": redis.url, "PREFIX": uuid.uuid4().hex}
        self._popen = subprocess.Popen(
            PROGRAMS[language],
            cwd=ROOT / "tests" / "counters",
            env={name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def attempt(self, case, target, worker=None):
        order = [next(self._turns) if worker is None else worker, case, target]
        print(json.dumps(order), file=self._popen.stdin, flush=True)
        outcome = json.loads(self._popen.stdout.readline())
        if "raised" in outcome:
            assert ASKS_FOR_A_NAME.search(outcome["raised"]), outcome["raised"]
            raise NameAskedFor(outcome["raised"])
        self.logged += outcome["logged"]
        return outcome["admitted"]

    def counts(self, case, *targets, tries=7):
        """How many tries of each target, one target after another, are admitted."""
        return [sum(self.attempt(case, target) for _ in range(tries)) for target in targets]

    def take_requests_for_a_name(self):
        requests, self.logged = self.logged, []
        assert all(map(ASKS_FOR_A_NAME.search, requests)), requests
        return requests

    def kill(self):
        os.killpg(self._popen.pid, signal.SIGKILL)
        self._popen.communicate()


@pytest.fixture(scope="module")
def crews(redis):
    started = {(language, setup): Crew(language, setup, redis) for language in PROGRAMS for setup in SETUPS}
    yield started
    for crew in started.values():
        crew.kill()


@pytest.fixture(params=SETUPS)
def setup(request):
    return request.param


@pytest.fixture
def crew(crews, language, setup):
    crew = crews[language, setup]
    crew.logged = []
    yield crew
    assert crew.logged == []


each_language = pytest.mark.parametrize("language", PROGRAMS)
in_node = pytest.mark.parametrize("language", ["node"])


def each_framework(*names):
    pairs = [("node" if name in ("express", "fastify") else "python", name) for name in names]
    return pytest.mark.parametrize(("language", "framework"), pairs, ids=names)


def assert_apart_or_names_asked_for(crew, case, *targets):
    if crew.setup != "redis":
        assert crew.counts(case, *targets) == [3, 3]
        return
    with pytest.raises(NameAskedFor) as raised:
        crew.counts(case, *targets)
    assert len(set(re.findall(r"cases\.(?:py|js):\d+:\d+", str(raised.value)))) == 2, raised.value


@each_language
@pytest.mark.parametrize("case", ["equal_limiters", "equal_limiters_on_one_line", "equal_limiters_made_on_first_use"])
def test_equal_unnamed_limiters_never_share(crew, case):
    assert_apart_or_names_asked_for(crew, case, "sms", "reset")


@each_language
def test_names_keep_equal_limiters_apart(crew):
    assert crew.counts("named_limiters", "sms", "reset") == [3, 3]


@each_language
def test_a_name_owns_its_counters_wherever_it_is_written(crew):
    assert crew.counts("one_name_in_two_places", "web", "jobs") == [3, 0]


@each_language
def test_a_name_has_a_counter_for_each_algorithm_and_window(crew):
    assert crew.counts("one_name_with_other_windows_and_algorithms", "hour", "day", "bucket") == [3, 3, 3]


@each_language
def test_a_named_limiter_made_for_each_call_keeps_the_usage_when_its_numbers_change(crew):
    assert crew.counts("named_for_each_call", "5", "8", "6", tries=50) == [5, 3, 0]


@each_language
def test_an_unnamed_limiter_made_again_asks_for_a_name(crew):
    admitted = crew.counts("unnamed_for_each_call", "", tries=12)
    assert admitted == ([12] if crew.setup == "alone" else [3])
    requests = crew.take_requests_for_a_name()
    assert 1 <= len(requests) <= WORKERS
    assert all("cases." in request for request in requests)


@each_language
def test_one_place_with_other_numbers_is_another_limiter(crew):
    assert crew.counts("unnamed_with_each_tenants_numbers", "2", "5") == [2, 5]


def tenants_in_another_order_on_each_worker(crew, case):
    turns = [(0, "a", 5), (1, "b", 1), (1, "a", 5)]
    return [
        sum(crew.attempt(case, tenant, 0 if crew.setup == "alone" else worker) for _ in range(tries))
        for worker, tenant, tries in turns
    ]


@each_language
def test_named_tenants_are_never_swapped(crew):
    assert tenants_in_another_order_on_each_worker(crew, "named_for_each_tenant") == [3, 1, 0]


@each_language
def test_unnamed_tenants_get_no_second_allowance(crew):
    admitted = tenants_in_another_order_on_each_worker(crew, "unnamed_for_each_tenant")
    assert admitted == ([3, 1, 0] if crew.setup == "alone" else [3, 0, 0])
    assert len(crew.take_requests_for_a_name()) == 1


@each_language
@pytest.mark.parametrize("setup", ["alone"])
def test_reset_all_empties_every_default_store(crew):
    assert crew.counts("starting_afresh", "named", "unnamed", "gate") == [3, 3, 3]
    crew.attempt("starting_afresh", "reset_all")
    assert crew.counts("starting_afresh", "named", "unnamed", "gate") == [3, 3, 3]


ENDPOINTS = {
    "wrapped handlers": {"/first": 3, "/second": 3},
    "one name": {"/text": 3, "/call": 0},
    "parameters": {"/users/1": 3, "/users/2": 0, "/users/3?page=2": 0, "HEAD /users/4": 0},
    "methods": {"GET /both": 3, "POST /both": 3},
    "catch-alls": {"/files/a": 3, "/images/a": 3, "/files/images/b": 0, "/images/files/b": 0},
    "a parameter in the prefix": {"/tenants/1/a": 3, "/tenants/2/b": 0, "/tenants/files/a": 0},
    "one router under two prefixes": {"/v1/items": 3, "/v2/items": 3},
}


@each_framework("flask", "fastapi", "django", "fastify")
@pytest.mark.parametrize("kind", ENDPOINTS)
def test_two_endpoints_never_share_and_one_never_splits(crew, framework, kind):
    assert crew.counts(f"{framework}_endpoints", *ENDPOINTS[kind], tries=4) == list(ENDPOINTS[kind].values())


MOUNTS = {
    "two apps with equal routes": {"/shop/items": 3, "/blog/items": 3},
    "a parameter in the mount": {"/tenants/1/items": 3, "/tenants/2/items": 0},
    "one app mounted twice": {"/v1/items": 3, "/latest/items": 0},
}


@pytest.mark.parametrize("language", ["python"])
@pytest.mark.parametrize("kind", MOUNTS)
def test_mounts_count_the_same_whichever_request_a_worker_sees_first(crew, kind):
    admitted = dict.fromkeys(MOUNTS[kind], 0)
    first, second = admitted
    for target in [first, second, second, first] * 4:
        admitted[target] += crew.attempt("fastapi_mounts", target)
    assert sum(admitted.values()) == sum(MOUNTS[kind].values())
    assert max(admitted.values()) <= 3


@pytest.mark.parametrize(
    ("language", "case"),
    [
        *[("python", case) for case in ["two_gates", "flask_two_apps", "fastapi_two_apps"]],
        *[("node", case) for case in ["two_gates", "fastify_two_apps"]],
    ],
)
def test_two_apps_share_an_equal_rate_only_on_a_store_that_they_are_given(crew, case):
    assert crew.counts(case, "shop", "blog") == ([3, 0] if crew.setup == "redis" else [3, 3])


@pytest.mark.parametrize(("language", "setup"), [("python", "workers")])
def test_a_factorys_apps_count_apart_but_one_made_for_each_request_is_no_new_allowance(crew):
    assert crew.counts("gates_of_a_factory", "shop", "blog", "late") == [3, 3, 0]


@each_framework("flask", "fastapi", "express", "fastify")
def test_two_equal_limits_on_one_app_never_charge_one_counter_twice(crew, framework):
    assert crew.counts(f"{framework}_two_named_limits", "/") == [4]
    if crew.setup == "redis":
        with pytest.raises(NameAskedFor):
            crew.counts(f"{framework}_two_limits", "/")
    else:
        assert crew.counts(f"{framework}_two_limits", "/") == [4]


@in_node
@pytest.mark.parametrize("case", ["one_middleware_on_many_routes", "one_route_limit_on_many_routes"])
def test_one_express_middleware_is_one_budget(crew, case):
    assert crew.counts(case, "/first", "/second", "/router/a") == [3, 0, 0]


@in_node
def test_equal_express_middleware_on_two_routers_never_shares(crew):
    assert crew.counts("named_middleware_on_two_routers", "/users/login", "/admins/login") == [3, 3]
    assert_apart_or_names_asked_for(crew, "equal_middleware_on_two_routers", "/users/login", "/admins/login")


@in_node
@pytest.mark.parametrize("setup", ["workers", "redis"])
def test_an_equal_express_limit_added_above_does_not_take_over_the_lockouts(crew):
    case = "an_equal_limit_added_above"
    assert [crew.attempt(case, "/login", worker=0) for _ in range(4)] == [True, True, True, False]
    if crew.setup == "redis":
        with pytest.raises(NameAskedFor):
            crew.attempt(case, "/login", worker=1)
    else:
        assert [crew.attempt(case, target, worker=1) for target in ["/login", "/signup"]] == [False, True]


@in_node
def test_express_middleware_made_for_each_request_is_reported(crew):
    admitted = crew.counts("middleware_for_each_request", "/", tries=12)
    assert admitted == ([12] if crew.setup == "alone" else [3])
    assert 1 <= len(crew.logged) <= 2 * WORKERS
    crew.logged = []


QUOTA_APPS = {
    "app.py": """
from flask import Flask
from ratewell import Limiter, Policy
from ratewell.flask import RateLimit

app = Flask(__name__)
limiter = RateLimit(app, Policy.calendar(3, "month", "UTC").named("app"))
quota = Limiter(Policy.calendar(3, "month", "UTC"), name="quota")
app.get("/app", endpoint="app")(lambda: "ok")
app.get("/quota", endpoint="quota")(limiter.exempt(lambda: ("", 200 if quota.take("user") else 429)))
app.get("/release", endpoint="release")(limiter.exempt(lambda: "RELEASE"))
""",
    "app.js": """
const cluster = require('node:cluster')
if (cluster.isPrimary) {
  cluster.fork()
  process.on('SIGHUP', () => {
    const old = Object.values(cluster.workers)
    cluster.fork().on('listening', () => old.forEach((worker) => worker.disconnect()))
  })
} else {
  const { Limiter, Policy } = require('ratewell')
  const { rateLimit } = require('ratewell/express')
  const quota = new Limiter(Policy.calendar(3, 'month', 'UTC').named('quota'))
  require('express')()
    .get('/app', rateLimit(Policy.calendar(3, 'month', 'UTC').named('app')), (req, res) => res.end())
    .get('/quota', (req, res) => res.sendStatus(quota.takeSync('user').allowed ? 200 : 429))
    .get('/release', (req, res) => res.send('RELEASE'))
    .listen(process.env.PORT, '127.0.0.1')
}
""",
}


@pytest.mark.parametrize(
    ("file", "comment", "command"), [("app.py", "#", gunicorn("app:app")), ("app.js", "//", ["node", "app.js"])]
)
def test_a_named_quota_outlives_an_edit_and_a_reload(file, comment, command, start_server, tmp_path):
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules" / "ratewell").symlink_to(ROOT)
    (tmp_path / file).write_text(QUOTA_APPS[file])
    app = start_server(command, cwd=tmp_path, NODE_PATH=ROOT / "node_modules")
    assert [app.statuses(2, target) for target in ["/app", "/quota"]] == [[200, 200]] * 2

    (tmp_path / file).write_text(f"{comment} Moves every line.\n" + QUOTA_APPS[file].replace("RELEASE", "next"))
    app.process.popen.send_signal(signal.SIGHUP)
    eventually(lambda: {app.request("/release").body for _ in range(5)} == {b"next"}, "the new code")
    assert [app.statuses(2, target) for target in ["/app", "/quota"]] == [[200, 429]] * 2
