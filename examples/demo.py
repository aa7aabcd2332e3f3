"""Serves the Flask example, searches until it is refused, and makes a report of the traffic. `make demo` runs this."""

import logging
import random
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection
from pathlib import Path

from flask import Response, request
from flask_app import app
from werkzeug.serving import make_server

EXAMPLES = Path(__file__).resolve().parent
OUTPUT = EXAMPLES.parent / "target" / "demo"
access_log: list[str] = []


@app.after_request
def log_access(response: Response) -> Response:
    now = time.strftime("%d/%b/%Y:%H:%M:%S %z")
    access_log.append(f'{request.remote_addr} - - [{now}] "GET {request.path} HTTP/1.1" {response.status_code} -\n')
    return response


def search_until_refused() -> None:
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for _ in range(4):
        connection = HTTPConnection("127.0.0.1", server.server_port)
        connection.request("GET", "/search")
        response = connection.getresponse()
        print(f"GET /search -> {response.status} {response.reason}")
        for name, value in response.getheaders():
            if name.startswith(("X-RateLimit", "Retry-After")):
                print(f"  {name}: {value}")
        print(f"  {response.read().decode().strip()}\n")
    server.shutdown()


def send_a_crowd() -> None:
    """Most visitors search once or twice, and a few do not stop."""
    chance, browser = random.Random(1), app.test_client()
    for visitor in range(1, 121):
        for path in ["/health", *["/search"] * int(chance.paretovariate(1.4))]:
            browser.get(path, environ_base={"REMOTE_ADDR": f"203.0.113.{visitor}"})
        time.sleep(0.025)


def report() -> None:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    (OUTPUT / "access.log").write_text("".join(access_log))
    options = ["--config", str(EXAMPLES / "ratelimit.yaml"), "--html", str(OUTPUT / "report.html"), "--rows", "5"]
    subprocess.run([sys.executable, "-m", "ratewell", "replay", *options, OUTPUT / "access.log"], check=True)


search_until_refused()
print("Now 120 more visitors come, and `ratewell replay` reads the access log.\n", flush=True)
send_a_crowd()
report()
