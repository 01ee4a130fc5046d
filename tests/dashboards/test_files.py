"""The dashboards and their provisioning, as files."""

import json
import re

import pytest
import yaml
from grafana_foundation_sdk.models import units

from gputally.common import palette
from gputally.rule_files import rule_files
from gputally.series import DECLARED
from grafana import generator
from tests.rigs import grafana
from tests.rigs.programs import ROOT

UNITS = {value for name, value in vars(units).items() if name[0].isupper()}
DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
OF_RECORDED_SERIES = ("fleet", "owners")
_SELECTOR = re.compile(r"((?:\w+:)?gputally_[\w:]+)(\{(?:[^}`]|`[^`]*`)*\})?(\[[^]]*\])?")

each_dashboard = pytest.mark.parametrize("name", grafana.NAMES)


def read(path):
    return yaml.safe_load((ROOT / path).read_text())


def variables(name):
    return {variable["name"]: variable for variable in grafana.load(name)["templating"]["list"]}


def queries(name):
    return [target["expr"] for panel in grafana.panels(grafana.load(name)) for target in panel["targets"]]


def settings(panel, key):
    """The values that it gives one field option, by default or in an override."""
    config = panel["fieldConfig"]
    overridden = [each for override in config["overrides"] for each in override["properties"]]
    return [config["defaults"].get(key), *(each["value"] for each in overridden if each["id"] == key)]


def test_the_json_is_what_the_generator_makes():
    committed = {path.name: path.read_text() for path in (ROOT / "grafana/dashboards").iterdir()}
    assert committed == generator.files(), "run .venv/bin/python -m grafana.generator"
    assert sorted(committed) == sorted(f"{name}.json" for name in grafana.NAMES)


@each_dashboard
def test_it_can_be_provisioned_and_links_to_the_others(name):
    dashboard = grafana.load(name)
    assert dashboard["uid"] == f"gputally-{name}"
    assert dashboard["editable"] is False
    assert dashboard.keys().isdisjoint({"id", "__inputs", "dashboard"})
    [link] = dashboard["links"]
    assert (link["type"], link["keepTime"], link["tags"]) == ("dashboards", True, dashboard["tags"])
    assert dashboard["tags"] == ["gputally"]
    assert dashboard["panels"][0]["title"] == dashboard["description"] + " ${notice:raw}"
    ids = [panel["id"] for panel in dashboard["panels"]]
    assert len(set(ids)) == len(ids)


@each_dashboard
def test_panels_fill_the_grid_and_do_not_overlap(name):
    cells = [
        (place["y"] + down, place["x"] + across)
        for place in (panel["gridPos"] for panel in grafana.load(name)["panels"])
        for down in range(place["h"])
        for across in range(place["w"])
    ]
    assert sorted(cells) == [divmod(index, 24) for index in range(len(cells))]


@each_dashboard
def test_each_panel_has_a_title_a_description_a_real_unit_and_a_query(name):
    for panel in grafana.panels(grafana.load(name)):
        assert panel["title"]
        assert panel["description"].endswith(".")
        for unit in settings(panel, "unit"):
            assert unit in UNITS or unit.startswith(("prefix:", "suffix:")), panel["title"]
        names = [target["refId"] for target in panel["targets"]]
        assert len(set(names)) == len(names) > 0
        if panel["type"] in ("stat", "bargauge"):
            assert panel["options"]["reduceOptions"]["calcs"]


@each_dashboard
def test_everything_uses_the_one_datasource_variable(name):
    found = variables(name)
    sources = [(each["name"], each["query"]) for each in found.values() if each["type"] == "datasource"]
    assert sources == [("datasource", "prometheus")]
    panels = grafana.panels(grafana.load(name))
    users = [*panels, *(target for panel in panels for target in panel["targets"])]
    users += [each for each in found.values() if each["type"] == "query"]
    assert all(user["datasource"] == DATASOURCE for user in users)
    assert all(each["refresh"] == 2 for each in found.values() if each["type"] == "query")


