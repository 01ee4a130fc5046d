"""The labels of pods, namespaces and nodes that decide teams and rates, from kube-state-metrics."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gputally.config.report import ReportConfig
from gputally.usage.adapters.labels import RUNAI_PREFIX, exported
from gputally.usage.feed import Feed, Where
from gputally.usage.model import POD, Fleet
from gputally.usage.tables import DayUsage, WorkloadRow

_Name = tuple[str, ...]  # what names an object within its cluster
_Values = dict[_Name, dict[str, str]]


class LabelKeys(NamedTuple):
    """The labels to read. With none, the server is asked nothing."""

    team: str | None = None
    nodes: Sequence[str] = ()

    @classmethod
    def of(cls, config: ReportConfig) -> "LabelKeys":
        return cls(config.team_label, config.node_label_keys)


NO_LABELS = LabelKeys()


def series_label(key: str) -> str:
    """What kube-state-metrics calls it: `example.com/costCenter` is `label_example_com_cost_center`."""
    return "label_" + re.sub("([a-z0-9])([A-Z])", r"\1_\2", re.sub("[^A-Za-z0-9]", "_", key)).lower()


def add_labels(feed: Feed, keys: LabelKeys, fleet: Fleet, usage: DayUsage) -> None:
    """Give workloads and hosts their Kubernetes labels.

    Where a label changes during the day, the value that it had for longest counts.
    """
    if keys.team and (pods := [row for row in usage.workloads if row.owner_kind == POD]):
        label_workloads(feed, keys.team, pods)
    if keys.nodes and usage.totals:
        _label_hosts(feed, keys.nodes, fleet, usage)


def label_workloads(feed: Feed, key: str, rows: Sequence[WorkloadRow]) -> None:
    namespaces = frozenset(name for row in rows for name in _namespaces(row))
    # Most of a cluster's pods hold no GPU. Unless a scrape honours labels, it renames `namespace`.
    wheres: list[Where] = [
        {series_label(key): ".+", "namespace": namespaces, "exported_namespace": ""},
        {series_label(key): ".+", "exported_namespace": namespaces},
    ]
    of_pods = _read(feed, "kube_pod_labels", ("namespace", "pod"), [key], wheres)
    of_namespaces = _read(feed, "kube_namespace_labels", ("namespace",), [key], wheres)
    for row in rows:
        own = of_pods.get(row.cluster, ((namespace, row.workload) for namespace in _namespaces(row)))
        if labels := own or of_namespaces.get(row.cluster, ((namespace,) for namespace in _namespaces(row))):
            row.labels = json.dumps(labels, ensure_ascii=False)


def _label_hosts(feed: Feed, keys: Sequence[str], fleet: Fleet, usage: DayUsage) -> None:
    """A node with none of the labels is kept too: it shows that nodes' labels are being scraped."""
    nodes = _read(feed, "kube_node_labels", ("node",), keys, [{}])
    for machine in fleet.machines:
        # Its exporter may know it by another name than Kubernetes does.
        aliases = [] if machine.doubtful else [member.name for member in machine.members]
        places = {card.place for card in machine.cards} | {holding.place for holding in machine.holdings}
        for cluster, host, _ in sorted(places):
            if (labels := nodes.get(cluster, ((name,) for name in (host, *aliases)))) is not None:
                usage.host_labels.setdefault(cluster, {})[host] = labels


def _namespaces(row: WorkloadRow) -> tuple[str, str]:
    return row.owner, RUNAI_PREFIX + row.owner


class _Objects(NamedTuple):
    by_cluster: dict[str, _Values]

    def get(self, cluster: str, names: Iterable[_Name]) -> dict[str, str] | None:
        """The labels of the first that is known. One cluster may be named in only some of its scrape jobs."""
        known = self.by_cluster
        lone = next(iter(known.values())) if len(known) == 1 and (not cluster or "" in known) else {}
        objects = known.get(cluster, lone)
        return next((objects[name] for name in names if name in objects), None)


def _read(feed: Feed, metric: str, names: _Name, keys: Sequence[str], wheres: Sequence[Where]) -> _Objects:
    labelled = {series_label(key): key for key in keys}
    by = ("cluster", *names, *(f"exported_{name}" for name in names), *labelled)
    found = [one for where in wheres for one in feed.summary("count", [metric], by, where)]
    if not found and feed.selector:  # it may be on labels that only the GPUs' series have
        return _read(feed.with_selector(""), metric, names, keys, wheres)
    samples: defaultdict[tuple[str, _Name], Counter[tuple[tuple[str, str], ...]]] = defaultdict(Counter)
    for labels, count in found:
        values = tuple((key, labels[label]) for label, key in labelled.items() if labels.get(label))
        own_name = tuple(exported(labels, name) for name in names)
        samples[labels.get("cluster", ""), own_name][values] += round(count)
    by_cluster: defaultdict[str, _Values] = defaultdict(dict)
    for (cluster, name), counts in samples.items():
        by_cluster[cluster][name] = dict(max(sorted(counts), key=counts.__getitem__))
    return _Objects(dict(by_cluster))
