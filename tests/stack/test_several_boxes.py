"""`up.targets`, `up.rules_dir` and `up.alertmanager`."""

import subprocess
import sys

import pytest

from gputally.common.values import Address
from gputally.config.up import TargetConfig, parse_exporter_url
from gputally.stack.scrape_config import other_boxes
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
    ],
)
def test_no_exporter_is_scraped_under_two_names(listening, targets, kept):
    others = other_boxes([TargetConfig(url=f"http://{each}") for each in targets], Address(listening, 7))
    assert [target.address for target in others] == kept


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
