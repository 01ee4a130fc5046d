import contextlib

import pytest

from gputally.collectors import llm
from tests.rigs.backends import StandIn, Watcher
from tests.rigs.llama import LlamaServer, Pace


@pytest.fixture
def stack():
    with contextlib.ExitStack() as held:
        yield held


@pytest.fixture
def watch(tmp_path, stack, monkeypatch):
    monkeypatch.setattr(llm, "SCAN_SECONDS", 0)
    return lambda *backends, **options: stack.enter_context(Watcher(tmp_path, *backends, **options))


@pytest.fixture
def llama(tmp_path, stack):
    return lambda *flags, **options: stack.enter_context(LlamaServer(tmp_path, *flags, **options))


@pytest.fixture
def stand_in(stack):
    return lambda routes, **options: stack.enter_context(StandIn(routes, **options))


@pytest.fixture
def pace(tmp_path):
    return Pace(tmp_path)