@each_dashboard
def test_every_query_is_narrowed_by_the_variables(name):
    found = variables(name)
    if name in OF_RECORDED_SERIES:
        labels = ("source", "cluster")
        assert not found["source"]["multi"], "sources are alternatives, and must never be added up"
        assert not found["source"]["includeAll"]
        assert found["cluster"]["allValue"] == ".*", "most servers have no such label"
    else:
        labels = ("job", "instance")
        assert all((found[label]["multi"], found[label]["allValue"]) == (True, ".+") for label in labels)
    for query in queries(name):
        selectors = _SELECTOR.findall(query)
        assert selectors
        for series, matchers, _ in selectors:
            # These are joined to series that are narrowed, and have no source label.
            joined = ("gputally_gpu_price_per_hour", "gputally_gpu_holder_last_active_timestamp_seconds")
            if name not in OF_RECORDED_SERIES or series not in joined:
                assert all(f"{label}=~`${{{label}:regex}}`" in matchers for label in labels), query


@each_dashboard
def test_queries_name_real_series_and_show_no_raw_counter(name):
    groups = [group for path in rule_files(None) for group in read(path)["groups"]]
    recorded = {rule.get("record") for group in groups for rule in group["rules"]}
    for query in queries(name):
        for found in _SELECTOR.finditer(query):
            series, _, window = found.groups()
            if series not in recorded and DECLARED[series.removesuffix("_bucket")].kind != "gauge":
                function = re.search(r"(\w*)\($", query[: found.start()])[1]
                assert (function, window) in {("rate", "[$__rate_interval]"), ("increase", "[$__range]")}


@each_dashboard
def test_queries_fit_on_a_screen_and_name_their_series_exactly(name):
    assert max(query.count("\n") for query in queries(name)) < 30
    assert max(len(line) for query in queries(name) for line in query.splitlines()) < 250
    assert "__name__" not in json.dumps(grafana.load(name)), "Google's service takes only exact names"


@each_dashboard
def test_a_table_is_joined_on_its_labels_also_when_a_column_is_empty(name):
    """Grafana merges on the fields that all results have. Only grouping drops a result with no labels."""
    for panel in (panel for panel in grafana.panels(grafana.load(name)) if panel["type"] == "table"):
        steps = {step["id"]: step["options"] for step in panel["transformations"]}
        fields = steps["groupBy"]["fields"]
        labels = [field for field, how in fields.items() if how["operation"] == "groupby"]
        values = [f"Value #{target['refId']}" for target in panel["targets"]]

        assert list(steps) == ["groupBy", "merge", "organize"]
        assert len(values) > 1, "Grafana names a lone query's field otherwise"
        assert fields.keys() == {*labels, *values}
        assert steps["organize"]["renameByName"].keys() == {*labels, *(f"{value} (last)" for value in values)}
        assert panel["title"] != "Cards" or {"instance", "gpu"} <= set(labels)


@each_dashboard
def test_a_gap_is_neither_filled_nor_bridged(name):
    assert not any("vector(0)" in query for query in queries(name))
    for panel in grafana.panels(grafana.load(name)):
        defaults = panel["fieldConfig"]["defaults"]
        assert not defaults["noValue"][0].isdigit()
        if panel["type"] == "timeseries":
            assert defaults["custom"]["spanNulls"] is False
        else:  # or an old value would pass for the present one
            assert all(target["instant"] and not target["range"] for target in panel["targets"])


@pytest.mark.parametrize("title", ["GPUs", "GPUs now", "Cost per hour ${currency:raw}"])
def test_the_states_have_the_colours_of_the_pages_and_the_workbook(title):
    [panel] = (panel for panel in grafana.load("fleet")["panels"] if panel["title"] == title)
    colours = {
        override["matcher"]["options"].lower(): override["properties"][0]["value"]["fixedColor"]
        for override in panel["fieldConfig"]["overrides"]
    }
    assert colours == palette.STATES
    assert [target["legendFormat"].lower() for target in panel["targets"]] == list(palette.STATES)


def test_provisioning_agrees_with_compose():
    [source] = read("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    [provider] = read("grafana/provisioning/dashboards/gputally.yml")["providers"]
    scraping = read("deploy/compose/prometheus.yml")["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == scraping == f"{grafana.SCRAPE_SECONDS}s"
    assert (source["type"], source["access"], source["isDefault"]) == ("prometheus", "proxy", True)
    services = read("docker-compose.yml")["services"]
    for service in (services["grafana"], services["demo-grafana"]):
        assert source["url"].removeprefix("$") in service["environment"]
        assert f"./grafana/dashboards:{provider['options']['path']}:ro" in service["volumes"]
