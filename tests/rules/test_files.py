"""The files in rules/. Their values are tested by promtool, in rules/tests/."""

import re
from functools import cache

import pytest
import yaml

from gputally.common.errors import UsageFailure
from gputally.common.values import parse_duration
from gputally.rule_files import SOURCES, prometheus_rule, rule_files, serving_queries
from gputally.usage.sources import NAMES
from tests.rigs.programs import ROOT

FILES = sorted((ROOT / "rules").glob("*.yml"))
RECORDED = r"\w+:gputally_\w+:\w+"
PUBLIC = {
    "cluster:gputally_gpus_observed:sum",
    *(
        f"{level}:gputally_gpus_{state}:sum"
        for level in ("cluster", "owner")
        for state in ("allocated", "used", "unmeasured")
    ),
    "holder:gputally_gpus_idle:sum",
    "target:gputally_gpus:info",
}


@cache
def rules_in(file):
    return [
        rule for group in yaml.load(file.read_bytes(), yaml.CSafeLoader)["groups"] for rule in group["rules"]
    ]


ALERTS = {rule["alert"]: rule for file in FILES for rule in rules_in(file) if "alert" in rule}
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


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_each_rule_has_a_comment_and_fits_on_a_screen(file):
    text = file.read_text()

    assert re.findall(r"^(?! *#).*\n *- (?:record|alert): (.*)", text, re.MULTILINE) == []
    for rule in rules_in(file):
        lines = rule["expr"].splitlines()
        assert len(lines) <= 30, rule
        assert max(map(len, lines)) <= 132, rule
        assert len(rule["expr"]) < 4096, "vmalert's server takes 16 KiB"
        assert "vector(0)" not in rule["expr"]
        assert "sgn(" not in rule["expr"], "VictoriaMetrics gives 0 for a series that has ended, for good"
        assert "__name__" not in rule["expr"] or file.stem == "amd", "Google's service takes only exact names"


@pytest.mark.parametrize("source", SOURCES)
def test_each_step_names_its_source_reads_only_steps_above_it_and_has_a_test(source):
    prefix = f":gputally_{'own' if source == 'gputally' else source.replace('-', '_')}"
    tested = set(re.findall(RECORDED, (ROOT / f"rules/tests/{source}.yml").read_text()))
    above, shared = set(), set()

    for rule in rules_in(ROOT / f"rules/{source}.yml"):
        name = rule["record"]
        assert set(re.findall(RECORDED, rule["expr"])) <= above, name
        assert name in tested or rule["expr"] in dcgm_steps_of_kubernetes(), name
        above.add(name)
        if prefix not in name:
            assert rule["labels"] == {"source": source}
            shared.add(name)
    assert shared == PUBLIC


def dcgm_steps_of_kubernetes():
    steps = [rule for rule in rules_in(ROOT / "rules/dcgm.yml") if rule["record"] not in PUBLIC]
    return [rule["expr"].replace(":gputally_dcgm_", ":gputally_kubernetes_dcgm_") for rule in steps]


def test_kubernetes_begins_with_the_steps_of_dcgm():
    steps = dcgm_steps_of_kubernetes()

    assert [rule["expr"] for rule in rules_in(ROOT / "rules/kubernetes.yml")][: len(steps)] == steps


def test_each_source_of_the_dashboards_has_a_file_and_is_one_of_the_reports():
    assert {"gputally", "dcgm", "runai", "kubernetes", "nvidia-smi", "amd"} <= set(SOURCES) <= set(NAMES)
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
