"""The guide's files pass the type checkers that its readers use. `make lint` runs this."""

import json
import re
import sys

import pytest

from harness.guide import WALKS, File, install_for_node, steps
from harness.processes import ROOT, run
from harness.snippets import snippet

# What Passport's types declare, as the guide's apps put their user there too.
EXPRESS_USER = "declare namespace Express { interface Request { user?: any } }"
TSCONFIG = {
    "compilerOptions": {
        "module": "node20",
        "target": "es2023",
        "types": ["node"],
        "checkJs": True,
        "experimentalDecorators": True,
        "noEmit": True,
        "strict": True,
        "noImplicitAny": False,
        "skipLibCheck": True,
    }
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Each walk's files as a package, so that one run of a checker covers them all."""
    project = install_for_node(tmp_path_factory.mktemp("guide"))
    for walk in WALKS:
        package = project / re.sub(r"\W+", "_", str(walk))
        package.mkdir()
        (package / "__init__.py").touch()
        for step in steps(walk.text(), walk.framework):
            if isinstance(step, File):
                (package / step.name).write_text(re.sub(r"(?m)^from (app|shop) ", r"from .\1 ", step.text))
    return project


def test_mypy(project):
    run([sys.executable, "-m", "mypy", "--strict", "--cache-dir", ROOT / ".mypy_cache", "."], cwd=project, seconds=120)


def test_pyright(project):
    run([sys.executable, "-m", "pyright", "--pythonpath", sys.executable, "--warnings"], cwd=project, seconds=120)


def test_tsc(project):
    (project / "user.d.ts").write_text(EXPRESS_USER)
    (project / "nest.ts").write_text(snippet("docs/reference/node/frameworks.md", "ratewell/nest"))
    (project / "auth.guard.ts").write_text("export class AuthGuard { canActivate = () => true }")
    (project / "tsconfig.json").write_text(json.dumps(TSCONFIG))
    run([ROOT / "node_modules" / ".bin" / "tsc", "--project", project], seconds=120)
