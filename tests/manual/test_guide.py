"""Follows each page of the guide in each of its languages: saves the files, starts the servers, runs the commands."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from harness.command import PROGRAMS
from harness.guide import GUIDE, LANGUAGES, PAGES, WALKS, Command, File, Server, agrees, install_for_node, steps
from harness.processes import ROOT, accepts, eventually, free_port

PORTS = ["6379", "8000", "8001", "8002"]


@pytest.mark.parametrize("walk", WALKS, ids=str)
def test_a_reader_sees_what_the_page_shows(walk, tmp_path, start_process):
    ports = {port: free_port() for port in PORTS}
    page = re.sub(rf"\b({'|'.join(PORTS)})\b", lambda port: str(ports[port[0]]), walk.text())
    project, env = install_for_node(tmp_path), environment(tmp_path, walk.language)

    def start(command):
        return start_process(["bash", "-c", command], env, project)

    for step in steps(page.replace("/path/to/ratewell", str(ROOT)), walk.framework):
        match step:
            case File(name, text):
                (project / name).write_text(text)
            case Server(command):
                closed = [port for port in ports.values() if not accepts(port)]
                await_server(start(command), closed)
            case Command(command, "") if command.endswith(" &"):
                start(command.removesuffix(" &"))
            case Command(command, shown):
                process = start(command)
                status = process.popen.wait(60)
                assert (status, agrees(shown, process.log)) == (0, True), f"$ {command}\n{process.log}"


def environment(folder, language):
    """Has the `ratewell` command of the language's own package."""
    program = folder / "ratewell"
    words = PROGRAMS["npm" if language == "node" else "pip"]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
    program.chmod(0o755)
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    return {"PATH": path, "COLUMNS": 80, "GUNICORN_CMD_ARGS": "--no-control-socket"}


def await_server(process, closed_ports):
    eventually(lambda: process.popen.poll() is not None or any(map(accepts, closed_ports)), "the server")
    assert process.popen.poll() is None, process.log


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_task_is_there_for_each_language(language):
    index = (GUIDE / language / "README.md").read_text()
    links = {f"](../{path.name})" if path.parent == GUIDE else f"]({path.name})" for path in PAGES}
    assert [link for link in links if link not in index] == []


@pytest.mark.parametrize(
    ("shown", "real", "is_same"),
    [
        ("hello 200\n", "hello 429\n", False),
        ("hello 200\n", "hello 200\nhello 200\n", False),
        ("", "a warning\n", False),
        ("Retry-After: 60\n", "retry-after: 58\r\n", True),
        ("Retry-After: 900\n", "Retry-After: 60\n", False),
        ("2 of 2  1h      refused\n", "2 of 2  59m58s  refused\n", True),
        ("2 of 2  1h      refused\n", "1 of 2  1h      refused\n", False),
        ("200 after 0.26 s\n", "200 after 0.40 s\n", True),
        ("200 after 0.26 s\n", "200 after 0.01 s\n", False),
        ("one\n...\nfour ...\n", "one\ntwo\nthree\nfour and more\n", True),
        ("one\n...\nfour\n", "one\ntwo\n", False),
    ],
)
def test_only_times_may_differ_from_what_is_shown(shown, real, is_same):
    assert agrees(shown, real) is is_same
