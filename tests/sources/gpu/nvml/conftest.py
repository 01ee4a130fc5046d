import contextlib

import pytest

from tests.rigs.gpu_ledger import Host


@pytest.fixture
def host(tmp_path):
    """`host(gpus=2, util=40)` gives the real reader and ledger on a simulated driver, once in a test."""
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Host(tmp_path, **settings))
