"""Alerts from real servers, under a real `up`."""

import re
import signal
from dataclasses import replace

import psutil
import pytest
import yaml

from gputally.common.errors import Failure
from gputally.config import Config, PrometheusConfig, ReportConfig
from gputally.stack.notify.alert_source import AlertSource
from gputally.stack.notify.alert_teams import look_up_teams
from tests.rigs.backends import StandIn
from tests.rigs.gateways import Gateway, Refused
from tests.rigs.inboxes import SECRET
from tests.rigs.programs import ROOT, require, wait_until
from tests.rigs.prometheus import Prometheus, instant
from tests.rigs.user import http

PLAIN = {"Content-Type": "text/plain; version=0.0.4"}
IDLE = {
    "alert": "GputallyGpuHeldIdle",
    "expr": "idle",
    "annotations": {"description": "A GPU is held by {{ $labels.owner }}."},
}


def page(*lines):
    return {"/metrics": (200, "".join(f"{line}\n" for line in lines), PLAIN)}


def write_rules(path, *rules):
    path.write_text(yaml.safe_dump({"groups": [{"name": path.stem, "rules": list(rules)}]}))


def test_each_change_is_told_once_through_restarts_a_dead_box_and_urls_that_refuse_or_hang(user, webhook):
    require("prometheus")
    rules = user.home / "rules"
    rules.mkdir()
    for name in ("gputally", "alerts-usage", "alerts-gpus"):
        text = (ROOT / f"rules/{name}.yml").read_text().replace("GputallyGpuHeldIdle", "NotUsed")
        (rules / f"{name}.yml").write_text(re.sub(r"for: (3|10)m", "for: 2s", text))
    write_rules(rules / "own.yml", IDLE)
    lost, idle = 'gputally_gpu_up{gpu="0",uuid="a"} 0', ('idle{owner="<b>"} 1', 'idle{owner="bob"} 1')
    webhook.moods = {"late": "refuse", "stuck": "hang"}
    with StandIn(page(lost, *idle)) as box:
        user.configure(
            up={"targets": [box.address], "rules_dir": rules},
            report={"teams": {"research": ["<b>"], "quiet": ["nobody"]}},
            notify=[
                {"urls": [webhook.url(name) for name in ("stuck", "late", "all")], "send": ["alerts"]},
                *({"urls": [webhook.url(team)], "team": team} for team in ("research", "quiet")),
                {"urls": [webhook.url("daily")], "send": ["daily"]},
            ],
        )
        first = user.start("up")
        first.wait_until(lambda: "GputallyGpuLost" in str(webhook.received()), "the first alerts")
        failing = 'gputally_notify_up{destination="1.2",messages="alerts",scheme="json"} 0.0'
        first.wait_until(lambda: webhook.received("research"), "the team's alert")
        first.scrape_until(lambda scrape: failing in scrape.text)
        status = http.get(first.url, timeout=30).text
        assert "A GPU is held by &lt;b&gt;; A GPU is held by bob" in status
        assert "the service answered HTTP 503" in status
        process = psutil.Process(first.pid)
        assert not [one.path for one in process.memory_maps() if "numpy" in one.path]
        assert SECRET not in str([child.cmdline() for child in process.children()])
        webhook.moods.pop("late")
        assert first.stop() == 0
        told = len(webhook.received())
        webhook.moods.clear()

        second = user.start("up")
        second.wait_until(lambda: webhook.received("late") and webhook.received("stuck"), "another try")
        # Only series that this Prometheus has scraped go stale with their box.
        fresh = "time() - timestamp(idle) < 2"
        second.wait_until(lambda: instant(user.prometheus_url, fresh), "a scrape")
        box.routes = {}
        second.wait_until(lambda: webhook.received()[told:], "the dead box")
        assert instant(user.prometheus_url, "idle") == []
        next(child for child in psutil.Process(second.pid).children() if child.name() == "prometheus").kill()
        second.wait_until(lambda: "alerts: cannot be read" in second.output, "the failed query")
        box.routes = page(lost, idle[1])
        second.wait_until(lambda: webhook.received()[told + 1 :], "the box's return")
        second.wait_until(lambda: webhook.received("research")[1:], "the team's end")
        assert second.stop(signal.SIGINT) == 0

    assert webhook.titles()[told:] == [
        f"Firing: GputallyExporterDown on {box.address}",
        f"Ended: GputallyExporterDown on {box.address} and 1 more",
    ]
    assert webhook.titles("late")[0] == f"Firing: GputallyGpuLost on {box.address} and 2 more"
    assert [title.partition(":")[0] for title in webhook.titles("research")] == ["Firing", "Ended"]
    for message in webhook.received("research"):
        assert "held by <b> (began 20" in message.body
        assert not re.search("bob|Lost|Down", message.title + message.body)
    assert webhook.received("quiet") == webhook.received("daily") == []
    kept = (path for path in user.home.rglob("*") if path.is_file() and path != user.config_file)
    assert not [path for path in kept if SECRET.encode() in path.read_bytes()]
    assert SECRET not in status + user.scrapes[-1].text


