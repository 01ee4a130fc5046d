import pytest

from tests.sources.jobs.fleet import Fleet


@pytest.fixture
def fleet(hub):
    return Fleet(hub)
