"""The workflow runs only on GitHub. This is what can be checked of it elsewhere."""

import os

import pytest
import yaml

from harness.packages import VERSION, tool
from harness.processes import ROOT, run

WORKFLOW = ROOT / ".github" / "workflows" / "build.yml"


def test_actionlint_accepts_it():
    run([tool("actionlint-1", "actionlint"), WORKFLOW])


@pytest.mark.parametrize(("tag", "status"), [(f"v{VERSION}", 0), (f"v{VERSION}1", 1), ("v0.0.1", 1)])
def test_only_the_versions_own_tag_is_published(tag, status):
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"]
    run(["sh", "-ec", jobs["release"]["steps"][-1]["run"]], env={**os.environ, "GITHUB_REF_NAME": tag}, status=status)
    assert [job["needs"] for job in jobs.values() if "id-token" in job.get("permissions", {})] == ["release"] * 3
