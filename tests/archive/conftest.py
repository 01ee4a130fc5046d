import uuid

import pytest

from tests.rigs.hub import Hub, one_worker


@pytest.fixture(scope="module")
def module_hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub")) as started, one_worker(started):
        yield started


@pytest.fixture
def hub(module_hub):
    module_hub.reset()
    return module_hub


@pytest.fixture
def repo():
    return f"acme/{uuid.uuid4().hex}"
