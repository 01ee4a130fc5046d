"""`up.targets`, `up.rules_dir` and `up.alertmanager`."""

import subprocess
import sys

import pytest

from gputally.common.errors import UsageFailure
from gputally.common.values import Address
from gputally.config.up import TargetConfig, UpConfig, parse_exporter_url
from gputally.stack.scrape_config import other_boxes, scrape_settings
from tests.rigs.programs import ROOT, isolated, require


def test_each_gpu_of_three_more_boxes_counts_once_and_one_that_dies_gives_one_message(tmp_path):
    require("prometheus")
    require("prometheus-alertmanager")
    command = isolated(sys.executable, "-m", "tests.stack.three_boxes", tmp_path, flags="-rnpf")
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False, timeout=290)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("gpu2", "http://gpu2:10476"),
        (" gpu2:9 ", "http://gpu2:9"),
        ("[fd00::2]", "http://[fd00::2]:10476"),
        ("http://gpu2:10476/metrics", "http://gpu2:10476"),
        ("https://proxy/gpu2/", "https://proxy/gpu2"),
    ],
)
def test_a_target_is_read_as_people_write_it(typed, url):
    assert parse_exporter_url(typed) == url


@pytest.mark.parametrize(
    ("listening", "targets", "kept"),
    [
        ("127.0.0.1", ["localhost:7", "127.0.0.1:8", "127.0.0.2:7"], ["127.0.0.1:8", "127.0.0.2:7"]),
        ("", ["127.0.0.2:7", "192.0.2.1:7"], ["192.0.2.1:7"]),
        ("", ["127.0.0.1:8", "localhost:8", "localhost:8/b"], ["127.0.0.1:8", "localhost:8/b"]),
        ("", ["127.0.0.1:443", "localhost:443"], ["127.0.0.1:443", "localhost:443"]),  # a proxy's two names
    ],
)
def test_no_exporter_is_scraped_under_two_names(listening, targets, kept):
    others = other_boxes([TargetConfig(url=f"http://{each}") for each in targets], Address(listening, 7))
    assert [target.address for target in others] == kept


def test_a_host_that_may_bind_any_address_does_not_take_other_boxes_for_itself():
    script = """
import subprocess
from pathlib import Path
from gputally.common.values import Address
from gputally.config.up import TargetConfig
from gputally.stack.scrape_config import other_boxes

hosts = ["192.0.2.1", "192.0.2.2", "192.0.2.3", "127.0.1.1"]
commands = ["link add one type veth peer two", "link set one up", "link set two up"]
commands += ["address add 192.0.2.1/24 dev one", "address add 192.0.2.2/24 dev one"]
if Path("/proc/sys/net/ipv6").exists():
    hosts += ["[2001:db8::1]", "[2001:db8::3]"]
    commands += ["address add 2001:db8::1/64 dev one nodad"]
for command in commands:
    subprocess.run(["ip", *command.split()], check=True)
for switch in Path("/proc/sys/net").glob("ipv?/ip_nonlocal_bind"):
    switch.write_text("1")
targets = [TargetConfig(url=f"http://{host}:7") for host in hosts]
kept = [target.address for target in other_boxes(targets, Address("", 7))]
assert kept == [f"{host}:7" for host in hosts if "3" in host], kept
"""
    done = subprocess.run(isolated(sys.executable, "-c", script), capture_output=True, text=True, check=False)
    if "Read-only file system" in done.stderr or "Unknown device type" in done.stderr:
        pytest.skip("this needs veth, and a /proc/sys that can be written")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("key", ["password_file", "bearer_token_file"])
@pytest.mark.parametrize(
    ("saved", "error"),
    [
        ("s3cret".encode("utf-8-sig"), "no byte-order mark"),
        ("s3cret".encode("utf-16"), "no byte-order mark"),
        (b"me\ns3cret\n", "several lines"),
        (b"\n", "is empty"),
    ],
)
def test_a_secret_that_prometheus_would_misread_is_refused(tmp_path, key, saved, error):
    path = tmp_path / "secret"
    target = TargetConfig(
        url="http://gpu2:7", username="me" if key == "password_file" else None, **{key: path}
    )
    path.write_bytes(b" s3cret\r\n")
    assert str(path) in str(scrape_settings(UpConfig(), Address("", 7), None, [target], {}))
    path.write_bytes(saved)
    with pytest.raises(UsageFailure, match=error):
        scrape_settings(UpConfig(), Address("", 7), None, [target], {})


def test_hidden_files_are_not_rules(tmp_path):
    for name in ("mine.yml", ".#mine.yml", "._mine.yml"):
        (tmp_path / name).touch()
    settings = scrape_settings(UpConfig(rules_dir=tmp_path), Address("", 7), None, [], {})
    assert settings["rule_files"] == [str(tmp_path / "mine.yml")]


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"targets": ["https://me:s3cret@127.0.0.1:1"]}, "give username and password_file instead"),
        ({"targets": ["127.0.0.1:1 127.0.0.1:2"]}, "not an HTTP address"),
        ({"targets": ["127.0.0.1:1", "http://127.0.0.1:1/metrics"]}, "targets has 127.0.0.1:1 twice"),
        ({"targets": [{"url": "127.0.0.1:1", "ca_file": "none.crt"}]}, "none.crt, for http://127.0.0.1:1"),
        ({"rules_dir": "rules"}, "rules has no .yml file"),
    ],
)
def test_a_bad_setting_is_one_clear_error(user, settings, error):
    require("prometheus")
    user.configure(up=settings)
    said = user.fails("up", "--web.listen-address", f"127.0.0.1:{user.port}", status=2)
    assert error in said
    assert "s3cret" not in said


def test_a_bad_rule_of_ones_own_names_its_file(user):
    require("prometheus")
    (user.home / "mine.yml").write_text("groups: [{name: mine, rules: [{alert: A, expr: 'up =='}]}]")
    user.configure(up={"rules_dir": user.home})
    assert "mine.yml" in user.fails("up", "--web.listen-address", f"127.0.0.1:{user.port}")
