"""What holds for every command."""

import re
import resource

import pytest
from click.testing import CliRunner

from gputally import __version__
from gputally.cli import COMMANDS, _gputally


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_the_command_takes_a_configuration(name):
    result = CliRunner().invoke(_gputally, [name, "--help"])
    assert result.exit_code == 0
    assert re.search(rf"Example:\n +(\w+=\S+ )?gputally {name}\b", result.output)
    assert "--config FILE" in result.output


def test_help_and_serve_do_not_import_numpy(user):
    listing = {"PYTHONPROFILEIMPORTTIME": "1"}
    exporter = user.start("serve", env=listing)
    exporter.scrape()

    for imports in (exporter.output, user.succeeds("--help", env=listing).stderr):
        assert "gputally.cli" in imports
        assert "numpy" not in imports


def test_version(user):
    assert user.succeeds("--version").stdout == f"gputally {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["reprot"], "report"),
        (["serve", "--web.listen-adress", "x"], "--web.listen-address"),
        (["serve", "--web.listen-address", "10476"], "--web.listen-address: '10476' is not an address"),
        (["check", "--config", "absent.yml"], "Cannot read absent.yml (no such file or directory)"),
        (["check", "gpus"], "'gpus' is not a part"),
        (["bundle"], "see `gputally bundle --help`"),
    ],
)
def test_wrong_usage_is_one_sentence_and_status_2(user, arguments, words):
    assert words in user.fails(*arguments, status=2)


@pytest.mark.parametrize(
    ("command", "text", "words"),
    [
        (
            "serve",
            "gpus:\n  intervall: 1s",
            "line 2: 'gpus.intervall' is not a known key; did you mean gpus.interval?",
        ),
        ("report", "report: [", "line 1: this is not valid YAML"),
    ],
)
def test_a_wrong_configuration_is_one_sentence_and_status_2(user, command, text, words):
    user.config_file.write_text(text)
    assert words in user.fails(command, status=2)
    assert not user.state_dir.exists()


@pytest.mark.parametrize(
    "line", ["HF_TOKEN: hf_tulip", "export HF_TOKEN=hf_tulip", "  hf_token: hf_tulip", "  token: 'hf_tulip'"]
)
def test_the_hubs_token_in_the_configuration_is_told_where_to_go_and_not_shown(user, line):
    user.config_file.write_text(f"# HF_TOKEN: see .env\narchive:\n  repo: acme/gpu-usage\n{line}\n")
    error = user.fails("check", "state", status=2)
    assert "line 4: " in error
    assert "set HF_TOKEN in the environment or in .env" in error
    assert "tulip" not in error


def test_a_missing_extra_is_to_be_installed_from_the_checkout(user):
    (user.home / "redis.py").write_text("raise ImportError")
    user.configure(outputs={"redis": {"url": "redis://127.0.0.1:1"}})
    assert "uv tool install '.[redis]'" in user.fails("check", "redis", status=2)


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 15))
PAST_A_LIMIT = {
    "size": ("#" * (2 << 20), "limit of 1 MiB"),
    "depth": ("[" * 500_000, "limit of 20 levels"),
    "values": ("nginx: [" + "a," * 400_000 + "]", "50,000 values"),
    "aliases": (LAUGHS, "50,000 values"),
    "an alias of itself": ("a: &a [*a]", "limit of 20 levels"),
    "ports": ("llm: {backends: ['http://127.0.0.1:1-65535']}", "ports"),
    "a route": (f"nginx: [{{path: a.log, routes: [/{'a' * 200}]}}]", "not a short path"),
}


@pytest.mark.parametrize(("text", "words"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_a_configuration_past_a_limit_is_refused_within_capped_memory_and_time(user, text, words):
    user.config_file.write_text(text)
    assert words in user.fails("check", "state", status=2, preexec_fn=capped)


def test_an_endless_configuration_is_refused(user):
    assert "limit of 1 MiB" in user.fails("check", "--config", "/dev/zero", status=2, preexec_fn=capped)


def test_check_passes_on_a_bare_host_and_fails_on_what_was_configured_and_is_broken(user):
    output = user.succeeds("check", "state", "web", "gpu", "llm", "nginx", "host", "archive").stdout
    assert "absent  gpu: no GPU found" in output
    assert not user.state_dir.exists()
    result = user.run("check")
    assert result.returncode == 1
    assert re.search(rf"failed  prometheus: .*{user.prometheus_url}.*\n +-> ", result.stdout)


def test_check_takes_the_flag_that_its_advice_names(user):
    assert "with --prometheus" in user.run("check", "prometheus").stdout
    other = f"{user.prometheus_url}/other"
    assert f"Prometheus at {other}" in user.run("check", "prometheus", "--prometheus", other).stdout
