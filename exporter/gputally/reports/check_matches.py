"""The lines of `check prometheus` that show what each rate, price and team setting matches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gputally.common.findings import Finding, Level
from gputally.common.text import counted, listed
from gputally.config.rates import Rate, matches
from gputally.config.report import DEFAULT_PRICE, ReportConfig
from gputally.reports.attribution import Attribution
from gputally.reports.regroup import workloads_of
from gputally.reports.sacct import read_jobs
from gputally.usage.model import Place
from gputally.usage.tables import DayUsage


def check_sacct(config: ReportConfig) -> Iterator[Finding]:
    """Say what sacct's files hold. Raises UsageFailure for a file that cannot be read."""
    if config.slurm_jobs:
        jobs = read_jobs(config.slurm_jobs)
        accounts = sorted({job.account for own in jobs.values() for job in own if job.account})
        count = counted(len(jobs), "job id")
        yield Finding(Level.OK, "report.slurm_jobs", f"has {count}, of {listed(accounts) or 'no account'}")


class Matches:
    def __init__(self, config: ReportConfig, day: DayUsage) -> None:
        attribution = Attribution(config)
        self._config, self._day = config, attribution.of(day)
        self._places: defaultdict[Rate | None, set[Place]] = defaultdict(set)
        for row in (*day.gpus, *day.unlisted_gpus):
            place = Place(row.cluster, row.host, row.gpu_model)
            self._places[attribution.prices.rate_at(day, place)].add(place)

    def has_rate(self, cluster: str, gpu_model: str, price: float) -> bool:
        places = (
            place for rate, own in self._places.items() if rate and rate.price == price for place in own
        )
        return any((place.cluster, place.gpu_model) == (cluster, gpu_model) for place in places)

    def findings(self) -> Iterator[Finding]:
        config, day = self._config, self._day
        for rate in config.rates:
            gpus = (f"{place.gpu_model or 'GPUs'} on {place.host}" for place in self._places[rate])
            nothing = "prices no GPU" if rate.holds_on(day.day) else "does not hold today"
            yield _found(f"rate {rate}", "prices", gpus, nothing)
        taken = {DEFAULT_PRICE, *(config.price_key(row.gpu_model) for row in day.totals)}
        for key in config.prices:
            if key not in taken:
                yield Finding(Level.ABSENT, f"price `{key}`", "is that of no GPU model in the last hour")
        owners = {row.owner for row in day.owners}
        for team, patterns in config.teams.items():
            for pattern in patterns:
                own = (owner for owner in owners if matches(owner, pattern) and config.team_of(owner) == team)
                yield _found(f"team {team}, `{pattern}`", "has", own, "has no owner in the last hour")
        others = defaultdict[str | None, set[str]](set)
        for held in workloads_of(day) if config.has_teams else ():
            if config.team_of(held.owner) is None:
                others[held.team].add(held.owner)
        for other, names in sorted(others.items(), key=lambda pair: pair[0] or ""):
            yield _found(f"team {other}, by label or account" if other else "no team", "has", names, "")


def _found(subject: str, verb: str, names: Iterable[str], nothing: str) -> Finding:
    found = sorted(names)
    return (
        Finding(Level.OK, subject, f"{verb} {listed(found, 5)}")
        if found
        else Finding(Level.ABSENT, subject, nothing)
    )
