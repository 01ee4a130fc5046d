import resource
import signal

import psutil
import pytest
from hypothesis import HealthCheck, settings

from tests.rigs.browser import Browser
from tests.rigs.hub import Hub, one_worker
from tests.rigs.user import User

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("whole", "demo", "stack", "archive"))


@pytest.fixture
def user(tmp_path):
    with User(tmp_path / "home") as isolated:
        yield isolated


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        yield started


@pytest.fixture(scope="module")
def module_hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub")) as started, one_worker(started):
        yield started


@pytest.fixture
def hub(module_hub):
    module_hub.reset()
    return module_hub


@pytest.fixture
def capped():
    """For a test of a limit: an allocation past 400 MiB more fails. The suite's time-out caps its time."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + (400 << 20), before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)
