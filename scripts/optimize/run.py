#!/usr/bin/env python3
"""run.py COMMAND...: runs a release build of a binding with profile-guided optimisation.

Between two requests a framework pushes the core out of the processor's caches, so a check mostly waits for its own
code. With a profile, the compiler packs that code together. The profile comes from instrumented builds that run
train.py and train.mjs, and is kept in target/ until a source changes.

It needs maturin, node_modules, and rustup's llvm-tools or else the path of a matching llvm-profdata in LLVM_PROFDATA.
"""

import contextlib
import hashlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PROFILES = ROOT / "target" / "profiles"
SOURCES = ["Cargo.*", "core/src/**/*.rs", "bindings-*/src/*.rs", "scripts/optimize/*.*"]


def run(*command: object, **variables: str) -> None:
    subprocess.run([str(word) for word in command], check=True, cwd=ROOT, env={**os.environ, **variables})


def rustc(*arguments: str) -> str:
    return subprocess.check_output(["rustc", *arguments], text=True).strip()


def flags_with(flag: str) -> dict[str, str]:
    """Cargo's encoded form, since a path may have spaces."""
    return {"CARGO_ENCODED_RUSTFLAGS": "\x1f".join([*os.environ.get("RUSTFLAGS", "").split(), flag])}


@contextlib.contextmanager
def redis_urls() -> Iterator[list[str]]:
    """Windows has no Redis. Its calls are then merely optimised as they would be with no profile."""
    program = shutil.which("redis-server")
    if program is None:
        yield []
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            next(line for line in server.stdout or () if b"Ready to accept" in line)
            yield [f"redis://127.0.0.1:{port}"]
        finally:
            server.terminate()


def train(profile: Path) -> None:
    merger = os.environ.get("LLVM_PROFDATA") or Path(rustc("--print", "target-libdir")).parent / "bin" / "llvm-profdata"
    run(merger, "--version")
    with tempfile.TemporaryDirectory() as folder:
        package, counts = Path(folder, "package"), Path(folder, "counts")
        # Build scripts are instrumented too, and what they count is of no use.
        building = {
            **flags_with(f"-Cprofile-generate={PROFILES / 'unused'}"),
            "CARGO_TARGET_DIR": str(PROFILES / "build"),
        }
        run(sys.executable, "-m", "maturin", "build", "--locked", "--release", "--out", folder, **building)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            wheel.extractall(package)
        run("node", "bindings-node/scripts/build.mjs", **building)
        counting = {"LLVM_PROFILE_FILE": str(counts / "%p.profraw"), "PYTHONPATH": str(package)}
        with redis_urls() as urls:
            run(sys.executable, HERE / "train.py", *urls, **counting)
            run("node", HERE / "train.mjs", *urls, **counting)
        # Without --sparse, all that the training missed would be taken for cold, and made small and slow.
        run(merger, "merge", "--sparse", "--output", profile, counts)


def main() -> None:
    digest = hashlib.sha256(rustc("--version").encode())
    for path in sorted(path for pattern in SOURCES for path in ROOT.glob(pattern)):
        digest.update(path.read_bytes())
    profile = PROFILES / f"{digest.hexdigest()[:16]}.profdata"
    if not profile.exists():
        train(profile)
    run(*sys.argv[1:], **flags_with(f"-Cprofile-use={profile}"))


if __name__ == "__main__":
    main()
