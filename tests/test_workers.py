"""One limit across the workers of a server, with no store given."""

import os
import signal
from collections import Counter
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ratewell import SharedStore

from harness.processes import eventually, run, script
from harness.servers import at_once, gunicorn, uvicorn

FOUR = ["--workers", "4"]
SERVERS = {
    "gunicorn": gunicorn("flask_app:app", *FOUR),
    "gunicorn-preload": gunicorn("flask_app:app", *FOUR, "--preload"),
    "gunicorn-threads": gunicorn("flask_app:app", *FOUR, "--threads", "4"),
    "gunicorn-threads-preload": gunicorn("flask_app:app", *FOUR, "--threads", "4", "--preload"),
    "gunicorn-gevent": gunicorn("flask_app:app", *FOUR, "-k", "gevent"),
    "gunicorn-uvicorn": gunicorn("fastapi_app:app", *FOUR, "-k", "uvicorn_worker.UvicornWorker"),
    "gunicorn-uvicorn-preload": gunicorn("fastapi_app:app", *FOUR, "-k", "uvicorn_worker.UvicornWorker", "--preload"),
    "gunicorn-django": gunicorn("django_app:app", *FOUR),
    "uvicorn": uvicorn("fastapi_app:app", *FOUR),
    "express": ["env", "WORKERS=4", "node", "express_app.js"],
    "fastify": ["env", "WORKERS=4", "node", "fastify_app.js"],
}


def await_workers(app, count, besides=()):
    """The pids of workers that have answered. Each request is from a new client."""
    pids, addresses = set(), (f"2001:db8:{n // 65536:x}:{n % 65536:x}::1" for n in range(10**9))

    def ask():
        batch = [next(addresses) for _ in range(16)]
        responses = at_once(16, lambda n: app.request(client=batch[n]))
        pids.update(response.json["pid"] for response in responses)
        return len(pids - set(besides)) >= count

    eventually(ask, f"{count} workers", 60)
    return pids


def segments_of(app):
    return list(Path("/dev/shm").glob(f"ratewell-{os.getuid()}-server-*-{app.process.popen.pid}-*"))


@pytest.mark.parametrize("server", SERVERS)
def test_four_workers_admit_exactly_the_limit(server, start_server, client):
    app = start_server(SERVERS[server], RATE="100/hour")
    await_workers(app, 4)
    responses = at_once(400, lambda _: app.request(client=client))
    assert Counter(response.status for response in responses) == {200: 100, 429: 300}
    assert len({response.json["pid"] for response in responses if response.status == 200}) > 1


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn", "express"])
def test_new_workers_find_the_counts_and_other_servers_do_not(server, start_server, client):
    app = start_server(SERVERS[server], RATE="2/hour")
    pids = await_workers(app, 4)
    assert app.statuses(3, client=client) == [200, 200, 429]
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids), "the workers to go")
    eventually(lambda: answers(app), "new workers")
    await_workers(app, 2, besides=pids)
    assert set(app.statuses(10, client=client)) == {429}

    assert start_server(SERVERS[server], RATE="2/hour").request(client=client).status == 200
    assert [segment.stat().st_mode & 0o777 for segment in segments_of(app)] == [0o600, 0o600]
    app.kill()
    start_server(SERVERS[server], RATE="2/hour").request()
    assert segments_of(app) == []


def answers(app):
    try:
        return app.request()
    except OSError:
        return None


@pytest.mark.parametrize("server", ["gunicorn", "gunicorn-preload", "express"])
def test_any_worker_reports_the_metrics_of_all(server, start_server, write_config, client):
    routes = [
        {"name": 'say "hi"\n', "path": "/a", "rate_limit": {"enable": True, "limit": 30, "window": "1d"}},
        {"name": "trial", "path": "/b", "rate_limit": {"enable": True, "limit": 5, "window": "1d", "shadow": True}},
    ]
    app = start_server(SERVERS[server], CONFIG=write_config(routes=routes))
    await_workers(app, 4)
    at_once(200, lambda n: app.request("/a" if n % 2 else "/b", client=client))
    for response in at_once(8, lambda _: app.request("/metrics")):
        text = response.body.decode()
        families = {family.name: family for family in text_string_to_metric_families(text)}
        counts = {(s.labels["policy"], s.labels["outcome"]): s.value for s in families["ratewell_decisions"].samples}
        assert {labels: count for labels, count in counts.items() if count} == {
            ('say "hi"', "allowed"): 30,
            ('say "hi"', "refused"): 70,
            ("trial", "allowed"): 5,
            ("trial", "shadow_refused"): 95,
        }
        assert families["ratewell_store_latency_seconds"].type == "histogram"
        assert client not in text


TAKERS = {
    "python": """
        import os, sys
        from ratewell import Limiter, SharedStore
        limiter = Limiter(sys.argv[2], SharedStore(sys.argv[1]), on_store_error="raise")
        while limiter.take("key"):
            os.write(1, b".")
            for number in range(int(sys.argv[3])):
                limiter.take(number)
    """,
    "node": """
        const { Limiter, SharedStore } = require('ratewell')
        const limiter = new Limiter(process.argv[2], new SharedStore(process.argv[1]), { onStoreError: 'raise' })
        while (limiter.takeSync('key').allowed) {
          require('node:fs').writeSync(1, '.')
          for (let number = 0; number < process.argv[3]; number++) limiter.takeSync(number)
        }
    """,
}


@pytest.fixture
def shared_name(unique):
    yield unique
    SharedStore.remove(unique)


def finish(takers):
    assert [taker.popen.wait(60) for taker in takers] == [0] * len(takers), [taker.log[-500:] for taker in takers]


def test_python_and_node_admit_exactly_the_limit_between_them(start_process, shared_name):
    takers = [start_process(script(name, TAKERS[name], shared_name, "100000/hour", 0)) for name in [*TAKERS] * 2]
    finish(takers)
    assert sum(len(taker.log) for taker in takers) == 100_000
    assert sum(bool(taker.log) for taker in takers) >= 3


def test_workers_killed_in_mid_update_neither_block_nor_corrupt_the_others(start_process, shared_name):
    def start(name):
        return start_process(script(name, TAKERS[name], shared_name, "20000/hour", 20))

    survivors, victims = [start("python")], []
    while survivors[0].popen.poll() is None and len(victims) < 30:
        victims.append(victim := start(["python", "node"][len(victims) % 2]))
        eventually(lambda victim=victim: victim.log or victim.popen.poll() is not None, "a take")
        victim.kill()
    survivors.append(start("node"))
    finish(survivors)
    assert len(victims) > 3
    assert 20_000 - len(victims) <= sum(len(taker.log) for taker in survivors + victims) <= 20_000


def test_a_full_dev_shm_is_no_crash(unique):
    source = """
        import logging, sys
        from ratewell import Limiter, SharedStore, StoreError
        try:
            limiter = Limiter("1/hour", SharedStore(sys.argv[1]))
            print(all(limiter.take(number) for number in range(100_000)), bool(limiter.take(99_999)))
        except StoreError as error:
            print(error)
    """
    with_tiny_shm = 'mount -t tmpfs -o size=$0 tmpfs /dev/shm && exec "$@"'
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", with_tiny_shm]
    if os.system("unshare --user --map-root-user --mount mount -t tmpfs tmpfs /dev/shm 2>/dev/null") != 0:
        pytest.skip("this user cannot have a mount namespace")
    assert "No space left" in run([*unshare, "4k", *script("python", source, unique)]).stdout
    done = run([*unshare, "1m", *script("python", source, unique)])
    assert done.stdout == "True False\n"
    assert done.stderr.count("/dev/shm is full") == 1
