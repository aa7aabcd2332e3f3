"""The manual's snippets run. Its Rust is run by `cargo test`, through examples/rust/manual.rs."""

import json
import re

import jsonschema
import pytest
import yaml

from ratewell import Gate, __version__

from harness.processes import ROOT, run, script
from harness.servers import gunicorn, uvicorn
from harness.snippets import snippet, snippets

PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def pages_with(language):
    return [page for page in PAGES if page.startswith("docs") and snippets(page, language)]


def test_the_readme_gets_to_a_429(start_server, tmp_path):
    (tmp_path / "flask_app.py").write_text(snippet("README.md", "ratewell.flask"))
    (tmp_path / "fastapi_app.py").write_text(snippet("README.md", "ratewell.asgi"))
    express = snippet("README.md", "ratewell/express").replace("3000", "process.env.PORT, '127.0.0.1'")
    apps = [
        start_server(gunicorn("flask_app:app"), cwd=tmp_path),
        start_server(uvicorn("fastapi_app:app"), cwd=tmp_path),
        start_server(["node", "--input-type=module", "-e", express], cwd=ROOT),
    ]
    assert [app.statuses(4) for app in apps] == [[200, 200, 200, 429]] * 3


def runnable(code, redis):
    return code.replace("redis://127.0.0.1:6379", redis.url).replace("ratelimit.yaml", "examples/ratelimit.yaml")


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_snippets_run_in_order(page, redis):
    assert run(script("python", runnable("\n".join(snippets(page, "python")), redis))).stderr == ""


@pytest.mark.parametrize("page", pages_with("js"))
def test_javascript_snippets_run(page, redis):
    for code in snippets(page, "js"):
        assert run(["node", "--input-type=module", "-e", runnable(code, redis)]).stderr == ""


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_yaml_snippets_load_without_a_warning(page):
    schema = json.loads((ROOT / "docs" / "config.schema.json").read_text())
    for text in snippets(page, "yaml"):
        assert Gate.from_yaml(text).warnings == []
        jsonschema.validate(yaml.safe_load(text), schema)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_there_is_one_version_number():
    assert json.loads((ROOT / "package.json").read_text())["version"] == __version__
    assert re.search("<version>(.*?)<", (ROOT / "bindings-uniffi" / "kotlin" / "pom.xml").read_text())[1] == __version__
    assert f'ratewell = {{ version = "{__version__}"' in (ROOT / "cli" / "Cargo.toml").read_text()
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == __version__
