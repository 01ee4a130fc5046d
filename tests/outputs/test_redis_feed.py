"""SOLLOL's feed, read by SOLLOL's own subscriber from a real Redis."""

import importlib.util
import json
import subprocess
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis

from gputally.collectors import Context
from gputally.common.errors import UsageFailure
from gputally.common.findings import Level
from gputally.config import Config
from gputally.config.load import load_config
from gputally.config.outputs import OutputsConfig, RedisConfig
from gputally.ledger.gpu.current import MIB, current_gpus
from gputally.ledger.llm.samples import BackendStatus
from gputally.ledger.store import MetricStore
from gputally.outputs import redis_feed
from gputally.series import gpus
from gputally.sources.llm.readings import BackendReading, ModelReading, State
from tests.rigs import nvml
from tests.rigs.ollama import Ollama
from tests.rigs.programs import Program, free_port, missing, require, wait_until

NODE = "gpu1:11500"


class Redis(Program):
    def __init__(self, folder, port, *flags):
        command = [require("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", *flags]
        super().__init__(command, folder / f"redis-{time.time_ns()}.log", cwd=folder)
        self.port = port
        self.wait_until(lambda: "Ready to accept" in self.output)

    def client(self, **options):
        return redis.Redis("127.0.0.1", self.port, decode_responses=True, **options)


def sollol_sees(port, node):
    """The package as a whole needs much that is not installed, so its subscriber is loaded alone."""
    package = importlib.util.find_spec("sollol") or missing("sollol is not installed: ./scripts/test gets it")
    path = Path(package.origin).with_name("gpu_redis_subscriber.py")
    spec = importlib.util.spec_from_file_location("subscriber", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    pool = SimpleNamespace(_lock=threading.Lock(), stats={"node_performance": {node: {}}})
    subscriber = module.GPURedisSubscriber(pool, "127.0.0.1", port)
    assert subscriber.connect()
    subscriber.poll_gpu_stats()
    subscriber.redis_client.close()
    return pool.stats["node_performance"][node]


def test_sollol_reads_our_values_from_a_redis_that_starts_late_and_restarts(user, tmp_path):
    port = free_port()
    with Ollama(tmp_path) as ollama:
        node = f"gpu1:{ollama.address.partition(':')[2]}"
        flags = (
            "--redis-host",
            "127.0.0.1",
            "--redis-port",
            str(port),
            "--node-id",
            node,
            "--interval",
            "0.3",
        )
        exporter = user.serve(*flags, "--verbose", env=nvml.simulated(gpus=2, util="90,0", hidden="0:2048"))
        scrape = exporter.scrape_until(
            lambda scrape: scrape.value("collector_up", collector="redis") == 0 and scrape.total("llm_up")
        )
        with Redis(tmp_path, port):
            seen = wait_until(lambda: sollol_sees(port, node))  # while Ollama is idle
            reserved = (scrape.value("gpu_memory_reserved_bytes", gpu=0) or 0) / MIB
            assert seen == {
                "gpu_vendor": "nvidia",
                "gpu_model": nvml.MODEL,
                "gpu_total_mem": 80 * 1024,
                "gpu_used_mem": 2048,
                "gpu_free_mem": 78 * 1024 - reserved,
                "gpu_utilization": 90,
                "gpu_temperature": scrape.value("gpu_temperature_celsius", gpu=0),
            }
        ollama.load("tiny")  # on the CPU
        with Redis(tmp_path, port) as server, server.client() as client:
            wait_until(lambda: sollol_sees(port, node).get("gpu_vendor") == "none")
            assert "CPU-only" in json.loads(client.get(f"sollol:gpu:{node}"))["note"]
            ollama.kill()
            wait_until(lambda: sollol_sees(port, node) == seen)
            assert sorted(client.keys()) == [f"sollol:gpu:{node}", "sollol:gpu:stats"]
            assert 0 < client.ttl(f"sollol:gpu:{node}") <= 120
            ((_, entry),) = client.xrevrange("sollol:gpu:stats", count=1)
    assert entry.keys() == {"vendor", "gpus", "timestamp", "node_id"}
    assert [gpu["utilization_percent"] for gpu in json.loads(entry["gpus"])] == [90, 0]
    assert abs(float(entry["timestamp"]) - time.time()) < 600


def book_with(*found):
    """Each card is its vendor, index and gauges."""
    store = MetricStore(lambda: 0.0)
    for vendor, index, gauges in found:
        labels = (str(index), f"{vendor}-{index}", f"{vendor} card")
        info = (gpus.GPU_INFO, (*labels, vendor, "1", "bus"), 1)
        store.set_gauges(labels[1], [info, *((metric, labels, value) for metric, value in gauges.items())])
    return store


def ollama(*vram, name="127.0.0.1:11500", state=State.UP):
    models = tuple(ModelReading(name=str(size), gpu_memory_bytes=size) for size in vram)
    return BackendStatus("default", name, "ollama", BackendReading(state, models=models))


def test_every_vendors_cards_are_published_and_an_unknown_field_is_left_out():
    memory = {gpus.GPU_MEMORY_CAPACITY: 16384.0 * MIB, gpus.GPU_MEMORY_USED: 1000.4 * MIB}
    store = book_with(
        ("intel", 0, {gpus.GPU_TEMPERATURE: 40.6}), ("amd", 0, memory | {gpus.GPU_UTILIZATION: 0.29})
    )
    assert redis_feed.message(current_gpus(store.gauges()), [], NODE, 5.5) == {
        "vendor": "amd",
        "timestamp": 5.5,
        "node_id": NODE,
        "gpus": [
            {
                "index": 0,
                "name": "amd card",
                "memory_total_mb": 16384,
                "memory_free_mb": 15384,
                "memory_used_mb": 1000,
                "utilization_percent": 29,
            },
            {"index": 1, "name": "intel card", "temperature_c": 41},
        ],
    }


@pytest.mark.parametrize(
    ("backend", "vendor"),
    [
        (ollama(), "nvidia"),
        (ollama(state=State.DOWN), "nvidia"),
        (ollama(0, 5), "nvidia"),
        (ollama(None), "nvidia"),
        (ollama(0, name="127.0.0.1:11434"), "nvidia"),
        (ollama(0, name="gpu2:11500"), "nvidia"),
        (ollama(0, 0), "none"),
        (ollama(0, name=NODE), "none"),
    ],
)
def test_only_this_nodes_ollama_with_every_model_on_the_cpu_hides_the_gpus(backend, vendor):
    sent = redis_feed.message(current_gpus(book_with(("nvidia", 0, {})).gauges()), [backend], NODE, 0)
    assert (sent["vendor"], len(sent["gpus"]), "note" in sent) == (vendor, vendor != "none", vendor == "none")


def feed(url, store=None, warmed_up=(), **settings):
    config = Config(outputs=OutputsConfig(redis=RedisConfig(url=url, node_id=NODE, **settings)))
    collectors = {"llm": SimpleNamespace(latest=tuple)}
    store = store or book_with(("nvidia", 0, {}))
    return redis_feed.create(Context(config, store, collectors=collectors, warmed_up=set(warmed_up))), config


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("redis")
    key, certificate, tls_port = folder / "key.pem", folder / "cert.pem", free_port()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis"
    subprocess.run(
        [
            require("openssl"),
            *request.split(),
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-keyout",
            key,
            "-out",
            certificate,
        ],
        check=True,
        capture_output=True,
    )
    tls = (
        "--tls-port",
        tls_port,
        "--tls-cert-file",
        certificate,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    )
    with Redis(folder, free_port(), "--requirepass", "hunter/2", *tls) as server:
        server.url = f"redis://:hunter%2F2@127.0.0.1:{server.port}"
        server.tls_url = f"rediss://:hunter%2F2@127.0.0.1:{tls_port}/1?ssl_ca_certs={certificate}"
        yield server


def test_a_password_and_tls_work_and_a_long_interval_does_not_outlive_the_key(locked):
    publisher, config = feed(locked.tls_url, interval=300.0)
    for (finding,) in (publisher.collect(), redis_feed.check(config)):
        assert finding.level is Level.OK
        assert "hunter" not in str(finding)
    assert locked.client(password="hunter/2", db=1).ttl(f"sollol:gpu:{NODE}") > 300


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("%2F2", "3", "password is missing or wrong"),
        ("?ssl_ca_certs", "?colour", "an option"),
        ("/1?", "/99?", "refused"),
    ],
)
def test_a_url_that_does_not_work_is_one_finding_without_the_password(locked, old, new, text):
    publisher, config = feed(locked.tls_url.replace(old, new))
    for (finding,) in (publisher.collect(), redis_feed.check(config)):
        assert finding.level is Level.FAILED
        assert text in finding.text
        assert "hunter" not in str(finding)


