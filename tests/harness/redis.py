import os
import tempfile
from pathlib import Path

import redis
import yaml
from redis.backoff import NoBackoff
from redis.retry import Retry

from .processes import Process, eventually, free_port

SLOTS = 16_384
RIGHTS = (
    "+eval +evalsha +time +mget +get +set +del +incrby +pexpire +pttl "
    "+llen +lindex +lrange +lset +lpush +rpush +ltrim +zadd +zrem +zcount +zrange +zscore +zremrangebyscore"
)
"""Those that the manual lists."""


class Redis:
    """A server, which `REDIS_SERVER` may name. `settings` are lines of its config."""

    def __init__(self, *settings, flags=(), password=None):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"redis://{self.address}"
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name)
        lines = [f"port {self.port}", "bind 127.0.0.1", 'save ""', "repl-diskless-sync-delay 0", *settings]
        if password:
            lines += [f"requirepass {password}", f"masterauth {password}"]
        (self.folder / "redis.conf").write_text("\n".join(lines) + "\n")
        self._flags = flags
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=password, socket_timeout=10, retry=Retry(NoBackoff(), 1), protocol=2
        )
        self.start()

    def start(self):
        program = os.environ.get("REDIS_SERVER", "redis-server")
        self.process = Process([program, "redis.conf", *self._flags], cwd=self.folder)
        self.process.await_port(self.port)

    def __call__(self, *words):
        return self.client.execute_command(*words)

    def calls(self, *commands):
        stats = self.client.info("commandstats")
        return sum(stats.get(f"cmdstat_{command}", {}).get("calls", 0) for command in commands)

    def kill(self):
        self.process.kill()
        self.client.close()

    def await_sync(self):
        eventually(lambda: self.client.info("replication").get("master_link_status") == "up", "replication")


class Twemproxy:
    """Three servers behind Debian's nutcracker. `settings` are those of its pool."""

    def __init__(self, start_redis, start_process, **settings):
        self.shards = [start_redis() for _ in range(3)]
        port, config = free_port(), self.shards[0].folder / "nutcracker.yml"
        servers = [f"{shard.address}:1 shard{number}" for number, shard in enumerate(self.shards)]
        pool = {"listen": f"127.0.0.1:{port}", "redis": True, "hash": "md5", "servers": servers, **settings}
        config.write_text(yaml.safe_dump({"pool": pool}))
        stats = ["--stats-addr", "127.0.0.1", "--stats-port", free_port()]
        start_process(["nutcracker", "-c", config, *stats, "-o", "/dev/stderr"]).await_port(port)
        self.url = f"redis://127.0.0.1:{port}"


class Cluster:
    def __init__(self, start_redis, *settings, replicas=False, **options):
        def start():
            bus = free_port()
            own = ["cluster-enabled yes", f"cluster-port {bus}", "cluster-require-full-coverage no"]
            node = start_redis(
                *own, "cluster-node-timeout 1500", "cluster-allow-replica-migration no", *settings, **options
            )
            node.bus, node.id = bus, node("CLUSTER", "MYID").decode()
            return node

        self.masters = [start() for _ in range(3)]
        self.replicas = [start() for _ in range(3 * replicas)]
        nodes = self.masters + self.replicas
        for index, master in enumerate(self.masters):
            master("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            master("CLUSTER", "ADDSLOTSRANGE", index * SLOTS // 3, (index + 1) * SLOTS // 3 - 1)
        for index, node in enumerate(nodes):
            for other in nodes[:index]:
                node("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus)
        eventually(lambda: all(self._knows(node, nodes) for node in nodes), "the cluster to form")
        for master, replica in zip(self.masters, self.replicas, strict=False):
            replica("CLUSTER", "REPLICATE", master.id)
            replica.await_sync()
        eventually(
            lambda: all(node("CLUSTER", "NODES").count(b"slave") == len(self.replicas) for node in nodes),
            "the replicas",
        )
        self.url = "redis+cluster://" + ",".join(master.address for master in self.masters)

    @staticmethod
    def _knows(node, nodes):
        info, known = node("CLUSTER", "INFO"), node("CLUSTER", "NODES").decode()
        is_ok = b"cluster_state:ok" in info and b"cluster_slots_ok:16384" in info
        return is_ok and "handshake" not in known and all(other.id in known for other in nodes)

    def slot_of(self, key):
        return self.masters[-1]("CLUSTER", "KEYSLOT", key)

    def first_owner(self, key):
        slot = self.slot_of(key)
        return next(master for index, master in enumerate(self.masters) if slot < (index + 1) * SLOTS // 3)

    def move(self, slot, source, target, between=lambda: None):
        """Migrates a slot one key at a time, and calls `between` at every stage."""
        target("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        between()
        while keys := source("CLUSTER", "GETKEYSINSLOT", slot, 1):
            source("MIGRATE", "127.0.0.1", target.port, keys[0], 0, 5000)
            between()
        for master in sorted(self.masters, key=lambda master: (master is not target, master is not source)):
            master("CLUSTER", "SETSLOT", slot, "NODE", target.id)
        between()
