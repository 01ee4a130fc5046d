"""Makes a recording: reads the cards beside nvidia-smi, runs the load if asked, and saves it all masked."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from gputally import __version__
from gputally.collectors.gpu.recording.compare import Verdict, compare, verdict
from gputally.collectors.gpu.recording.file import Cgroup, Recording, Round, write_recording
from gputally.collectors.gpu.recording.load import DEADLINE_SECONDS, Load, free_card, judge
from gputally.collectors.gpu.recording.mask import Mask
from gputally.collectors.gpu.recording.session import RecordingSession
from gputally.collectors.gpu.sampler import DRIVER_HUNG
from gputally.common.blocking import BlockingCall, run_together
from gputally.common.errors import Failure, as_failure
from gputally.common.findings import Finding, Level
from gputally.config import Config
from gputally.ledger.gpu.counters import Observation
from gputally.sources.gpu.nvidia import WSL_FOLDER
from gputally.sources.gpu.nvidia_smi import query_cards
from gputally.sources.gpu.nvidia_smi_output import SmiCard
from gputally.sources.gpu.nvml.tape import Recorder
from gputally.sources.gpu.tools import Tool
from gputally.sources.owners.cgroups import parse_cgroups
from gputally.sources.owners.directory import OwnerDirectory
from gputally.sources.small_files import text_of

COMPARED_ROUNDS = 6
ROUND_SECONDS = 1.0
HUNG_SECONDS = 30.0


def record(config: Config, path: Path, *, load: bool) -> Iterator[Finding]:
    """Run the checks, and save the recording at `path`. Raises Failure if there is nothing to record."""
    results = []
    with closing(OwnerDirectory(config)) as owners:
        host = _Host(config, owners)
        with host.recorder.installed(), closing(host.session):
            try:
                first = host.round()
            except Failure as failure:
                raise Failure(f"Nothing was recorded, as {failure.cause}", failure.fix) from None
            if not first:
                raise Failure("Nothing was recorded, as NVML lists no card", "run this on a host with one")
            for finding in _checks(host, first, load=load):
                results.append(finding)
                yield finding
    write_recording(path, host.masked(results))
    calls = sum(len(answers) for each in host.rounds for answers in each.answers.values())
    yield Finding(Level.OK, "recording", f"{path} has {calls} calls, with names masked. Nothing was sent")


class _Host:
    """Reads the cards a round at a time, and keeps everything that goes into the recording."""

    def __init__(self, config: Config, owners: OwnerDirectory) -> None:
        self.owners, self.recorder, self.session = owners, Recorder(), RecordingSession()
        self.rounds: list[Round] = []
        self._procfs = config.host.procfs
        self._cgroups: dict[int, str] = {}
        self._started: float | None = None

    def round(self) -> list[Observation]:
        """Wait until the next round is due, and take it. Raises Failure."""
        if self._started is not None:
            time.sleep(max(0.0, self._started + self.rounds[-1].seconds + ROUND_SECONDS - time.monotonic()))
        seconds = 0.0 if self._started is None else time.monotonic() - self._started
        self._started = self._started or time.monotonic()
        reading = BlockingCall(partial(self.session.read, seconds))
        run_together([reading], HUNG_SECONDS)
        if not (outcome := reading.take()):
            raise Failure(DRIVER_HUNG.cause, DRIVER_HUNG.fix)
        if outcome.error:
            raise as_failure("NVML", outcome.error)
        observations = outcome.value or []
        pids = {each.pid for _, card, _ in observations if card for each in card.processes or ()}
        for pid in pids - self._cgroups.keys():
            self._cgroups[pid] = text_of(f"{self._procfs}/{pid}/cgroup")
        owners = {pid: holder.owner for pid, holder in self.owners.holders(pids).items()}
        self.session.count(observations, owners)
        self.rounds.append(Round(seconds, self.recorder.take(), owners))
        return observations

    def masked(self, results: list[Finding]) -> Recording:
        mask = Mask()
        return Recording(
            format="gputally recording 1",
            version=__version__,
            results=[f"{each.subject}: {each.text}" for each in results if isinstance(each, Verdict)],
            rounds=[mask.round(each) for each in self.rounds],
            totals=mask.totals(self.session.totals()),
            cgroups=[
                Cgroup(mask.cgroup(text), parse_cgroups(text).known_fields())
                for text in dict.fromkeys(filter(None, self._cgroups.values()))
            ],
        )


def _checks(host: _Host, first: list[Observation], *, load: bool) -> Iterator[Finding]:
    """The findings. A failure ends them, and leaves the rounds so far to be saved."""
    subject = "gpu (NVML)"
    try:
        ours = list(first)
        theirs: list[SmiCard] = []
        tool = Tool("nvidia-smi", WSL_FOLDER)
        asking = BlockingCall(partial(query_cards, tool))
        error = None
        for _ in range(COMPARED_ROUNDS):
            if tool.path():
                run_together([asking], ROUND_SECONDS / 2)
            ours += host.round()
            if outcome := asking.take():
                theirs, error = [*theirs, *(outcome.value or {}).values()], outcome.error
        if theirs:
            yield from compare(ours, theirs)
        else:
            cause = as_failure("nvidia-smi", error).cause if error else "is missing or does not answer"
            yield Finding(
                Level.FAILED, "nvidia-smi", f"{cause}, so nothing was compared", "run it to see why"
            )
        if load:
            subject = "load"
            yield from _under_load(host, ours)
    except Failure as failure:
        yield Finding.from_failure(Level.FAILED, subject, failure)


def _under_load(host: _Host, seen: list[Observation]) -> Iterator[Finding]:
    layout = {each.identity: each.reading.instances if each.reading else () for each in seen}
    card = free_card(seen, host.owners.reservations(list(layout.items())))
    before, until = host.session.totals(), time.monotonic() + DEADLINE_SECONDS
    with closing(Load(card)) as load:
        running = BlockingCall(load.run)
        running.start()
        while running.running and time.monotonic() < until:
            host.round()
        owner = host.owners.holders([load.pid])[load.pid].owner
        outcome = running.take()
    if outcome is None:
        yield verdict(f"load on GPU {card.index}", False, f"it did not end in {DEADLINE_SECONDS:g} s")
    elif outcome.error:
        raise as_failure("the load", outcome.error)
    else:
        yield from judge(card, owner, outcome.value or 0.0, before, host.session.totals())
