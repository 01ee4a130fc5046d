from dataclasses import replace

import pytest

from gputally.common.child_call import ChildCall, ChildTimedOut
from gputally.common.errors import Failure

CALL = ChildCall(module="os", function="getenv", returns=str, seconds=60, subject="It", fix="try again")


def test_the_function_gets_its_arguments_and_environment():
    assert CALL.run("COLOUR", environment={"COLOUR": "red"}) == "red"


def test_a_failure_comes_back_with_its_cause_and_fix(tmp_path):
    with pytest.raises(Failure) as raised:
        replace(CALL, module="gputally.common.files", function="read_text").run(tmp_path / "gone")
    assert raised.value.cause == f"Cannot read {tmp_path / 'gone'} (no such file or directory)"
    assert raised.value.fix == "check its path and permissions"


def test_any_other_exception_is_a_failure_too():
    with pytest.raises(Failure, match=r"failed unexpectedly \(ZeroDivisionError"):
        replace(CALL, module="operator", function="truediv").run(1, 0)


def test_a_child_that_dies_gives_its_status():
    with pytest.raises(Failure, match="It ended with status 3: try again"):
        replace(CALL, function="_exit").run(3)


def test_a_child_that_hangs_is_killed_at_its_deadline():
    with pytest.raises(ChildTimedOut, match="It took over 200ms: try again"):
        replace(CALL, module="signal", function="pause", seconds=0.2).run()
