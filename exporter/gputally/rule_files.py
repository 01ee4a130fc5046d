"""The files in rules/: which of them a source needs, and the other forms that they are used in."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from gputally.common.errors import UsageFailure
from gputally.common.files import bundled
from gputally.common.values import format_duration, quoted
from gputally.query.selectors import series, string
from gputally.usage.sources import OWN_SOURCE

SOURCES = (OWN_SOURCE, "dcgm", "runai", "kubernetes", "nvidia-smi", "amd")  # each has a file of its name
# The one file of alerts that reads recorded series alone, and so works for any source.
_ALERTS_FOR_ANY_SOURCE = "alerts-usage.yml"
RUNBOOK = "docs/runbook.md"
_RUNBOOK_LINE = re.compile(rf"^( +)runbook: {RUNBOOK}(#\w+)$", re.MULTILINE)
_RATE_SECONDS = 180
_OWN_SERIES = re.compile(r"\b(gputally_\w+)(?:\{([^}]*)\})?")

Rule = dict[str, Any]


def rule_files(source: str | None) -> list[Path]:
    """The shipped files that a user of one source needs, or all of them."""
    files = sorted(bundled("rules").glob("*.yml"))
    if source is None:
        return files
    if source not in SOURCES:
        raise UsageFailure(
            f"There are no rules for a source {quoted(source)}", f"choose from {', '.join(SOURCES)}"
        )
    if source == OWN_SOURCE:
        return [file for file in files if file.stem == source or file.stem not in SOURCES]
    return [file for file in files if file.stem == source or file.name == _ALERTS_FOR_ANY_SOURCE]


def recording_stages(paths: Iterable[Path]) -> list[list[Rule]]:
    """The recording rules, for working out history: each reads only what the stages before its own record."""
    stages: dict[int, list[Rule]] = defaultdict(list)
    for group in _groups(paths):
        recorded_in: dict[str, int] = {}
        for rule in (rule for rule in group["rules"] if "record" in rule):
            stage = 1 + max(recorded_in.get(word, 0) for word in re.findall(r"[\w:]+", rule["expr"]))
            recorded_in[rule["record"]] = max(stage, recorded_in.get(rule["record"], 0))
            stages[stage].append(rule)
    return list(stages.values())


def serving_queries(selector: str = "", stretch: float = 1.0) -> dict[str, str]:
    """What serving.yml would record, by name, for a server that does not have it.

    Each series is narrowed by `selector`, and rates look back `stretch` times as far, for rare scrapes.
    """
    window = f"[{format_duration(_RATE_SECONDS * stretch)}]"

    def query(expression: str) -> str:
        stretched = " ".join(expression.split()).replace(f"[{format_duration(_RATE_SECONDS)}]", window)
        return _OWN_SERIES.sub(lambda found: series(found[1], found[2], selector), stretched)

    [rules] = recording_stages([bundled("rules") / "serving.yml"])
    return {rule["record"]: query(rule["expr"]) for rule in rules}


def rule_text(path: Path, runbook_url: str = "") -> str:
    """The file, and with `runbook_url` a link from each alert to its section at that address."""

    def linked(line: re.Match[str]) -> str:
        return f"{line[0]}\n{line[1]}runbook_url: {string(runbook_url + line[2])}"

    text = path.read_text(encoding="utf-8")
    return _RUNBOOK_LINE.sub(linked, text) if runbook_url else text


def prometheus_rule(paths: Iterable[Path], runbook_url: str = "") -> str:
    """The groups of these rule files, as one resource for prometheus-operator."""
    resource = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "gputally", "labels": {"app.kubernetes.io/name": "gputally"}},
        "spec": {"groups": _groups(paths, runbook_url)},
    }
    return yaml.dump(resource, Dumper=_BlockDumper, sort_keys=False, allow_unicode=True, width=110)


def _groups(paths: Iterable[Path], runbook_url: str = "") -> list[dict[str, Any]]:
    return [group for path in paths for group in yaml.safe_load(rule_text(path, runbook_url))["groups"]]


class _BlockDumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: object, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in str(value) else style)