def test_the_stream_keeps_about_1000_entries(locked):
    publisher, _ = feed(f"{locked.url}/2")
    for _ in range(1300):
        publisher.collect()
    assert 1000 <= locked.client(password="hunter/2", db=2).xlen("sollol:gpu:stats") <= 1200


def test_no_gpu_is_published_only_once_the_driver_has_listed_its_cards(locked):
    client = locked.client(password="hunter/2", db=3)
    feed(f"{locked.url}/3", book_with())[0].collect()
    assert client.keys() == []
    feed(f"{locked.url}/3", book_with(), {"gpu"})[0].collect()
    sent = json.loads(client.get(f"sollol:gpu:{NODE}"))
    assert (sent["vendor"], sent["gpus"], "note" in sent) == ("none", [], False)


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ('url: "redis://:hunter/2@host"', "percent-encoded"),
        ('url: "redis://me:12?hunter@host"', "percent-encoded"),
        ('url: "http://host"', "not a Redis address"),
        ("url: host, node_id: stats", "not HOST:PORT"),
        ("url: host, interval: 1ms", "between 100ms and 7d"),
    ],
)
def test_a_wrong_setting_is_refused_without_its_password(tmp_path, setting, advice):
    (tmp_path / "config.yml").write_text(f"outputs: {{redis: {{{setting}}}}}")
    with pytest.raises(UsageFailure, match=advice) as refused:
        load_config(tmp_path / "config.yml")
    assert "hunter" not in str(refused.value)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [(["--node-id", "gpu1:11434"], "--redis-host"), (["--redis-host", "a:1"], "use --redis-port")],
)
def test_the_scripts_flags_are_refused_where_they_are_incomplete(user, flags, advice):
    assert advice in user.fails("serve", *flags, status=2)
