import pytest

from tests.rigs.history import HeadOnlyPrometheus, VictoriaMetrics, client_of, write


@pytest.fixture(
    scope="module", params=[HeadOnlyPrometheus, VictoriaMetrics], ids=["prometheus", "victoria-metrics"]
)
def server(request, tmp_path_factory, history):
    """A real server that holds the module's `history`."""
    with request.param(tmp_path_factory.mktemp("server")) as started:
        write(started, history)
        yield started


@pytest.fixture(scope="module")
def client(server):
    with client_of(server) as connected:
        yield connected
