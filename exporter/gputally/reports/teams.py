"""Which team each owner is in, and the patterns that matched nobody."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from gputally.config.report import ReportConfig, owner_matches
from gputally.reports.wording import listed
from gputally.usage.tables import OwnerRow

NO_TEAM = "(no team)"
_NAMED_OWNERS = 1000  # of those with no team, to choose the largest from


class Teams:
    def __init__(self, config: ReportConfig) -> None:
        self._config = config
        self._unmatched = list(dict.fromkeys(each for patterns in config.teams.values() for each in patterns))
        self._teamless_hours = 0.0
        self._teamless: defaultdict[str, float] = defaultdict(float)

    def place(self, row: OwnerRow) -> str | None:
        """The row's team. Call it once for each row."""
        self._unmatched = [pattern for pattern in self._unmatched if not owner_matches(row.owner, pattern)]
        team = self._config.team_of(row.owner)
        # No pattern was meant for the time that nobody accounts for.
        if team is None and row.owner != "unknown" and row.allocated_gpu_hours:
            self._teamless_hours += row.allocated_gpu_hours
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
