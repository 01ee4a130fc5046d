import pytest

from tests.rigs.hub import Hub, one_worker
from tests.sources.jobs.fleet import Fleet


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub")) as started, one_worker(started):
        yield started


@pytest.fixture
def fleet(hub):
    return Fleet(hub)
