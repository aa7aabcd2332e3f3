"""Each package, installed in an empty folder, gives a 429 and has the command. `make test-dist` builds them."""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from harness.logs import Hit, combined
from harness.processes import ROOT, run
from harness.servers import Server, gunicorn
from harness.snippets import snippet

pytestmark = pytest.mark.timeout(1800)

DIST = ROOT / "dist"
VERSION = json.loads((ROOT / "package.json").read_text())["version"]
GIT = f"file://{ROOT}"
CONFIG = ROOT / "examples" / "ratelimit.yaml"
# The builds from source share their compiled dependencies.
ENV = {**os.environ, "CARGO_TARGET_DIR": str(ROOT / "target" / "installs")}


def slowly(command, folder):
    return run(command, cwd=folder, env=ENV, seconds=1700)


def built(pattern):
    (path,) = DIST.glob(pattern)
    return path


def assert_command_works(ratewell, folder):
    assert "3/minute" in run([ratewell, "check", CONFIG]).stdout
    (folder / "access.log").write_text(f"{combined(Hit(0, '203.0.113.7', '/search'))}\n" * 4)
    replay = [ratewell, "replay", "--config", CONFIG, "--json", "--html", "report.html", "access.log"]
    assert json.loads(run(replay, cwd=folder).stdout)["refused"] == 1
    assert "var uPlot" in (folder / "report.html").read_text()
    assert json.loads(run([ratewell, "top", "--json", "--server", os.getpid()]).stdout)["clients"] == []


def assert_refuses_the_fourth(command, folder, ratewell):
    app = Server(command, cwd=folder)
    try:
        assert app.statuses(4) == [200, 200, 200, 429]
        if sys.platform == "linux":
            assert "3 of 3" in run([ratewell, "top", "--server", app.process.popen.pid]).stdout
    finally:
        app.kill()


def pythons():
    """The oldest and the newest that are supported and on this machine."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = {sys.version_info.minor: sys.executable}
    for minor in range(10, 30):
        for program in [*pyenv.glob(f"versions/3.{minor}.*/bin/python"), shutil.which(f"python3.{minor}")]:
            if program and "shims" not in str(program):
                found[minor] = program
    return {f"3.{minor}": found[minor] for minor in {min(found), max(found)}}


@pytest.mark.parametrize(
    ("source", "python"), [*(("wheel", version) for version in pythons()), ("sdist", None), ("git", None)]
)
def test_pip(source, python, tmp_path):
    run([pythons().get(python, sys.executable), "-m", "venv", tmp_path / "venv"])
    programs = tmp_path / "venv" / "bin"
    package = f"git+{GIT}" if source == "git" else built("*abi3*.whl" if source == "wheel" else "*.tar.gz")
    slowly([programs / "pip", "install", "--no-cache-dir", package], tmp_path)
    assert run([programs / "pip", "freeze"]).stdout.count("\n") == 1
    assert run([programs / "ratewell", "--version"]).stdout == f"ratewell {VERSION}\n"
    assert_command_works(programs / "ratewell", tmp_path)

    slowly([programs / "pip", "install", "flask", "gunicorn", "mypy", "prometheus-client"], tmp_path)
    (tmp_path / "app.py").write_text(snippet("README.md", "ratewell.flask"))
    serve = [programs / "python", *gunicorn("app:app", "--workers", "2")[1:]]
    assert_refuses_the_fourth(serve, tmp_path, programs / "ratewell")
    (tmp_path / "typed.py").write_text(
        "import ratewell\nleft: str = ratewell.Limiter('1/hour').take('key').remaining\n"
    )
    assert 'has type "int"' in run([programs / "mypy", "--strict", "typed.py"], cwd=tmp_path, status=1).stdout
    metrics = "import ratewell.prometheus as p; print(len(list(p.RatewellCollector().collect())))"
    assert run([programs / "python", "-c", metrics], cwd=tmp_path).stdout == "5\n"


TYPESCRIPT = """
import express from 'express'
import { type Decision, Limiter, Policy } from 'ratewell'
import { rateLimit } from 'ratewell/express'

export const decision: Decision = new Limiter(Policy.tokenBucket(1, 1).burst(2)).takeSync('key')
const limiter = rateLimit('1/hour', { key: (req) => req.get('user') })
express().use(limiter, (req, res) => void res.json(req.rateLimit.decision))
// @ts-expect-error
Policy.tokenBucket('1', 1)
"""


@pytest.mark.parametrize("source", ["prebuilt", "pack", "git"])
def test_npm(source, tmp_path):
    (tmp_path / "package.json").write_text("{}")
    if source == "pack":
        slowly(["npm", "pack", "--ignore-scripts", ROOT], tmp_path)
    packages = {
        "prebuilt": ["--omit=optional", *DIST.glob("*.tgz")],
        "pack": [*tmp_path.glob("*.tgz")],
        "git": [f"git+{GIT}"],
    }
    slowly(["npm", "install", *packages[source]], tmp_path)
    assert {path.name for path in (tmp_path / "node_modules").glob("[!.]*")} <= {"ratewell", "@ratewell"}
    ratewell = tmp_path / "node_modules" / ".bin" / "ratewell"
    assert_command_works(ratewell, tmp_path)
    common_js = "process.stdout.write(String(new (require('ratewell').Limiter)('5/hour').takeSync('key').remaining))"
    assert run(["node", "-e", common_js], cwd=tmp_path).stdout == "4"

    slowly(["npm", "install", "express", "@types/express"], tmp_path)
    (tmp_path / "app.mjs").write_text(
        snippet("README.md", "ratewell/express").replace("3000", "process.env.PORT, '127.0.0.1'")
    )
    assert_refuses_the_fourth(["node", "app.mjs"], tmp_path, ratewell)
    for name in ["typed.mts", "typed.cts"]:
        (tmp_path / name).write_text(TYPESCRIPT)
    tsc = ROOT / "node_modules" / ".bin" / "tsc"
    run([tsc, "--noEmit", "--strict", "--module", "node20", "--types", "node", "typed.mts", "typed.cts"], cwd=tmp_path)


@pytest.mark.parametrize("source", ["crate", "git"])
def test_cargo(source, tmp_path):
    origin, command_origin = ["--git", GIT], ["--locked", "--git", GIT]
    if source == "crate":
        library, command = (tmp_path / f"{name}-{VERSION}" for name in ["ratewell", "ratewell-cli"])
        for folder in [library, command]:
            with tarfile.open(built(f"{folder.name}.crate")) as crate:
                crate.extractall(tmp_path, filter="data")
        origin = ["--path", library]
        # The command's crate asks the registry for a version of the library that is not there yet.
        command_origin = ["--path", command, "--config", f"patch.crates-io.ratewell.path='{library}'"]
    app = tmp_path / "app"
    run(["cargo", "new", "--vcs", "none", app])
    (app / "src" / "main.rs").write_text(snippet("README.md", "use ratewell::"))
    slowly(["cargo", "add", "ratewell", *origin], app)
    assert slowly(["cargo", "run"], app).stdout.split() == ["200", "200", "200", "429"]
    assert '"clap"' not in (app / "Cargo.lock").read_text()

    slowly(["cargo", "install", "--debug", "--root", tmp_path, *command_origin, "ratewell-cli"], tmp_path)
    assert_command_works(tmp_path / "bin" / "ratewell", tmp_path)