def test_a_listed_box_that_has_never_answered_is_told_of(user, webhook):
    require("prometheus")
    rules = user.home / "rules"
    rules.mkdir()
    (rules / "usage.yml").write_text((ROOT / "rules/alerts-usage.yml").read_text().replace("10m", "2s"))
    with StandIn({}) as box:
        user.configure(
            up={"targets": [box.address], "rules_dir": rules},
            notify=[{"urls": [webhook.url()], "send": ["alerts"]}],
        )
        user.start("up").wait_until(webhook.received, "the message")
    assert webhook.titles() == [f"Firing: GputallyExporterDown on {box.address}"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Somebody else's Prometheus, with an alert of their own."""
    folder = tmp_path_factory.mktemp("cluster")
    write_rules(folder / "rules.yml", IDLE, {"alert": "DiskFull", "expr": "idle"})
    series = page(
        'idle{owner="ml"} 1',
        'kube_namespace_labels{namespace="ml",label_team="research"} 1',
        'kube_pod_labels{namespace="ml",pod="ads-0",label_team="ads"} 1',
    )
    with (
        StandIn(series) as box,
        Prometheus(folder, targets=[box.address], config={"rule_files": ["rules.yml"]}) as server,
    ):
        wait_until(lambda: len(server.query("ALERTS")) == 2)
        yield server


@pytest.mark.parametrize("status", [None, 403, 404, 500])
def test_another_server_gives_only_our_alerts_and_the_same_ones_if_it_lists_no_rules(cluster, status):
    def manner(request):
        if status and request.api == "rules":
            raise Refused(status, "no")

    direct = AlertSource(PrometheusConfig(url=cluster.url), ours=False).read()
    assert [alert.description for alert in direct.firing.values()] == ["A GPU is held by ml."]
    with Gateway(cluster.url, manner) as gateway:
        source = AlertSource(PrometheusConfig(url=gateway.url), ours=False)
        assert source.read().firing.keys() == direct.firing.keys()
        assert not source.read().interrupted


def test_a_server_that_has_listed_rules_and_then_fails_to_is_a_failed_reading(cluster):
    def refuse(request):
        if request.api == "rules":
            raise Refused(500, "no")

    with Gateway(cluster.url, lambda request: None) as gateway:
        source = AlertSource(PrometheusConfig(url=gateway.url), ours=False)
        source.read()
        gateway.manner = refuse
        with pytest.raises(Failure):
            source.read()


def test_an_alert_is_in_the_team_of_its_pods_label_its_namespaces_or_its_jobs_account(cluster, tmp_path):
    sacct = tmp_path / "sacct.txt"
    sacct.write_text("JobIDRaw|User|Account\n42|carol|physics\n")
    report = ReportConfig(team_label="team", slurm_jobs=sacct)
    config = Config(prometheus=PrometheusConfig(url=cluster.url), report=report)
    holders = {
        ("kubernetes", "ml", "ads-0"): "ads",
        ("kubernetes", "ml", "train-0"): "research",
        ("slurm", "carol", "job 42"): "physics",
        ("user", "ml", "python"): None,
    }
    alerts = [dict(zip(("owner_kind", "owner", "workload"), holder, strict=True)) for holder in holders]
    assert look_up_teams(config, alerts) == list(holders.values())
    with pytest.raises(Failure, match="No file matches"):
        look_up_teams(replace(config, report=ReportConfig(slurm_jobs=tmp_path / "gone")), alerts)
