"""The README's and the reference's snippets run, and the manual is whole. test_guide.py follows the guide.

The manual's Rust is run by `cargo test`, through examples/rust/manual.rs.
"""

import json
import re

import jsonschema
import pytest
import yaml

import ratewell
from ratewell import Gate, __version__

from harness.processes import ROOT, run, script
from harness.servers import gunicorn, uvicorn
from harness.snippets import snippet, snippets

PAGES = sorted(
    str(path.relative_to(ROOT)) for each in ["*.md", "docs/**/*.md", "examples/*.md"] for path in ROOT.glob(each)
)


def pages_with(language, folder="docs/reference"):
    return [page for page in PAGES if page.startswith(folder) and snippets(page, language)]


def test_the_readme_gets_to_a_429(start_server, tmp_path):
    (tmp_path / "flask_app.py").write_text(snippet("README.md", "ratewell.flask"))
    (tmp_path / "fastapi_app.py").write_text(snippet("README.md", "ratewell.asgi"))
    express = snippet("README.md", "ratewell/express").replace("3000", "process.env.PORT, '127.0.0.1'")
    apps = [
        start_server(gunicorn("flask_app:app"), cwd=tmp_path),
        start_server(uvicorn("fastapi_app:app"), cwd=tmp_path),
        start_server(["node", "--input-type=module", "-e", express], cwd=ROOT),
    ]
    command, shown = snippet("README.md", "curl").removeprefix("$ ").split("\n", 1)
    for app in apps:
        # FastAPI sends a string as JSON.
        assert run(["bash", "-c", command.replace("3000", str(app.port))]).stdout.replace('"', "") == shown


def runnable(code, redis):
    return code.replace("redis://127.0.0.1:6379", redis.url)


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_snippets_run_in_order(page, redis):
    assert run(script("python", runnable("\n".join(snippets(page, "python")), redis))).stderr == ""


@pytest.mark.parametrize("page", pages_with("js"))
def test_javascript_snippets_run(page, redis):
    for code in snippets(page, "js"):
        assert run(["node", "--input-type=module", "-e", runnable(code, redis)]).stderr == ""


@pytest.mark.parametrize("page", pages_with("yaml", "docs"))
def test_yaml_snippets_load_without_a_warning(page):
    schema = json.loads((ROOT / "docs" / "config.schema.json").read_text())
    for text in snippets(page, "yaml"):
        assert Gate.from_yaml(text).warnings == []
        jsonschema.validate(yaml.safe_load(text), schema)


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(ROOT / page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


REFERENCE = ROOT / "docs" / "reference"


def test_each_reference_page_is_in_the_index():
    index = (REFERENCE / "README.md").read_text()
    pages = [path.relative_to(REFERENCE).as_posix() for path in REFERENCE.rglob("*.md")]
    assert [page for page in pages if f"]({page})" not in index] == ["README.md"]


@pytest.mark.parametrize(("language", "folder"), [("python", "python"), ("js", "node"), ("ts", "node")])
def test_a_language_has_its_code_on_its_own_pages(language, folder):
    assert [page for page in pages_with(language, "docs") if f"/{folder}/" not in page] == []


FOR_ADAPTERS = {
    *("announced_method", "check_apart_from", "expect_plans", "has_config", "has_passed"),
    *("holds_slots", "needs_status", "start_raw_response", "clear_failures"),
}
"""The reference leaves these to their doc comments."""


def names_in(*paths):
    """A name is there if the text has it as code: not only a snippet, and not inside a string or a command."""
    spans = re.findall(r"`([^`]*)`", "".join(map(prose, paths)))
    code = [re.sub(r"""(["']).*?\1""", "", span) for span in spans if not span.startswith(("ratewell ", "--"))]
    return set(re.findall(r"(?<![-/])\b\w+\b(?![-/])", " ".join(code)))


def missing_from_the_reference(names, folder):
    """Those that a reader of one language would not find, as that language spells them."""
    known = names_in(*REFERENCE.glob("*.md"), *REFERENCE.glob(f"{folder}/*.md"))
    return sorted(name for name in names if name not in known and snake_case(name) not in FOR_ADAPTERS)


def snake_case(name):
    return re.sub("(?<=[a-z0-9])[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


def test_the_reference_has_pythons_whole_api():
    classes = [each for name in ratewell.__all__ if isinstance(each := getattr(ratewell, name), type)]
    ours = [base for each in classes for base in each.__mro__ if base.__module__.startswith("ratewell")]
    ours.remove(ratewell.Place)
    members = {name.removesuffix("_async") for each in ours for name in vars(each) if not name.startswith("_")}
    names = {*ratewell.__all__, *members, *ratewell.GateOptions.__annotations__}
    assert missing_from_the_reference(names, "python") == []


@pytest.fixture(scope="module")
def node_names():
    """The declarations have what is public, and the package at run time has more."""
    exports = run(["node", "-p", "Object.keys(require('ratewell')).join(' ')"]).stdout.split()
    files = [f"limit/{name}" for name in ["decision", "hold", "limiter", "period", "policy", "waiting"]]
    files += ["store/index", "http/gate", "http/passage", "http/verdict", "upstream/index"]
    declared = "".join((ROOT / "bindings-node" / "dist" / f"{name}.d.ts").read_text() for name in files)
    members = set(re.findall(r"^    (?:static |readonly |get )*(\w+)[(:?<]", declared, re.MULTILINE))
    assert len(members) > 50
    return {*exports, *members, "onRefusal"} - {"constructor", "toString"}


def test_the_reference_has_nodes_whole_api(node_names):
    assert missing_from_the_reference(node_names, "node") == []


def test_no_page_leaves_a_node_user_to_translate(node_names):
    """But for those about YAML, which is spelled in one way, and about another language."""
    others = {"config.md", "migrating.md", "replay.md", "rust.md"}
    pages = [*(path for path in REFERENCE.glob("*.md") if path.name not in others), *ROOT.glob("docs/*/node/*.md")]
    for page in pages:
        known = names_in(page)
        assert [name for name in node_names - known if snake_case(name) in known and name[0].islower()] == [], page


def test_the_reference_has_each_field_of_a_config():
    schema = (ROOT / "docs" / "config.schema.json").read_text()
    fields = set()
    json.loads(schema, object_hook=lambda node: fields.update(node.get("properties", ())) or node)
    assert len(fields) > 30
    assert fields - names_in(*REFERENCE.glob("*.md")) == set()


def test_there_is_one_version_number():
    assert json.loads((ROOT / "package.json").read_text())["version"] == __version__
    assert re.search("<version>(.*?)<", (ROOT / "bindings-uniffi" / "kotlin" / "pom.xml").read_text())[1] == __version__
    assert f'ratewell = {{ version = "{__version__}"' in (ROOT / "cli" / "Cargo.toml").read_text()
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == __version__
