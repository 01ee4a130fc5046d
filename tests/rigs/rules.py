"""The rule files at work: on a server's history, and in a live Prometheus or vmalert."""

from collections import defaultdict

import numpy as np

from gputally.rule_files import recording_stages
from tests.rigs.history import Stored, VictoriaMetrics, stored, write
from tests.rigs.programs import Program, free_port, require
from tests.rigs.user import http

STATES = ("observed", "allocated", "used", "unmeasured")


def over_range(server, query, times):
    """Each series' labels, times and values. `times` are evenly spaced."""
    step = times[1] - times[0] if len(times) > 1 else 60
    asked = {"query": query, "start": times[0], "end": times[-1], "step": step, "nocache": 1}
    reply = http.post(f"{server.url}/api/v1/query_range", data=asked, timeout=600)
    assert reply.ok, f"{query}: {reply.text}"
    return [
        (series["metric"], *np.array(series["values"], dtype=float).T)
        for series in reply.json()["data"]["result"]
    ]


def replay(server, files, times):
    """Store what the files would have recorded at `times`, with a staleness marker where a series ends."""
    for rules in recording_stages(files):
        found = [series for rule in rules for series in _recorded(server, rule, times)]
        if found:
            write(server, found)


def _recorded(server, rule, times) -> list[Stored]:
    found = []
    for labels, moments, values in over_range(server, rule["expr"], times):
        labels.pop("__name__", None)
        present, filled = np.isin(times, moments), np.zeros(len(times))
        filled[present] = values
        labels |= rule.get("labels", {})
        found.append(stored(rule["record"], labels, times, filled, present=present, markers=True))
    return found


def public(server, **parameters):
    """The seven public series now: `public(server)[source, cluster]["owner", "used"]` is by owner."""
    found = defaultdict(lambda: defaultdict(lambda: defaultdict(float)))
    for labels, value in server.query('{__name__=~"(cluster|owner):gputally_gpus_.*"}', **parameters):
        level, metric, _ = labels["__name__"].split(":")
        by_owner = found[labels["source"], labels.get("cluster", "")][level, metric.rpartition("_")[2]]
        by_owner[labels.get("owner")] += value
    return found


def totals(recorded):
    """Observed, allocated, used and unmeasured GPUs, from one part of `public`."""
    return tuple(recorded["cluster", state].get(None) for state in STATES)


class Vmalert(Program):
    """It evaluates the files on a VictoriaMetrics, and writes the results back to it."""

    def __init__(self, folder, server: VictoriaMetrics, files):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        command = [
            require("vmalert"),
            *(f"-rule={file}" for file in files),
            f"-datasource.url={server.url}",
            f"-remoteWrite.url={server.url}",
            f"-httpListenAddr={address}",
            f"-notifier.url=http://127.0.0.1:{free_port()}",  # it insists on one, and this port stays closed
            "-evaluationInterval=5s",
            "-remoteWrite.flushInterval=200ms",
        ]
        super().__init__(command, folder / "vmalert.log")
        self.wait_until_ready(lambda: http.get(f"{self.url}/health", timeout=10).ok)
