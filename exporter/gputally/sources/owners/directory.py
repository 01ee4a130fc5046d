"""Answers who each process belongs to and who has reserved each card, without waiting for a slow source."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from gputally.common.findings import Finding, Level
from gputally.config import Config
from gputally.series import clean_label
from gputally.sources.owners.assignments import Cards
from gputally.sources.owners.cgroups import Placement, cgroup_root
from gputally.sources.owners.lookups import Lookups, Pending
from gputally.sources.owners.model import UNKNOWN, UNNAMED_POD, Holder, Owner, Reservation
from gputally.sources.owners.names import find_account, find_container, find_pod
from gputally.sources.owners.processes import ProcessStatus, process_identity, read_placement, read_status
from gputally.sources.owners.schedulers import Schedulers
from gputally.sources.owners.slurm import job_holder
from gputally.sources.owners.units import runs_for_a_user

MAX_REREAD_SECONDS = 30.0  # a process may be moved, drop its privileges or run another program
FORGET_SECONDS = 60.0

_UNKNOWN_HOLDER = Holder(UNKNOWN)
_HIDDEN = "a process on a GPU is hidden from {host.procfs} or has just ended, so its owner is unknown"
_NO_POD = "a pod on a GPU has no folder that can be read in {owners.pod_logs}, so its namespace is unknown"
_NO_CONTAINER = "the name of a container on a GPU cannot be read, so its owner is `unnamed`"
_NO_USER = "a user of a GPU has no name here, so their uid is used as the owner"
_FIXES = {
    _HIDDEN: "in a container, share the host's PID namespace; under hidepid, run as root",
    _NO_POD: "run as root, with the host's folder mounted at owners.pod_logs",
    _NO_CONTAINER: "run as root or with CAP_DAC_READ_SEARCH, and check owners.docker_data or podman_data",
    _NO_USER: "in a container, mount the host's /etc/passwd, set owners.passwd_file and restart gputally",
}


class _CachedHolder(NamedTuple):
    """A cached holder of one pid."""

    identity: tuple[int, int] | None
    holder: Holder
    gap: str  # what could not be found out: a key of _FIXES, or empty
    first_seen: float
    good_until: float


class OwnerDirectory:
    """Looks up and caches holders and reservations. Not thread-safe."""

    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self._config, self._clock = config, clock
        self._procfs = config.host.procfs
        self._cgroup_root = cgroup_root(config)
        self._own_placement = read_placement(self._procfs, "self")
        self._lookups = Lookups(clock)
        self._schedulers = Schedulers(config, clock)
        self._known: dict[int, _CachedHolder] = {}
        self._swept = clock()

    def holders(self, pids: Iterable[int]) -> dict[int, Holder]:
        """The holder of each pid."""
        now = self._clock()
        holders = {}
        for pid in pids:
            known, identity = self._known.get(pid), process_identity(self._procfs, pid)
            if known is None or known.identity != identity or now >= known.good_until:
                known = self._known[pid] = self._read(pid, identity, known, now)
            holders[pid] = known.holder
        if now - self._swept >= FORGET_SECONDS:
            self._swept = now
            recent = now - FORGET_SECONDS
            self._known = {pid: known for pid, known in self._known.items() if known.good_until > recent}
        return holders

    def reservations(self, cards: Cards) -> Sequence[Reservation]:
        return self._schedulers.reservations(cards)

    def findings(self) -> Sequence[Finding]:
        gaps = sorted({known.gap for known in self._known.values() if known.gap})
        paths = {"host": self._config.host, "owners": self._config.owners}
        return [
            *self._schedulers.findings(),
            *(Finding(Level.WARNING, "owners", gap.format_map(paths), _FIXES[gap]) for gap in gaps),
        ]

    def close(self) -> None:
        self._schedulers.close()

    def _read(
        self, pid: int, identity: tuple[int, int] | None, before: _CachedHolder | None, now: float
    ) -> _CachedHolder:
        # The cgroup first: a process that has since ended is no longer in its own.
        placement, status = read_placement(self._procfs, pid), read_status(self._procfs, pid)
        if status is None or status.ended:
            if (
                before
                and before.identity
                and identity in (None, before.identity)
                and now < before.good_until + 5
            ):
                # The driver lists a process for a moment after its end.
                return before._replace(identity=identity, good_until=now + 5)
            if status is None:
                return _CachedHolder(None, _UNKNOWN_HOLDER, _HIDDEN, now, now + MAX_REREAD_SECONDS)
        first_seen = before.first_seen if before and before.identity == identity else now
        try:
            holder, gap = self._holder(pid, placement, status)
        except Pending:
            return _CachedHolder(identity, _UNKNOWN_HOLDER, "", now, now)
        # Read a young process again sooner, since most changes come early in its life.
        return _CachedHolder(
            identity, holder, gap, first_seen, now + min(now - first_seen, MAX_REREAD_SECONDS)
        )

    def _holder(self, pid: int, placement: Placement, status: ProcessStatus) -> tuple[Holder, str]:
        """A process's holder, and what could not be found out about it. Raises Pending."""
        owners, command = self._config.owners, clean_label(status.command)
        # Our own pod, container or service is no owner: on a host that is one container, everyone is in it.
        beside_us = placement == self._own_placement
        if placement.pod_uid:
            if pod := self._lookups.get(find_pod, owners.pod_logs, placement.pod_uid):
                return Holder(Owner("kubernetes", clean_label(pod.namespace)), clean_label(pod.name)), ""
            if not beside_us:
                return Holder(UNNAMED_POD, command), _NO_POD
        if placement.slurm_job:
            if holder := self._schedulers.jobs.get(placement.slurm_job):
                return holder, ""
            user, gap = self._user(status.uid if placement.uid is None else placement.uid)
            return job_holder(user, placement.slurm_job), gap
        if placement.container_id or placement.container_name:
            if name := placement.container_name or self._lookups.get(
                find_container, owners, placement.container_id, placement.uid
            ):
                return Holder(Owner("container", clean_label(name)), command), ""
            if not beside_us:
                workload = f"{command} in {placement.container_id[:12]}"
                return Holder(Owner("container", "unnamed"), workload), _NO_CONTAINER
        if (
            placement.service
            and not beside_us
            and not runs_for_a_user(self._procfs, self._cgroup_root, placement.service, pid, status.uid)
        ):
            return Holder(Owner("service", clean_label(placement.service)), command), ""
        user, gap = self._user(status.uid)
        return Holder(Owner("user", user), command), gap

    def _user(self, uid: int) -> tuple[str, str]:
        account = self._lookups.get(find_account, self._config.owners.passwd_file, uid)
        return (clean_label(account.name), "") if account else (str(uid), _NO_USER)
