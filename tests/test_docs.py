import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from gputally.cli import COMMANDS, _gputally
from gputally.config import Config
from gputally.config.convert import convert_section
from gputally.config.document import parse_document
from gputally.series import DECLARED
from scripts import reference
from tests.rigs.programs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_reference_tables_are_true():
    for path, text in reference.pages().items():
        assert path.read_text() == text, "run .venv/bin/python scripts/reference.py"
    listed = re.findall(r"^- `(gputally_\w+)", (ROOT / "docs/reference/series.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(DECLARED)


def test_the_documented_home_folders_are_the_real_ones(monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": "~"})
    config = Config()
    assert {"state_dir": str(config.state_dir), "archive.directory": str(config.archive.directory)} == (
        reference.HOME_FOLDERS
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), target


def test_the_readme_lists_every_page_and_command():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
    assert [name for name in COMMANDS if f"`{name}`" not in readme] == []


def test_the_configurations_in_the_docs_are_valid():
    sections = "|".join(Config.__dataclass_fields__)
    blocks = [
        (page, block)
        for page in PAGES
        for block in re.findall(rf"```yaml\n((?:{sections}):.*?)```", page.read_text(), re.DOTALL)
    ]
    assert len(blocks) > 3
    for page, block in blocks:
        convert_section(parse_document(block, page.name, Path()), Config)


def test_the_commands_in_the_docs_have_only_flags_that_exist():
    text = "".join(page.read_text() for page in PAGES)
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    found = re.findall(r"^(?:gputally|\./scripts/run) +([a-z][^#\n]*)", blocks, re.MULTILINE)
    found += re.findall(r"`gputally ([a-z][^`]*)`", text)
    assert len(found) > 40
    for line in found:
        name, *words = shlex.split(line)
        assert name in COMMANDS, line
        flags = {flag for option in _gputally.get_command(None, name).params for flag in option.opts}
        assert {word for word in words if re.match("--?[a-z]", word)} <= {*flags, "--help"}, line


def test_the_pages_that_other_files_name_exist():
    search = [
        "grep",
        "-rhoIE",
        r"\bdocs/[a-z/-]+\.md",
        "exporter",
        "rules",
        "grafana",
        "deploy",
        "docker-compose.yml",
    ]
    named = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
    assert "docs/runbook.md" in named
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda page: page.name)
def test_a_guide_starts_with_its_commands(page):
    assert "```sh" in page.read_text().splitlines()[:6]
