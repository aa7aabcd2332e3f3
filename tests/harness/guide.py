"""Reads a page of the guide as the steps that its reader takes, and holds real output to what the page shows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .processes import ROOT

GUIDE = ROOT / "docs" / "guide"
LANGUAGES = ["python", "node"]
PAGES = sorted(path for path in GUIDE.rglob("*.md") if path.name != "README.md")

_HEADING_OR_BLOCK = re.compile(r"^#+ (?P<title>.*?)$|^```(?P<kind>\w*)\n(?P<text>.*?)^```", re.DOTALL | re.MULTILINE)
_FRAMEWORKS = ["Flask", "FastAPI", "Django", "Express", "Fastify"]


@dataclass
class File:
    name: str
    text: str


@dataclass
class Server:
    command: str


@dataclass
class Command:
    command: str
    output: str


@dataclass
class Walk:
    """One way through a page: in one language and, if the page has headings for several, one framework."""

    path: Path
    language: str
    framework: str = ""

    def __str__(self) -> str:
        return " ".join([self.path.stem, self.language, self.framework]).strip()

    def text(self) -> str:
        """The page. One for both languages links to its app, which is put in the link's place."""

        def app(link: re.Match[str]) -> str:
            return (GUIDE / link[1]).read_text().split("\n## The app\n")[1].split("\n## ")[0]

        return re.sub(rf"\(({self.language}/[\w-]+\.md)#the-app\)", app, self.path.read_text())


def _walks(path: Path) -> list[Walk]:
    if path.parent == GUIDE:
        return [Walk(path, language) for language in LANGUAGES]
    frameworks = [name for name in _FRAMEWORKS if f"\n## {name}\n" in path.read_text()]
    return [Walk(path, path.parent.name, framework) for framework in frameworks or [""]]


WALKS = [walk for path in PAGES for walk in _walks(path)]


def steps(page: str, framework: str) -> Iterator[File | Server | Command]:
    """What the blocks say, but for those under another framework's heading."""
    title = ""
    for match in _HEADING_OR_BLOCK.finditer(page):
        title, kind, text = match["title"] or title, match["kind"], match["text"]
        if text is None or (title != framework and title in _FRAMEWORKS):
            continue
        if kind == "sh":
            yield Server(text.strip())
        elif kind == "console":
            for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                yield Command(*entry.split("\n", 1))
        else:
            name = re.match(r"(?:#|//) ([\w.-]+)\n", text)
            assert name, f"a block under {title!r} does not start with its file's name"
            yield File(name[1], text)


def install_for_node(folder: Path) -> Path:
    """Makes a project in `folder` that finds Ratewell and the other packages as installed ones."""
    project = folder / "project"
    (project / "node_modules").mkdir(parents=True)
    (project / "node_modules" / "ratewell").symlink_to(ROOT)
    (folder / "node_modules").symlink_to(ROOT / "node_modules")
    return project


_SLOWEST_PAGE_SECONDS = 50
_DURATION = r"(?:\d+[hms])+"
# What differs from run to run, and how the real value may stand to the one that is shown.
_VARYING = {
    r"(?<=ratelimit-reset: )\d{10}": lambda shown, real: True,
    r"(?<=passed in )[\d.]+s": lambda shown, real: True,
    r"(?<=retry-after: )\d+": lambda shown, real: 0 <= int(shown) - int(real) < _SLOWEST_PAGE_SECONDS,
    rf"(?<= ){_DURATION}\b": lambda shown, real: 0 <= _seconds(shown) - _seconds(real) < _SLOWEST_PAGE_SECONDS,
    r"(?<=after )\d+\.\d+(?= s)": lambda shown, real: float(real) > float(shown) - 0.05,
}
_VALUES = re.compile("|".join(f"({pattern})" for pattern in _VARYING))


def _seconds(duration: str) -> int:
    return sum(int(count) * {"h": 3600, "m": 60, "s": 1}[unit] for count, unit in re.findall(r"(\d+)(\w)", duration))


def _plain(output: str) -> str:
    """Servers differ in the case of header names, and a table's padding follows its values."""
    lines = [re.sub(r"^[\w-]+: ", lambda name: name[0].lower(), " ".join(line.split())) for line in output.splitlines()]
    return "".join(f"{line}\n" for line in lines)


def agrees(shown: str, real: str) -> bool:
    """Whether `real` is the output that is shown, where `...` stands for any lines, or for the rest of one."""
    pattern, checks, shown, start = "", [], _plain(shown), 0
    for value in _VALUES.finditer(shown):
        pattern += re.escape(shown[start : value.start()]) + r"(\d[\d.hms]*)"
        checks.append((list(_VARYING.values())[value.lastindex - 1], value[0]))
        start = value.end()
    pattern += re.escape(shown[start:])
    pattern = re.sub(r"(?m)^\\\.\\\.\\\.\\\n", r"(?:.*\\n)*?", pattern).replace(re.escape(" ...\n"), r" .*\n")
    match = re.fullmatch(pattern, _plain(real))
    return bool(match) and all(fits(was, now) for (fits, was), now in zip(checks, match.groups(), strict=True))
