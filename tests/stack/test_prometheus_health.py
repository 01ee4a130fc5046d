"""What `up`'s collectors say while Prometheus does not answer."""

import socket
import time
from types import SimpleNamespace

import pytest

from gputally.common.errors import Failure
from gputally.common.findings import Level
from gputally.config import Config, PrometheusConfig
from gputally.ledger.store import MetricStore
from gputally.stack.boxes.read import encoded_boxes
from gputally.stack.notify.alerts import AlertsCollector
from gputally.stack.prometheus_health import PrometheusHealth

OURS = SimpleNamespace(started=True, trouble=None, log_file="prometheus.log")
ELSEWHERE = "start it, or name the right address with --prometheus or prometheus.url"


@pytest.fixture
def refusing():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield PrometheusConfig(url=f"http://127.0.0.1:{unheard.getsockname()[1]}")


def findings(server, local, state_dir):
    config = Config(prometheus=server, state_dir=state_dir)
    found = []
    for collector in (
        PrometheusHealth(server, local),
        AlertsCollector(config, MetricStore(time.monotonic), local),
    ):
        found += [(one.subject, one.level, one.fix) for one in collector.collect()]
        collector.close()
    return found


def test_our_own_server_is_one_failure_whose_fix_names_no_address(refusing, tmp_path):
    assert findings(refusing, OURS, tmp_path) == [
        ("prometheus", Level.FAILED, "if this lasts, see prometheus.log"),
        ("alerts", Level.WARNING, ""),
    ]


def test_another_server_may_have_the_wrong_address(refusing, tmp_path):
    assert findings(refusing, None, tmp_path)[0] == ("prometheus", Level.FAILED, ELSEWHERE)


@pytest.mark.parametrize(("ours", "fix"), [(True, ""), (False, ELSEWHERE)])
def test_the_reader_of_boxes_blames_only_the_address_of_another_server(refusing, ours, fix):
    with pytest.raises(Failure, match="Cannot reach Prometheus") as raised:
        encoded_boxes(refusing, ours)
    assert raised.value.fix == fix
