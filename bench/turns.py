"""How contestants are timed. All are alive at once and take short turns, so each meets the same machine."""

import contextlib
import json
import os
import random
import select
import signal
import subprocess
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

CORES = sorted(os.sched_getaffinity(0))
FIRST_CORE, LAST_CORE, BOTH_CORES = {CORES[0]}, {CORES[-1]}, {CORES[0], CORES[-1]}


@dataclass(frozen=True)
class Work:
    """A number of decisions or requests, and the seconds that they took by each clock."""

    count: float = 0
    seconds: float = 0
    cpu: float = 0
    redis_cpu: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Pace:
    """The seconds for which each contestant of a heat warms up and is timed, and those of one turn."""

    warm: float = 0.2
    timed: float = 0.48
    turn: float = 0.04

    def scaled(self, scale: float) -> "Pace":
        return Pace(self.warm * scale, self.timed * scale, self.turn)


def on_cores(cores: set[int], command: Sequence[object]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, command)]


def cpu_seconds(pid: int) -> float:
    """Of all its threads. The clock's id is made as in clock_getcpuclockid(3), which Python lacks."""
    return time.clock_gettime(~pid << 3 | 2)


class Contestant:
    def run(self, seconds: float) -> tuple[float, float]:
        """Works for about `seconds`, and gives the count and the exact time."""
        raise NotImplementedError

    def turn(self, seconds: float) -> Work:
        return Work(*self.run(seconds))

    def await_ready(self) -> None: ...

    def close(self) -> None: ...


class Resident(Contestant):
    """A process that is frozen between its turns, so that its timers and its garbage collector use its own time."""

    def __init__(self, command: Sequence[object], cores: set[int], **options: Any) -> None:
        self.popen = subprocess.Popen(on_cores(cores, command), **options)
        self.pids = [self.popen.pid]

    def await_ready(self) -> None:
        self.run(0.001)
        self.pids += map(int, Path(f"/proc/{self.popen.pid}/task/{self.popen.pid}/children").read_text().split())
        self._send(signal.SIGSTOP)

    def turn(self, seconds: float) -> Work:
        with self.thawed():
            before = sum(map(cpu_seconds, self.pids))
            return Work(*self.run(seconds), sum(map(cpu_seconds, self.pids)) - before)

    @contextlib.contextmanager
    def thawed(self) -> Iterator[None]:
        self._send(signal.SIGCONT)
        yield
        self._send(signal.SIGSTOP)

    def close(self) -> None:
        if self.popen.returncode is None:
            self._send(signal.SIGKILL)
        self.popen.communicate()

    def _send(self, number: int) -> None:
        for pid in self.pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


class Program(Resident):
    """Answers each line of its input with a line of JSON.

    Given a number of seconds, it works for that long and gives `count` and `seconds`.
    Given `latencies`, it gives `p50` and `p99`.
    """

    def __init__(self, command: Sequence[object], cores: set[int]) -> None:
        super().__init__(command, cores, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def ask(self, question: object) -> dict[str, float]:
        assert self.popen.stdin and self.popen.stdout
        self.popen.stdin.write(f"{question}\n".encode())
        assert select.select([self.popen.stdout], [], [], 30)[0], f"{self.popen.args} does not answer"
        answer = self.popen.stdout.readline()
        assert answer, f"{self.popen.args} ended"
        return json.loads(answer)

    def run(self, seconds: float) -> tuple[float, float]:
        answer = self.ask(seconds)
        return answer["count"], answer["seconds"]


@contextlib.contextmanager
def dropping(contestants: dict[str, Any], name: str) -> Iterator[None]:
    """A contestant that fails leaves the race, which goes on without it."""
    try:
        yield
    except Exception:
        traceback.print_exc()
        del contestants[name]


@contextlib.contextmanager
def lined_up(entrants: Mapping[str, Callable[[], Any]]) -> Iterator[dict[str, Any]]:
    with contextlib.ExitStack() as started:
        contestants = {name: started.enter_context(contextlib.closing(start())) for name, start in entrants.items()}
        for name in entrants:
            with dropping(contestants, name):
                contestants[name].await_ready()
        yield contestants


def heat(contestants: dict[str, Contestant], pace: Pace, redis_pid: int) -> dict[str, Work]:
    """Each contestant's total. A median of turns would leave out rare costs, such as a full garbage collection."""

    def rounds(seconds: float, turn: float) -> dict[str, Work]:
        totals, count = dict.fromkeys(contestants, Work()), max(1, round(seconds / turn))
        for _ in range(count):
            for name in random.sample(list(contestants), len(contestants)):
                before = cpu_seconds(redis_pid)
                with dropping(contestants, name):
                    totals[name] += contestants[name].turn(seconds / count)
                totals[name] += Work(redis_cpu=cpu_seconds(redis_pid) - before)
        return {name: totals[name] for name in contestants}

    rounds(pace.warm, max(pace.turn, 0.1))
    return rounds(pace.timed, pace.turn)
