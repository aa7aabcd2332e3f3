"""What an installed package must do, wherever it came from."""

import json
import os
import re
import sys

from .logs import Hit, combined
from .processes import ROOT, run
from .servers import Server, gunicorn
from .snippets import snippet

DIST = ROOT / "dist"
VERSION = json.loads((ROOT / "package.json").read_text())["version"]
CONFIG = ROOT / "examples" / "ratelimit.yaml"
OPERATIONS = ROOT / "docs" / "reference" / "operations.md"
APPS = ROOT / "tests" / "packages" / "apps"
TSC = [ROOT / "node_modules" / ".bin" / "tsc", "--strict", "--module", "node20", "--types", "node"]


def slowly(command, folder, **options):
    return run(command, cwd=folder, seconds=1700, **options)


def built(pattern):
    (path,) = DIST.glob(pattern)
    return path


def tool(name, program):
    """One of the Makefile's `CONDA_TOOLS`."""
    return ROOT / ".tools" / "conda" / name / "bin" / program


def pip_install(python, package, folder):
    """Into a new environment, whose folder of programs is returned."""
    run([python, "-m", "venv", "--without-pip", folder / "venv"])
    programs = folder / "venv" / "bin"
    slowly([*_pip(programs), "install", "--no-cache-dir", package], folder)
    return programs


def _pip(programs):
    return [sys.executable, "-m", "pip", "--python", programs / "python"]


def npm_install(folder, *packages):
    if not (folder / "package.json").exists():
        (folder / "package.json").write_text("{}")
    slowly(["npm", "install", "--no-audit", "--no-fund", *packages], folder)


def npm_install_built(folder):
    """Offline, because the other platforms' addons are in no registry yet."""
    npm_install(folder, "--offline", *DIST.glob("*.tgz"))


def assert_command_works(ratewell, folder):
    assert run([ratewell, "--version"]).stdout == f"ratewell {VERSION}\n"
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


def assert_python_package_works(programs, folder):
    python = programs / "python"
    assert run([*_pip(programs), "freeze"], cwd=folder).stdout.count("\n") == 1
    assert_command_works(programs / "ratewell", folder)

    slowly([*_pip(programs), "install", "--no-compile", "flask", "gunicorn", "prometheus-client"], folder)
    (folder / "app.py").write_text(snippet("README.md", "ratewell.flask"))
    assert_refuses_the_fourth([python, *gunicorn("app:app", "--workers", "2")[1:]], folder, programs / "ratewell")
    (folder / "typed.py").write_text("import ratewell\nleft: str = ratewell.Limiter('1/hour').take('key').remaining\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "typed.py"]
    assert 'has type "int"' in run(mypy, cwd=folder, status=1).stdout
    metrics = "import ratewell.prometheus as p; print(*(each.name for each in p.RatewellCollector().collect()))"
    documented = re.findall(r"^\| `(ratewell_\w+?)(?:_total)?`", OPERATIONS.read_text(), re.MULTILINE)
    assert sorted(run([python, "-c", metrics], cwd=folder).stdout.split()) == sorted(documented) != []


def assert_threads_share_limits(programs):
    """Runs the binding's own test of many threads, on the package that is installed."""
    needed = ["pytest", "pytest-timeout", "django", "fastapi", "flask", "httpx", "pyyaml", "redis", "trustme"]
    slowly([*_pip(programs), "install", "--no-compile", *needed], ROOT)
    slowly([programs / "python", "-m", "pytest", "bindings-python/tests/test_threads.py"], ROOT)


def assert_node_package_works(folder):
    assert {path.name for path in (folder / "node_modules").glob("[!.]*")} <= {"ratewell", "@ratewell"}
    ratewell = folder / "node_modules" / ".bin" / "ratewell"
    assert_command_works(ratewell, folder)
    common_js = "process.stdout.write(String(new (require('ratewell').Limiter)('5/hour').takeSync('key').remaining))"
    assert run(["node", "-e", common_js], cwd=folder).stdout == "4"

    npm_install(folder, "express", "@types/express")
    app = snippet("README.md", "ratewell/express").replace("3000", "process.env.PORT, '127.0.0.1'")
    (folder / "app.mjs").write_text(app)
    assert_refuses_the_fourth(["node", "app.mjs"], folder, ratewell)
    for name in ["typed.mts", "typed.cts"]:
        (folder / name).write_text((APPS / "typed.ts").read_text())
    run([*TSC, "--noEmit", "typed.mts", "typed.cts"], cwd=folder)
