import contextlib

import pytest

from gputally.sources.owners.directory import OwnerDirectory
from tests.rigs.machine import Clock, Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def open_directory(machine, clock):
    with contextlib.ExitStack() as stack:
        yield lambda **owners: stack.enter_context(
            contextlib.closing(OwnerDirectory(machine.config(**owners), clock))
        )
