"""Installed away from the checkout, as a user would."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from gputally.common.errors import UsageFailure
from gputally.rule_files import rule_files
from gputally.stack.bundle import bundle_files
from tests.rigs.programs import ROOT, require
from tests.rigs.user import http


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working tree as a repository of its own, so that what is not committed yet is tested too."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("exporter", "rules", "grafana", "deploy", "docs"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", "docker-compose.yml", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = [require("git"), "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        run(*git, *words)
    return folder


def install(user, requirement):
    """Into a new environment that holds what the package declares and nothing else, with no network."""
    environment = user.home / "venv"
    shutil.rmtree(environment, ignore_errors=True)
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    site = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, requirement)
    link_dependencies(site)
    user.command = [str(environment / "bin/python"), "-m", "gputally"]
    return site


def link_dependencies(site):
    from importlib.metadata import distribution, distributions

    from packaging.requirements import Requirement

    waiting = [(next(distributions(name="gputally", path=[str(site)])), set())]
    while waiting:
        needy, extras = waiting.pop()
        for requirement in map(Requirement, needy.requires or []):
            if requirement.marker and not any(
                requirement.marker.evaluate({"extra": e}) for e in {"", *extras}
            ):
                continue
            needed = distribution(requirement.name)
            assert needed.version in requirement.specifier
            waiting.append((needed, requirement.extras))
            for name in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(needed.locate_file(name))


def rule_files_of_up(user):
    require("prometheus")
    stack = user.start("up")
    stack.wait_until(lambda: "report: " in stack.output)
    groups = http.get(f"{user.prometheus_url}/api/v1/rules", timeout=30).json()["data"]["groups"]
    assert "GPU" in http.get(stack.url, timeout=60).text
    assert stack.stop() == 0
    return {Path(group["file"]) for group in groups}


def shipped_rules(site):
    return {site / "gputally/bundled/rules" / path.name for path in rule_files("gputally")}


def test_from_a_wheel_up_runs_with_its_rules_and_bundle_writes_everything(user, checkout):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", user.home, checkout)
    site = install(user, next(user.home.glob("*.whl")))
    assert rule_files_of_up(user) == shipped_rules(site)

    user.succeeds("bundle", "out")
    written = {
        str(path.relative_to(user.home / "out")) for path in (user.home / "out").rglob("*") if path.is_file()
    }
    tracked = run(
        "git",
        "-C",
        checkout,
        "ls-files",
        "rules",
        "grafana",
        "deploy",
        "docker-compose.yml",
        "docs/runbook.md",
    ).split()
    expected = {name for name in tracked if not name.startswith(("rules/tests/", "grafana/generator/"))}
    (wheel,) = written - expected
    assert [
        name for name in expected if (user.home / "out" / name).read_bytes() != (ROOT / name).read_bytes()
    ] == []

    # What the Dockerfile does with a bundle.
    site = install(user, user.home / "out" / wheel)
    user.succeeds("bundle", "out")
    assert (site / "bin/gputally").exists()


def test_from_a_git_url_up_runs_with_its_rules(user, checkout):
    site = install(user, f"git+{checkout.as_uri()}")
    assert rule_files_of_up(user) == shipped_rules(site)


def test_a_bundle_for_one_source_has_its_rules_alone_and_keeps_edits(user):
    user.succeeds("bundle", "out", "--source", "dcgm")
    resource = yaml.safe_load((user.home / "out/deploy/kubernetes/prometheusrule.yaml").read_text())
    rules = [rule for group in resource["spec"]["groups"] for rule in group["rules"]]
    assert resource["kind"] == "PrometheusRule"
    assert {rule["labels"]["source"] for rule in rules if "gputally_gpus_" in rule.get("record", "")} == {
        "dcgm"
    }
    run(require("promtool"), "check", "rules", *user.home.glob("out/rules/*.yml"))

    (user.home / "out/docker-compose.yml").write_text("mine")
    assert "--force" in user.fails("bundle", "out", "--source", "dcgm")
    assert (user.home / "out/docker-compose.yml").read_text() == "mine"
    assert "dcgm" in user.fails("bundle", "other", "--source", "dgcm", status=2)
    assert not (user.home / "other").exists()


def test_each_alert_of_a_bundle_leads_to_its_section_of_the_runbook(user):
    url = "https://wiki.example.com/gpus?page=runbook"
    user.succeeds("bundle", "out", "--runbook-url", url)

    out = user.home / "out"
    groups = [group for file in out.glob("rules/*") for group in yaml.safe_load(file.read_text())["groups"]]
    groups += yaml.safe_load((out / "deploy/kubernetes/prometheusrule.yaml").read_text())["spec"]["groups"]
    alerts = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    assert alerts
    for alert in alerts:
        page, section = alert["annotations"]["runbook"].split("#")
        assert f"\n## {section}\n" in (out / page).read_text().lower()
        assert alert["annotations"]["runbook_url"] == f"{url}#{section}"


@pytest.mark.parametrize(
    "url",
    [
        "wiki/runbook",
        "https://me:secret@wiki/",
        "https://wiki/{{ $value }}",
        "https://wiki/#a",
        "http://a/\n",
    ],
)
def test_a_runbook_url_that_is_not_plain_is_refused(url):
    with pytest.raises(UsageFailure, match="not a plain address"):
        bundle_files(None, url)
