"""The one Redis that all contestants use, and three ways to reach it."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import redis
import trustme

from harness.processes import ROOT, Process, free_port
from harness.redis import Redis
from turns import FIRST_CORE

BENCH = ROOT / "bench"
CONTESTANTS = BENCH / "contestants"
RUST = ROOT / "target" / "release" / "ratewell-bench"
DISTANCE = 0.0005


@dataclass
class Stage:
    redis: Redis
    far_url: str
    tls_url: str

    @property
    def redis_pid(self) -> int:
        return self.redis.process.popen.pid

    def commands(self) -> int:
        """How many Redis has run, with those inside scripts. Asking is one more."""
        return self.redis.client.info("stats")["total_commands_processed"]


def round_trip(url: str) -> float:
    with redis.Redis.from_url(url) as client:

        def ping() -> float:
            start = time.perf_counter()
            client.ping()
            return time.perf_counter() - start

        return median(ping() for _ in range(200))


@contextlib.contextmanager
def set_stage() -> Iterator[Stage]:
    """This process, Redis and the relay share the first core, and leave the last to the contestants."""
    os.sched_setaffinity(0, FIRST_CORE)
    with contextlib.ExitStack() as started:
        folder, authority = Path(started.enter_context(tempfile.TemporaryDirectory())), trustme.CA()
        trusted, certificate = folder / "authority.pem", folder / "redis.pem"
        authority.cert_pem.write_to_path(trusted)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
        os.environ["SSL_CERT_FILE"] = os.environ["NODE_EXTRA_CA_CERTS"] = str(trusted)

        tls_port, far_port = free_port(), free_port()
        files = [f"tls-cert-file {certificate}", f"tls-key-file {certificate}"]
        server = Redis(f"tls-port {tls_port}", "tls-auth-clients no", *files)
        started.callback(server.kill)
        relay = Process([sys.executable, BENCH / "relay.py", far_port, server.port, DISTANCE])
        started.callback(relay.kill)
        relay.await_port(far_port)
        yield Stage(server, f"redis://127.0.0.1:{far_port}", f"rediss://127.0.0.1:{tls_port}")
