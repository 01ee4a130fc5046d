"""The bundle's recording rules: as expressions for snapshots, and as the files in rules/."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

import yaml

from gputally.errors import UsageFailure
from gputally.files import bundled
from gputally.query import serving, sources
from gputally.query.client import Client
from gputally.query.gauges.cells import cell_seconds
from gputally.query.period import Period
from gputally.query.promql import Relabel, Scope, compact, laid_out, relabel
from gputally.query.tables import UNKNOWN
from gputally.values import quoted

OWN_SOURCE = "gputally"
# The one file of alerts that reads recorded series alone, and so works for any source.
_ALERTS_FOR_ANY_SOURCE = "alerts-usage.yml"
_GROUP = "cluster, gpu_model"

Rules = dict[str, tuple[str, str]]  # each name's meaning and PromQL


def queries(source: str, selector: str = "", stretch: float = 1.0) -> dict[str, str]:
    """What the rules would record, by name, for a server that has none of them installed."""
    rules = source_rules(source, selector, stretch)
    found = {name: relabel(query, Relabel("source", source)) for name, (_, query) in rules.items()}
    if source == OWN_SOURCE:
        found |= {name: query for name, (_, query) in serving.rules(selector, stretch).items()}
    return {name: compact(query) for name, query in found.items()}


def snapshot_queries(client: Client, period: Period, source: str, selector: str) -> dict[str, str]:
    """The same, with longer windows where scrapes are rarer than the minute that the rules allow for."""
    seconds = cell_seconds(client, period, sources.load(source).markers(Scope(selector)))
    return queries(source, selector, seconds / 60)


def source_rules(name: str, selector: str = "", stretch: float = 1.0) -> Rules:
    source = sources.load(name)
    given = source.expressions(Scope(selector, source.rule_window * stretch))

    owners = given.of_owners or (given.allocated, given.used, given.unmeasured)
    nameless = [
        Relabel(label, UNKNOWN, label, "") for label in ("owner_kind", "owner") if not given.of_owners
    ]

    def summed(query: str, labels: str, how: str = "sum") -> str:
        naming = (step for step in (*given.naming, *nameless) if step.target in labels.split(", "))
        return f"{how} by ({labels}) ({relabel(query, *naming)})"

    def of_clusters(query: str, zero_where: str = "") -> str:
        return summed(query, _GROUP) + (
            f" or (0 * {summed(zero_where, _GROUP, 'group')})" if zero_where else ""
        )

    def of_owners(query: str) -> str:
        return summed(query, f"{_GROUP}, owner_kind, owner")

    return {
        "cluster:gputally_gpus_observed:sum": ("GPUs that answer.", of_clusters(given.observed)),
        "cluster:gputally_gpus_allocated:sum": (
            "GPUs that are reserved or held.",
            of_clusters(given.allocated, given.allocation_known),
        ),
        "cluster:gputally_gpus_used:sum": ("GPUs' worth of running kernels.", of_clusters(given.used)),
        "cluster:gputally_gpus_unmeasured:sum": (
            "Allocated GPUs with no utilisation reading.",
            of_clusters(given.unmeasured, given.allocation_known),
        ),
        "owner:gputally_gpus_allocated:sum": (
            "Each owner's part of the allocated GPUs.",
            of_owners(owners[0]),
        ),
        "owner:gputally_gpus_used:sum": (
            "Each owner's part of the used GPUs.",
            of_owners(owners[1]),
        ),
        "owner:gputally_gpus_unmeasured:sum": (
            "Each owner's part of the unmeasured GPUs.",
            of_owners(owners[2]),
        ),
    }


def generated_files() -> dict[str, str]:
    """The name and text of each file in rules/ that is made from this package."""
    files = {"serving.yml": _file("serving", "What LLM servers and nginx do.", serving.rules(), None)}
    for name in sources.NAMES:
        files[f"{name}.yml"] = _file(name, sources.load(name).about, source_rules(name), name)
    return files


def rule_files(source: str | None) -> list[Path]:
    """The shipped files that a user of one source needs, or all of them."""
    files = sorted(bundled("rules").glob("*.yml"))
    if source is None:
        return files
    if source not in sources.NAMES:
        raise UsageFailure(f"There is no source {quoted(source)}: choose from {', '.join(sources.NAMES)}.")
    if source == OWN_SOURCE:
        return [file for file in files if file.stem == source or file.stem not in sources.NAMES]
    return [file for file in files if file.stem == source or file.name == _ALERTS_FOR_ANY_SOURCE]


def prometheus_rule(paths: Iterable[Path], name: str = "gputally") -> str:
    """The files' groups as one resource for prometheus-operator."""
    resource = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": "gputally"}},
        "spec": {
            "groups": [group for path in paths for group in yaml.safe_load(path.read_bytes())["groups"]]
        },
    }
    return yaml.dump(resource, Dumper=_BlockDumper, sort_keys=False, allow_unicode=True, width=110)


class _BlockDumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: object, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in str(value) else style)


def _file(name: str, about: str, rules: Rules, source: str | None) -> str:
    lines = [
        f"# {about}",
        "# Written by scripts/write_rules.py from exporter/gputally/query/: make changes there.",
        "groups:",
        f"  - name: gputally-{name}",
        "    rules:",
    ]
    for record, (meaning, query) in rules.items():
        lines += [f"      # {meaning}", f"      - record: {record}"]
        lines += ["        labels:", f"          source: {source}"] if source else []
        lines += ["        expr: |", textwrap.indent(laid_out(query), " " * 10)]
    return "\n".join(lines) + "\n"
