"""Asks Prometheus what Grafana would ask it for a dashboard, since no test runs Grafana itself.

view = View("fleet", prometheus_url, start, end, price="2.50", cluster=["prod"])
view.figure("Idle GPU-hours"), view.rows("GPU-hours and cost by model")
"""

import json
import math
import re

from tests.rigs.programs import ROOT
from tests.rigs.user import http

NAMES = ("fleet", "owners", "gpus", "serving", "jobs")
SCRAPE_SECONDS = 15
PANEL_PIXELS = 700  # with no limit of its own, a panel asks for as many points as it is wide
_ROUND_STEPS = (15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 10800, 21600, 43200, 86400)


def load(name):
    return json.loads((ROOT / f"grafana/dashboards/{name}.json").read_text())


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


class View:
    def __init__(self, name, url, start, end, **chosen):
        """`chosen` has text for a variable, or a list for one that takes several values."""
        self.dashboard, self.url, self.start, self.end = load(name), url, start, end
        self.panels = panels(self.dashboard)
        self.options, self._raw, self._regex = {}, {}, {}
        for variable in self.dashboard["templating"]["list"]:
            name = variable["name"]
            if variable["type"] == "textbox":
                self._raw[name] = chosen.get(name, variable["query"])
            elif variable["type"] == "query":
                self.options[name] = self._options(variable)
                self._choose(variable, chosen.get(name))

    def text(self, template, step=SCRAPE_SECONDS, least=SCRAPE_SECONDS):
        """With the variables filled in."""
        seconds = round(self.end - self.start)
        raw = self._raw | {
            "__range": f"{seconds}s",
            "__range_s": str(seconds),
            "__interval": f"{step}s",
            "__rate_interval": f"{max(step + least, 4 * least)}s",
        }

        def value(found):
            return (self._regex if found[3] == "regex" else raw)[found[1] or found[2]]

        return re.sub(r"\$(\w+)|\$\{(\w+)(?::(regex|raw))?\}", value, template)

    def step(self, panel, target):
        least = 60 if target.get("interval") == "1m" else SCRAPE_SECONDS
        wanted = (self.end - self.start) / panel.get("maxDataPoints", PANEL_PIXELS)
        return max(least, min(_ROUND_STEPS, key=lambda step: abs(step - wanted))), least

    def result(self, panel, target):
        step, least = self.step(panel, target)
        query = self.text(target["expr"], step, least)
        if target["instant"]:
            return self._ask("query", query=query, time=self.end)["result"]
        start, end = (moment // step * step for moment in (self.start, self.end))
        return self._ask("query_range", query=query, start=start, end=end, step=step)["result"]

    def panel(self, title, kind):
        [panel] = (p for p in self.panels if (p["title"].partition(" $")[0], p["type"]) == (title, kind))
        return panel

    def figure(self, title):
        panel = self.panel(title, "stat")
        [value] = [float(series["value"][1]) for series in self.result(panel, *panel["targets"])] or [None]
        return value

    def rows(self, title, key):
        """Each row's columns, by its value of the label `key`."""
        panel, rows = self.panel(title, "table"), {}
        for target in panel["targets"]:
            for series in self.result(panel, target):
                row = rows.setdefault(series["metric"][key], {})
                assert target["refId"] not in row
                row[target["refId"]] = float(series["value"][1])
        return rows

    def line(self, title, legend):
        panel = self.panel(title, "timeseries")
        [target] = (target for target in panel["targets"] if target["legendFormat"] == legend)
        [series] = self.result(panel, target)
        return {moment: float(value) for moment, value in series["values"]}

    def without_data(self):
        """The title and query of each that gives nothing, or something that is no number."""

        def has_data(result):
            values = [value for series in result for _, value in series.get("values") or [series["value"]]]
            return values and all(math.isfinite(float(value)) for value in values)

        return [
            (panel["title"], target["refId"])
            for panel in self.panels
            for target in panel["targets"]
            if not has_data(self.result(panel, target))
        ]

    def _options(self, variable):
        query = self.text(variable["query"])
        if found := re.fullmatch(r"label_values\((.+), (\w+)\)", query):
            span = {"match[]": found[1], "start": self.start, "end": self.end}
            texts = [labels[found[2]] for labels in self._ask("series", **span) if found[2] in labels]
        else:
            result = self._ask("query", query=re.fullmatch(r"query_result\((.+)\)", query)[1], time=self.end)
            texts = [",".join(f'{k}="{v}"' for k, v in each["metric"].items()) for each in result["result"]]
        matches = (re.search(variable["regex"][1:-1], text) for text in texts)
        return sorted({match[match.lastindex or 0] for match in matches if match})

    def _choose(self, variable, choice):
        name, options = variable["name"], self.options[variable["name"]]
        if choice is None and variable.get("includeAll"):
            self._regex[name] = variable["allValue"]
            return
        if choice is None:
            saved = variable.get("current", {}).get("value")
            choice = saved if saved in options else next(iter(options), "")
        values = [choice] if isinstance(choice, str) else choice
        escaped = [re.sub(r"[\\^$*+?.()|[\]{}/-]", r"\\\g<0>", value) for value in values]
        self._raw[name] = ",".join(values)
        self._regex[name] = escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"

    def _ask(self, path, **parameters):
        reply = http.post(f"{self.url}/api/v1/{path}", data=parameters, timeout=120)
        assert reply.ok, f"{parameters}: {reply.text}"
        return reply.json()["data"]
