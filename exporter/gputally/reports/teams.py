"""Which team each workload is in, and the settings that matched nobody."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from gputally.common.text import listed
from gputally.config.rates import matches
from gputally.config.report import ReportConfig
from gputally.usage.model import POD
from gputally.usage.tables import WorkloadRow

NO_TEAM = "(no team)"
_NAMED_OWNERS = 1000  # of those with no team, to choose the largest from
_CACHED = 1 << 16


class Teams:
    def __init__(self, config: ReportConfig) -> None:
        self._config = config
        self._by_name = lru_cache(_CACHED)(self._match)
        self._by_labels = lru_cache(_CACHED)(self._label)
        self._unmatched = list(dict.fromkeys(each for patterns in config.teams.values() for each in patterns))
        self._label_seen = False
        self._teamless_hours = self._teamless_pod_hours = 0.0
        self._teamless: defaultdict[str, float] = defaultdict(float)

    def place(self, row: WorkloadRow) -> str | None:
        """A workload's team: by its owner's name, else its label, else its account. Call it once a row."""
        named, labelled = self._by_name(row.owner), self._by_labels(row.labels)
        team = named or labelled or (row.account if self._config.slurm_jobs else None) or None
        # No pattern was meant for the time that nobody accounts for.
        if team is None and row.owner != "unknown" and row.allocated_gpu_hours:
            self._teamless_hours += row.allocated_gpu_hours
            self._teamless_pod_hours += row.allocated_gpu_hours * (row.owner_kind == POD)
            if row.owner in self._teamless or len(self._teamless) < _NAMED_OWNERS:
                self._teamless[row.owner] += row.allocated_gpu_hours
        return team

    def warnings(self) -> Iterator[str]:
        if self._unmatched and self._teamless:
            patterns = listed([f"`{pattern}`" for pattern in self._unmatched])
            owners = ", ".join(owner for owner, _ in Counter(self._teamless).most_common(3))
            yield (
                f"No owner matches {patterns} in report.teams, while {self._teamless_hours:,.2f} allocated "
                f"GPU-hours have no team, such as those of {owners}: correct the pattern, or add them."
            )
        if (key := self._config.team_label) and self._teamless_pod_hours and not self._label_seen:
            yield (
                f"No pod or namespace has the label `{key}` of report.team_label, while pods hold "
                f"{self._teamless_pod_hours:,.2f} GPU-hours with no team: correct it, or give "
                f"kube-state-metrics --metric-labels-allowlist=namespaces=[{key}],pods=[{key}]."
            )

    def _match(self, owner: str) -> str | None:
        self._unmatched = [pattern for pattern in self._unmatched if not matches(owner, pattern)]
        return self._config.team_of(owner)

    def _label(self, labels: str) -> str | None:
        try:
            team = msgspec.json.decode(labels, type=dict[str, str]).get(self._config.team_label or "")
        except msgspec.DecodeError:  # most rows have none
            return None
        self._label_seen |= bool(team)
        return team
