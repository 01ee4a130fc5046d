import os
from pathlib import Path

import pytest

from gputally.common.errors import Failure
from gputally.sources.gpu import tools
from gputally.sources.gpu.tools import Tool
from tests.rigs.programs import wait_until


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


@pytest.mark.parametrize(
    ("script", "cause"),
    [("exec yes", "prints more than the limit of 4 MiB"), ("echo no; exit 9", "fails with exit status 9")],
)
@pytest.mark.usefixtures("capped")
def test_a_tool_that_floods_or_fails_is_one_error(machine, script, cause):
    machine.tool("smi", script)
    with pytest.raises(Failure, match=cause):
        Tool("smi").run()


@pytest.mark.parametrize("script", ["sleep 600", "while :; do echo; sleep 0.1; done", "exec >&-; sleep 600"])
def test_a_tool_that_never_ends_is_given_up_on(machine, script):
    machine.tool("smi", script)
    with pytest.raises(Failure, match=r"does not answer within 0\.5 s"):
        Tool("smi", timeout=0.5).run()


def test_a_tool_that_has_printed_enough_is_ended_with_its_children(machine):
    machine.tool("smi", "sleep 600 & echo $$ $!; wait")
    descriptors = len(os.listdir("/proc/self/fd"))
    pids = Tool("smi").run(enough=lambda text: text.endswith("\n")).split()
    assert len(pids) == 2
    wait_until(lambda: not any(map(is_running, pids)), "the tool and its child to end")
    assert len(os.listdir("/proc/self/fd")) <= descriptors


@pytest.mark.parametrize(
    "cell",
    [
        "N/A",
        "[N/A]",
        "[Not Supported]",
        "[Insufficient Permissions]",
        "N/A (Secondary die)",
        "",
        "nan",
        "-5",
        "1e999",
        None,
        True,
        [1],
        {"value": "N/A"},
    ],
)
def test_every_form_of_a_missing_value_is_unknown_and_never_zero(cell):
    assert tools.number(cell) is None


def test_a_percentage_above_a_hundred_is_garbage():
    assert (tools.ratio("100 %"), tools.ratio("65535")) == (1.0, None)
