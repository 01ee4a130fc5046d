import pytest

from gputally.sources.gpu import amd
from tests.rigs.machine import Clock, Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    made_up = Machine(tmp_path / "machine")
    monkeypatch.setenv("PATH", str(made_up.bin))
    monkeypatch.setattr(amd, "ROCM_FOLDER", str(made_up.bin))
    return made_up


@pytest.fixture
def clock():
    return Clock()
