"""Tests ./scripts/run, with stand-ins for the package managers and for gputally."""

import shutil
import subprocess

import pytest

from tests.rigs.programs import ROOT

SHELL_TOOLS = ("bash", "cat", "cksum", "dirname", "id", "mkdir", "rm", "tail")


def program(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


@pytest.fixture
def run(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "requirements-dev.txt"):
        shutil.copy(ROOT / name, tmp_path)
    program(tmp_path / ".venv/bin/pip", "")
    program(tmp_path / ".venv/bin/python", "")
    program(tmp_path / ".venv/bin/gputally", 'echo "$@"')
    program(tmp_path / "bin/apt-get", "exit 1")
    for name in SHELL_TOOLS:
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))

    def run(line):
        command = ["./scripts/run", *line.split()]
        environment = {"PATH": str(tmp_path / "bin")}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        )

    return run


@pytest.mark.parametrize(
    ("line", "command", "downloads"),
    [
        ("", "up", True),
        ("-v", "up -v", True),
        ("demo", "demo", True),
        ("up --prometheus.listen-address :9091", "up --prometheus.listen-address :9091", True),
        ("--help", "--help", False),
        ("up --help", "up --help", False),
        ("demo -h", "demo -h", False),
        ("up --prometheus=http://127.0.0.1:1", "up --prometheus=http://127.0.0.1:1", False),
        ("--prometheus.binary mine", "up --prometheus.binary mine", False),
        ("report", "report", False),
    ],
)
def test_prometheus_is_downloaded_only_for_a_command_that_starts_it(run, line, command, downloads):
    result = run(line)
    assert result.stdout == f"{command}\n"
    assert ("Getting prometheus" in result.stderr) == downloads


def test_it_says_what_to_type_where_gputally_is_not_on_the_path(run, tmp_path):
    assert "Where a message says `gputally`, type ./scripts/run." in run("up").stderr
    assert run("export").stderr == ""
    program(tmp_path / "bin/gputally", "")
    assert "PATH" not in run("up").stderr
