import uuid

import pytest


@pytest.fixture
def repo():
    return f"acme/{uuid.uuid4().hex}"
