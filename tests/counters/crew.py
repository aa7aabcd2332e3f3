"""Runs the cases of `cases.py` in this process, or in `WORKERS` forked ones.

Each line of input is `[worker, case, target]`, and each line of output is what came of that one try.
"""

import functools
import importlib
import json
import logging
import multiprocessing
import os
import sys
from multiprocessing.connection import Connection

# Slow to import, so the workers inherit them. Each loads Ratewell and the cases for itself.
for framework in ["django.test", "fastapi.testclient", "flask"]:
    importlib.import_module(framework)


class Errors(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


errors = Errors()
logging.getLogger("ratewell").addHandler(errors)


@functools.cache
def set_up(worker: int, case: str):
    from ratewell import RedisStore

    url = os.environ.get("REDIS_URL")
    store = url and RedisStore(url, prefix=f"{os.environ['PREFIX']}-{case}", timeout=30)
    return getattr(importlib.import_module("cases"), case)(store, worker)


def attempt(worker: int, case: str, target: str) -> dict[str, object]:
    from ratewell import ConfigError

    errors.messages = []
    try:
        return {"admitted": bool(set_up(worker, case)(target)), "logged": errors.messages}
    except ConfigError as error:
        return {"raised": str(error)}


def work(pipe: Connection) -> None:
    while True:
        pipe.send(attempt(*pipe.recv()))


pipes = []
for _ in range(int(os.environ.get("WORKERS", 0))):
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=work, args=[theirs], daemon=True).start()
    theirs.close()
    pipes.append(ours)

for line in sys.stdin:
    order = json.loads(line)
    if pipes:
        pipes[order[0]].send(order)
    print(json.dumps(pipes[order[0]].recv() if pipes else attempt(*order)), flush=True)
