"""Forks, loops, greenlets, worker threads and exits, each in a process of its own."""

import signal
import textwrap
from collections import Counter

import pytest

from harness.processes import eventually, run, script
from harness.servers import at_once, gunicorn

PYTHON = """
import asyncio, os, sys, threading, time
from ratewell import *
store = RedisStore(sys.argv[1], prefix=sys.argv[2], timeout=float(sys.argv[3]))
limiter = Limiter("1000/hour", store, on_store_error="raise")
"""
NODE = """
const { Limiter, RedisStore } = require('ratewell')
const [url, prefix, timeout] = process.env.STORE.split(' ')
const limiter = new Limiter('1000/hour', new RedisStore(url, { prefix, timeout: Number(timeout) }))
"""


@pytest.fixture
def python(redis, unique):
    def command(source, url=redis.url, timeout=10, first=""):
        return script("python", first + PYTHON + textwrap.dedent(source), url, unique, timeout)

    return command


@pytest.fixture
def node(redis, unique):
    return lambda source, url=redis.url, timeout=10: [
        "env",
        f"STORE={url} {unique} {timeout}",
        *script("node", NODE + source),
    ]


def test_a_blocking_take_imports_no_asyncio():
    source = "import sys, ratewell; ratewell.Limiter('1/hour').take('key'); print('asyncio' in sys.modules)"
    assert run(script("python", source)).stdout == "False\n"


def test_a_store_works_before_and_after_a_fork(python):
    source = """
        import multiprocessing
        def work():
            assert limiter.take("key") and asyncio.run(limiter.take_async("key"))
        def busy():
            while True:
                limiter.peek("key")
        work()
        threading.Thread(target=busy, daemon=True).start()
        children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(20)]
        for child in children:
            child.start()
        for child in children:
            child.join()
        work()
        print({child.exitcode for child in children}, limiter.peek("key").remaining)
    """
    assert run(python(source)).stdout == "{0} 956\n"


def test_a_fork_while_other_threads_are_inside_calls(python, redis, start_proxy):
    """They wait without the GIL, so the fork happens while they, and the I/O thread, are in the core."""
    proxy = start_proxy(redis)
    proxy.holds_replies_from = b"{held}"
    source = """
        import signal
        limiter.take("key")
        waiting = [threading.Thread(target=limiter.take, args=["held"], daemon=True) for _ in range(10)]
        for thread in waiting:
            thread.start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                os._exit(0 if limiter.take("key") and asyncio.run(limiter.take_async("key")) else 1)
            assert os.waitpid(child, 0)[1] == 0
        print(all(thread.is_alive() for thread in waiting))
    """
    assert run(python(source, proxy.url, timeout=100)).stdout == "True\n"


def test_a_failure_to_start_the_io_thread_is_not_kept(python):
    source = """
        import resource
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            limiter.take("key")
        except StoreError as error:
            print("cannot start" in str(error))
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        time.sleep(0.25)
        print(limiter.take("key").remaining)
    """
    assert run(python(source)).stdout == "True\n999\n"


def test_loops_one_after_another_and_at_once(python):
    source = """
        import uvloop
        from concurrent.futures import ThreadPoolExecutor
        async def work():
            return sum(map(bool, await asyncio.gather(*(limiter.take_async("key") for _ in range(5)))))
        with ThreadPoolExecutor(8) as pool:
            print(sum(pool.map(lambda n: (uvloop if n % 2 else asyncio).run(work()), range(400))))
        print(len(os.listdir("/proc/self/fd")) < 60)
    """
    assert run(python(source)).stdout == "1000\nTrue\n"


AS_ON_WINDOWS = """
import ratewell._mailbox
def no_inbox(): raise NotImplementedError
ratewell._mailbox.Inbox = no_inbox
"""


@pytest.mark.parametrize("host", ["", AS_ON_WINDOWS], ids=["here", "as on windows"])
def test_a_slow_redis_stalls_no_other_greenlet(host, python, redis, start_proxy):
    proxy = start_proxy(redis)
    proxy.delay = 0.3
    source = """
        import gevent
        limiter.take("key")
        ticks = []
        ticker = gevent.spawn(lambda: [(ticks.append(1), gevent.sleep(0.01)) for _ in range(10_000)])
        takes = gevent.joinall([gevent.spawn(limiter.take, "key") for _ in range(50)], raise_error=True)
        print(len(ticks) > 5, min(take.value.remaining for take in takes))
        try:
            limiter.take_ctx(Context(timeout=0.05), "key")
        except DeadlineExceeded:
            print("deadline")
    """
    patch = "from gevent import monkey; monkey.patch_all()"
    assert run(python(source, proxy.url, first=patch + host)).stdout == "True 949\ndeadline\n"


