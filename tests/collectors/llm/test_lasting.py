"""A discovered server that is meant to stay reads down for a day after it ends, through our restarts."""

import os

import pytest

from gputally.collectors import llm
from gputally.collectors.llm import lasting
from gputally.common.findings import Level
from gputally.sources.llm import lifetimes
from gputally.sources.llm.lifetimes import Lifetime, lifetime_at_start
from tests.rigs.machine import Machine

CONTAINER = f"/system.slice/docker-{'ab' * 32}.scope"


@pytest.mark.parametrize(
    ("cgroup", "swappers", "expected"),
    [
        ("/system.slice/llama.service", set(), Lifetime.LASTING),
        (CONTAINER, set(), Lifetime.LASTING),
        (CONTAINER, {os.getpid()}, Lifetime.JOB),
        ("/system.slice/slurmstepd.scope/job_7/step_0", set(), Lifetime.JOB),
        ("/user.slice/user-1000.slice/session-3.scope", set(), Lifetime.BY_HAND),
    ],
)
def test_a_service_or_container_is_meant_to_stay(tmp_path, cgroup, swappers, expected):
    machine = Machine(tmp_path)
    machine.process(50, cgroup=cgroup)
    assert lifetime_at_start(machine.config().host.procfs, 50, swappers) is expected


def test_it_reads_down_and_fails_check_until_it_is_back_or_a_day_has_passed(watch, llama, monkeypatch):
    monkeypatch.setattr(lifetimes, "LASTING_AFTER_SECONDS", 0)
    monkeypatch.setitem(llm.FORGET_SECONDS, "discovered", 0)
    first = watch(discover=True)
    server = first.procfs.show(llama())
    first.until_state("up")
    first.close()
    server.kill()  # as in a reboot

    second = watch(discover=True, store=first.store)
    second.until_state("down", backend=server.address, engine="llama.cpp")
    assert second.fresh().value("llm_up") == 0
    assert [finding.level for finding in llm.check(second.config)] == [Level.FAILED]

    server.start()
    second.procfs.show(server)
    server.complete(9)
    second.until(lambda _: second.tokens() == server.served)
    assert [finding.level for finding in llm.check(second.config)] == [Level.OK]

    server.kill()
    second.until_state("down")
    assert second.fresh().value("llm_up") == 0
    monkeypatch.setattr(lasting, "HOLD_SECONDS", 0)
    second.until(lambda scrape: not scrape.samples("llm_up"))
    assert [finding.level for finding in llm.check(second.config)] == [Level.ABSENT]
