"""Whatever compiles on the user's machine: the sdist, the crates, and the last commit by its git URL."""

import shutil
import sys
import tarfile
import zipfile

import pytest

from harness.packages import (
    APPS,
    VERSION,
    assert_command_works,
    assert_node_package_works,
    assert_python_package_works,
    assert_threads_share_limits,
    built,
    npm_install,
    pip_install,
    slowly,
    tool,
)
from harness.processes import ROOT, run
from harness.snippets import snippet

GIT = f"file://{ROOT}"
TARGET = ROOT / "target" / "installs"


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    """The builds share their dependencies and optimise nothing, which would take most of their time."""
    monkeypatch.setenv("CARGO_TARGET_DIR", str(TARGET))
    for name, value in {"OPT_LEVEL": "0", "LTO": "off", "CODEGEN_UNITS": "16"}.items():
        monkeypatch.setenv(f"CARGO_PROFILE_RELEASE_{name}", value)
    # An archive's files are dated long ago, so cargo would take an earlier build of Ratewell for theirs.
    for fingerprint in TARGET.glob("release/.fingerprint/ratewell-*"):
        shutil.rmtree(fingerprint)


def test_pip_from_git(tmp_path):
    assert_python_package_works(pip_install(sys.executable, f"git+{GIT}", tmp_path), tmp_path)


def test_the_sdist_on_free_threaded_python(tmp_path):
    programs = pip_install(tool("python-freethreading-3.14", "python"), built("*.tar.gz"), tmp_path)
    assert_python_package_works(programs, tmp_path)
    assert_threads_share_limits(programs)


def test_npm_from_git(tmp_path):
    npm_install(tmp_path, f"git+{GIT}")
    assert_node_package_works(tmp_path)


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
    assert slowly(["cargo", "run", "--release"], app).stdout.split() == ["200", "200", "200", "429"]
    assert '"clap"' not in (app / "Cargo.lock").read_text()

    slowly(["cargo", "install", "--root", tmp_path, *command_origin, "ratewell-cli"], tmp_path)
    assert_command_works(tmp_path / "bin" / "ratewell", tmp_path)


def test_the_jar_holds_the_release_build(tmp_path):
    run(["git", "clone", GIT, tmp_path])
    slowly(["make", "jar"], tmp_path)
    kotlin = tmp_path / "bindings-uniffi" / "kotlin"
    jar = kotlin / "target" / f"ratewell-{VERSION}.jar"
    with zipfile.ZipFile(jar) as archive:
        (library,) = [name for name in archive.namelist() if name.startswith("libratewell_uniffi.")]
        assert archive.read(library) == (TARGET / "release" / library).read_bytes()
    slowly(["mvn", "--batch-mode", "--quiet", "dependency:build-classpath", "-Dmdep.outputFile=classpath"], kotlin)
    classpath = f"{jar}:{(kotlin / 'classpath').read_text()}"
    assert run(["java", "--class-path", classpath, APPS / "Budget.java"]).stdout.split() == ["HIT_QUOTA", "OVER_QUOTA"]
