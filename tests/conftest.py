import pytest
from hypothesis import HealthCheck, settings

from tests.rigs.user import User

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def user(tmp_path):
    with User(tmp_path / "home") as isolated:
        yield isolated