@pytest.mark.parametrize("flags", [["--preload"], ["-k", "gevent"]])
def test_gunicorn_workers_count_on_redis(flags, start_server, write_config, redis, unique):
    policy = {"enable": True, "limit": 50, "window": "1d"}
    config = write_config(cache={"url": redis.url, "prefix": unique, "timeout": 10}, rate_limit=policy)
    app = start_server(gunicorn("flask_app:app", "--workers", "2", *flags), CONFIG=config)
    assert Counter(at_once(150, lambda _: app.request().status)) == {200: 50, 429: 100}


@pytest.mark.parametrize(
    "call", ["limiter.take('key')", "limiter.take_ctx(Context(), 'key')", "asyncio.run(limiter.take_async('key'))"]
)
def test_ctrl_c_ends_a_wait_on_redis(call, python, start_redis, start_process):
    redis = start_redis()
    source = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in range(100):
            limiter.take("key")
        os.kill({redis.process.popen.pid}, signal.SIGSTOP)
        threading.Timer(0.2, print, ["another thread ran"], dict(flush=True)).start()
        {call}
    """
    process = start_process(python(source, redis.url, timeout=100))
    eventually(lambda: "another thread ran" in process.log, "the call")
    process.popen.send_signal(signal.SIGINT)
    process.popen.wait(10)
    assert process.log.strip().endswith("KeyboardInterrupt")


def test_python_exits_with_calls_in_flight(python, start_redis):
    redis = start_redis()
    redis.process.freeze()
    source = """
        for _ in range(4):
            threading.Thread(target=limiter.take, args=["key"], daemon=True).start()
        async def leave():
            for _ in range(100):
                asyncio.ensure_future(limiter.take_async("key"))
            await asyncio.sleep(0.1)
        asyncio.run(leave())
    """
    assert run(python(source, redis.url, timeout=100), seconds=20).stderr == ""


def test_python_exits_while_threads_are_taking(python):
    source = """
        def busy():
            while True:
                limiter.peek("key")
        for _ in range(12):
            threading.Thread(target=busy, daemon=True).start()
        time.sleep(0.1)
    """
    for _ in range(5):
        assert run(python(source)).stderr == ""


def test_node_waits_for_its_calls_and_then_exits(node):
    assert run(node("limiter.take('key').then((d) => console.log(String(d.remaining)))"), seconds=20).stdout == "999\n"


def test_node_exits_with_calls_in_flight(node, start_redis):
    frozen = start_redis()
    frozen.process.freeze()
    flood = "const go = () => limiter.peek('key').then(go); for (let n = 0; n < 100; n++) go();"
    for _ in range(3):
        assert run(node(f"{flood} setTimeout(() => process.exit(), 50)")).stderr == ""
    assert run(node(f"{flood} setTimeout(() => process.exit(), 50)", frozen.url, 100), seconds=20).stderr == ""
    assert (
        run(node("limiter.takeCtx(AbortSignal.timeout(50), 'key').catch(() => {})", frozen.url, 100), seconds=20).stderr
        == ""
    )


def test_node_worker_threads_come_and_go(redis, unique):
    worker = f"""{NODE}
        const go = () => limiter.peek('key').then(go)
        Promise.all([1, 2, 3].map(() => limiter.take('key'))).then(([decision]) => {{
          for (let n = 0; n < 20; n++) go()
          require('node:worker_threads').parentPort.postMessage(decision.remaining)
        }})
    """
    main = """
        const { Worker } = require('node:worker_threads')
        const { once } = require('node:events')
        const one = async () => {
          const worker = new Worker(process.argv[1], { eval: true })
          const [remaining] = await once(worker, 'message')
          await worker.terminate()
          return remaining
        }
        ;(async () => {
          for (let round = 0; round < 3; round++) await Promise.all([one(), one(), one()])
          console.log(String(await one()))
        })()
    """
    done = run(["env", f"STORE={redis.url} {unique} 10", *script("node", main, worker)])
    assert (done.stdout, done.stderr) == ("972\n", "")
