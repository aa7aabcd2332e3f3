import json
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.processes import ROOT, run
from harness.servers import RUST_EXAMPLES, at_once, gunicorn, uvicorn

EXAMPLES = ROOT / "examples"
APPS = {
    "flask": gunicorn("flask_app:app"),
    "fastapi": uvicorn("fastapi_app:app"),
    "wsgi": gunicorn("wsgi_app:app"),
    "django": gunicorn("django_app:app"),
    "express": ["node", "express_app.mjs"],
    "fastify": ["node", "fastify_app.mjs"],
    "axum": [RUST_EXAMPLES / "axum_app"],
}


@pytest.mark.parametrize("name", APPS)
def test_each_framework_follows_the_shared_config(name, start_server):
    app = start_server(APPS[name], cwd=EXAMPLES)
    assert app.statuses(4, "/search") == [200, 200, 200, 429]
    assert app.request("/search").json == {"error": "Three searches a minute, please."}
    health = app.request("/health")
    assert (health.status, health.headers["X-RateLimit-Limit"]) == (200, None)


def test_the_demo():
    lines = run([sys.executable, EXAMPLES / "demo.py"]).stdout.splitlines()
    assert [line.split()[3] for line in lines if line.startswith("GET")] == ["200", "200", "200", "429"]
    assert any("Retry-After" in line for line in lines)


def test_the_sms_quota(start_redis):
    expected = ["sent"] * 4 + ["sent, and that was the last for today", "not sent"]
    assert run([RUST_EXAMPLES / "sms_quota"]).stdout.splitlines() == expected
    on_redis = ["env", f"REDIS_URL={start_redis().url}", RUST_EXAMPLES / "sms_quota"]
    assert [run(on_redis).stdout.splitlines() for _ in range(2)] == [expected, ["not sent"] * 6]


def test_the_saas_plans(start_server):
    app = start_server(uvicorn("saas_plans:app"), cwd=EXAMPLES)
    statuses = {
        key: app.statuses(4, "/reports", headers={"X-API-Key": key}) for key in ["free-key", "paid-key", "guess"]
    }
    assert statuses == {"free-key": [200, 200, 200, 429], "paid-key": [200] * 4, "guess": [401] * 4}
    assert "429" in app.request("/openapi.json").json["paths"]["/reports"]["get"]["responses"]


def test_the_login_guard(start_server):
    app = start_server(gunicorn("login_guard:app", "--workers", "2", "--threads", "4"), cwd=EXAMPLES)

    def log_in(password, user="admin"):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return app.request("/login", "POST", headers=form, body=f"user={user}&password={password}".encode())

    assert {log_in("correct+horse").headers["Location"] for _ in range(7)} == {"/home"}
    assert Counter(at_once(16, lambda number: log_in(number).status)) == {302: 5, 429: 11}
    assert log_in("correct+horse", user="ADMIN").status == 429
    assert log_in("anything", user="other").status == 302


@pytest.fixture
def upstream():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.arrivals.append(time.monotonic())
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"usage": {"total_tokens": 200}}')

        do_POST = do_GET

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.arrivals, server.url = [], f"http://127.0.0.1:{server.server_port}/"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def test_the_llm_proxy(start_server, upstream):
    app = start_server(["node", "llm_proxy.mjs"], cwd=EXAMPLES, UPSTREAM=upstream.url)

    def complete(token):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        return app.request(
            "/v1/completions", "POST", headers=headers, body=json.dumps({"prompt": "hi", "max_tokens": 550}).encode()
        )

    # Each reserves 551 of 1,000 tokens and keeps 200, so the second fits only because the first was settled.
    responses = [complete(token) for token in "aaaab"]
    assert [response.status for response in responses] == [200, 200, 200, 429, 200]
    assert responses[3].json == {"error": "over the limit of tokens"}


def test_the_paced_client(upstream):
    done = run([sys.executable, EXAMPLES / "paced_client.py", *[upstream.url] * 13])
    assert done.stdout.count("200 ") == 13
    assert upstream.arrivals[-1] - upstream.arrivals[0] > 0.8
