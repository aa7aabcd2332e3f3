"""Serves the Flask example on a free port, and searches until it is refused. `make demo` runs this."""

import logging
import threading
from http.client import HTTPConnection

from flask_app import app
from werkzeug.serving import make_server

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
