"""Which team each alert's owner is in, by the same rules as a report.

Labels and accounts are looked up in a child process, since that needs numpy and may read large files.
"""

import time
from collections.abc import Sequence

from gputally.common.child_call import ChildCall
from gputally.common.errors import Failure
from gputally.config import Config
from gputally.query.replies import Labels

LOOKUP_SECONDS = 30.0
_LABEL_SECONDS = 3600  # how far back a pod's labels are read
_LOOK_UP = ChildCall(
    module=__name__,
    function="_teams",
    returns=list[str | None],
    seconds=LOOKUP_SECONDS,
    subject="it",
    fix="try `gputally report --date today`",
)


def team_by_name(config: Config, labels: Labels) -> tuple[str | None, bool]:
    """The team that an alert's owner is in by name, and whether that spares `look_up_teams`."""
    if (owner := labels.get("owner", "")) in ("", "unknown"):
        return None, True
    team = config.report.team_of(owner)
    return team, bool(team) or not (config.report.team_label or config.report.slurm_jobs)


def look_up_teams(config: Config, alerts: Sequence[Labels]) -> list[str | None]:
    """Each alert's team, by its pod's labels or its job's account. Raises Failure."""
    try:
        return _LOOK_UP.run(config, alerts)
    except Failure as failure:
        raise Failure(f"some wait for their teams to be looked up: {failure.cause}", failure.fix) from None


def _teams(config: Config, alerts: Sequence[Labels]) -> list[str | None]:
    from gputally.query.client import Client
    from gputally.reports.accounts import Accounts
    from gputally.reports.teams import Teams
    from gputally.usage.fetch import Fetcher, Index
    from gputally.usage.grid import Grid
    from gputally.usage.kubernetes_labels import label_workloads
    from gputally.usage.model import POD
    from gputally.usage.tables import WorkloadRow

    rows = [
        WorkloadRow(
            cluster=labels.get("cluster", ""),
            owner_kind=labels.get("owner_kind", ""),
            owner=labels["owner"],
            workload=labels.get("workload", ""),
            host="",
        )
        for labels in alerts
    ]
    if config.report.team_label and (pods := [row for row in rows if row.owner_kind == POD]):
        now = time.time()
        with Client(config.prometheus) as client:
            feed = Fetcher(client, Grid(now - _LABEL_SECONDS, now), "", Index())
            label_workloads(feed, config.report.team_label, pods)
    accounts, teams = Accounts(config.report.slurm_jobs), Teams(config.report)
    return [teams.place(accounts.looked_up(row)) for row in rows]
