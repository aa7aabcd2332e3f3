"""The `ratewell` command, as cargo, pip and npm each start it."""

import contextlib
import functools
import json
import os
import pty
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

from .processes import ROOT, run

PROGRAMS = {
    "cargo": [ROOT / "target" / "debug" / "ratewell"],
    "pip": [Path(sys.executable).with_name("ratewell")],
    "npm": ["node", ROOT / "bindings-node" / "dist" / "cli.js"],
}


def ratewell(*arguments, program="cargo", **options):
    return run([*PROGRAMS[program], *arguments], **options)


def ratewell_json(*arguments, **options):
    return json.loads(ratewell(*arguments, "--json", **options).stdout)


class Terminal:
    def __init__(self, popen, screen):
        self.popen, self._screen = popen, screen

    def read_until(self, text, seconds=30):
        """What is printed from now until `text` is."""
        shown, deadline = b"", time.monotonic() + seconds
        while text.encode() not in shown:
            assert select.select([self._screen], [], [], max(deadline - time.monotonic(), 0))[0], shown
            shown += os.read(self._screen, 4096)
        return shown.decode(errors="replace")


@contextlib.contextmanager
def on_a_terminal(*arguments, program="cargo"):
    screen, own = pty.openpty()
    command = [str(word) for word in [*PROGRAMS[program], *arguments]]
    # A shell makes its background jobs ignore Ctrl-C, and the command would inherit that from the tests.
    heed_interrupts = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdin=own, stdout=own, stderr=own, env=env, preexec_fn=heed_interrupts) as popen:
        try:
            yield Terminal(popen, screen)
        finally:
            popen.kill()
            os.close(screen)
            os.close(own)
