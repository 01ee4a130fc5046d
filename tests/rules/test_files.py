"""The files in rules/. Their values are tested by promtool, in rules/tests/."""

import re

import pytest
import yaml

from gputally.errors import UsageFailure
from gputally.rule_files import SOURCES, prometheus_rule, rule_files, serving_queries
from gputally.usage.sources import NAMES
from gputally.values import parse_duration
from tests.rigs.programs import ROOT

FILES = sorted((ROOT / "rules").glob("*.yml"))
RULES = [
    rule
    for file in FILES
    for group in yaml.load(file.read_bytes(), yaml.CSafeLoader)["groups"]
    for rule in group["rules"]
]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
CASES = [
    case
    for file in (ROOT / "rules/tests").glob("*.yml")
    for case in yaml.load(file.read_bytes(), yaml.CSafeLoader)["tests"]
]


@pytest.mark.parametrize("name", ALERTS)
def test_each_alert_has_a_runbook_section_and_a_test_on_both_sides_of_its_wait(name):
    assert f"\n## {name}\n" in (ROOT / "docs/runbook.md").read_text()
    assert ALERTS[name]["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
    gaps = [
        parse_duration(firing["eval_time"]) - parse_duration(quiet["eval_time"])
        for case in CASES
        for checks in [[check for check in case.get("alert_rule_test", []) if check["alertname"] == name]]
        for firing in checks
        for quiet in checks
        if firing.get("exp_alerts") and not quiet.get("exp_alerts")
    ]
    assert any(0 < gap <= parse_duration(ALERTS[name]["for"]) for gap in gaps)


def test_the_runbook_has_no_section_for_an_alert_that_is_gone():
    assert set(re.findall(r"^## (Gputally\w+)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)) == set(
        ALERTS
    )


def test_no_recording_rule_reads_another_or_makes_up_a_zero():
    for rule in RULES:
        assert "vector(0)" not in rule["expr"]
        assert "alert" in rule or ":gputally_" not in rule["expr"], rule["record"]


def test_each_source_of_the_report_has_a_file():
    assert set(SOURCES) == set(NAMES)
    assert {file.stem for file in FILES} >= set(SOURCES)


def test_the_serving_queries_are_short_and_narrow_every_series():
    selector = r'team="gputally_a  [3m] \\1"'

    queries = serving_queries(selector, stretch=5)

    assert len(queries) == 9
    for query in queries.values():
        assert len(query) < 4096
        rest = query.replace(selector, "CHOSEN")
        assert len(re.findall(r"gputally_\w+\{[^}]*CHOSEN\}", rest)) == rest.count("gputally_") > 0
        assert set(re.findall(r"\[(\w+)\]", rest)) in ({"15m"}, {"1h"})


def test_one_source_gets_its_own_rules_and_the_alerts_that_work_on_them():
    assert [file.name for file in rule_files("dcgm")] == ["alerts-usage.yml", "dcgm.yml"]
    own = {file.name for file in rule_files("gputally")}
    assert own >= {"gputally.yml", "serving.yml", "alerts-gpus.yml"}
    assert "dcgm.yml" not in own
    with pytest.raises(UsageFailure, match="choose from gputally, dcgm"):
        rule_files("dgcm")


def test_a_prometheus_rule_holds_the_same_groups_as_the_files():
    files = rule_files("nvidia-smi")

    resource = yaml.safe_load(prometheus_rule(files))

    assert resource["kind"] == "PrometheusRule"
    assert resource["spec"]["groups"] == [yaml.safe_load(file.read_bytes())["groups"][0] for file in files]
