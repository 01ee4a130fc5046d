import json

import pytest

from gputally.usage.kubernetes_labels import LabelKeys, series_label
from tests.rigs.feed import MemoryFeed, usage_of
from tests.rigs.history import HOUR, scrapes, stored, utc

START = utc("2025-03-05")
TIMES = scrapes(START, START + 3 * HOUR, 60)
CARD = {"UUID": "GPU-1", "gpu": 0, "Hostname": "k1", "exported_namespace": "web", "exported_pod": "a"}


def usage(series, keys, cluster=""):
    card = stored("DCGM_FI_DEV_GPU_UTIL", CARD | {"cluster": cluster}, TIMES, 50)
    return usage_of([card, *series], START, START + 3 * HOUR, labels=keys)


def namespace(team, present=None, **labels):
    return stored(
        "kube_namespace_labels", {"namespace": "web", "label_team": team, **labels}, TIMES, 1, present=present
    )


def test_a_key_is_spelled_as_kube_state_metrics_does():
    assert series_label("example.com/costCenter-ID") == "label_example_com_cost_center_id"


@pytest.mark.parametrize(
    ("series", "cluster", "team"),
    [
        ([namespace("z", TIMES < START + 2 * HOUR), namespace("a", TIMES >= START + 2 * HOUR)], "", "z"),
        ([namespace("ours", cluster="prod"), namespace("theirs", cluster="lab")], "prod", "ours"),
        ([namespace("ours")], "prod", "ours"),
        ([namespace("theirs", cluster="lab")], "prod", None),
        ([namespace("ours", namespace="runai-web")], "", "ours"),
    ],
)
def test_a_workload_takes_its_own_clusters_longest_held_label(series, cluster, team):
    [row] = usage(series, LabelKeys("team"), cluster).workloads
    assert json.loads(row.labels or "{}").get("team") == team


def test_labels_are_asked_for_only_where_a_setting_needs_them(monkeypatch):
    asked, summary = set(), MemoryFeed.summary

    def noting(feed, function, names, *arguments, **options):
        asked.update(name for name in names if name.endswith("_labels"))
        return summary(feed, function, names, *arguments, **options)

    monkeypatch.setattr(MemoryFeed, "summary", noting)
    usage([namespace("a")], LabelKeys())
    assert not asked
    usage([namespace("a")], LabelKeys(nodes=["pool"]))
    assert asked == {"kube_node_labels"}
