"""From a GPU's time and energy to the models that held it."""

import json
import time

import psutil
import pytest

from gputally.ledger.gpu.shares import ProcessShare
from gputally.ledger.llm.gpu_time import UNNAMED_MODEL_SECONDS, ModelGpuTime, PolledServer
from gputally.ledger.llm.samples import BackendStatus
from gputally.series import llm
from gputally.sources.llm.discovery import LocalServer
from gputally.sources.llm.engine import Command
from gputally.sources.llm.readings import BackendReading, ModelReading, State
from tests.rigs import nvml
from tests.rigs.ollama import Ollama
from tests.rigs.prometheus import Prometheus
from tests.rigs.tiny_gguf import tiny_model


def share(pid, seconds=1.0, joules=100.0):
    return ProcessShare(pid, "0", "GPU-0", "H100", seconds, seconds / 2, 0, joules)


def serving(state, *names):
    reading = BackendReading(state, models=tuple(ModelReading(name=name) for name in names))
    return {
        10: PolledServer(
            LocalServer("", "vllm", Command(80), 10, ()), BackendStatus("p", "b:80", "vllm", reading)
        )
    }


def amounts(growth, metric):
    return [(labels[3], amount) for grown, labels, amount in growth if grown is metric]


def test_two_servers_on_one_gpu_give_the_joules_and_cost_per_token_worked_out_by_hand(user, llama, tmp_path):
    # At 50% the card draws 70 + 6.3 x 50 = 385 W. Its used half is split 3:1, by who ran the kernels, and its
    # idle half 1:1, by memory. So big holds 0.375 + 0.25 = 0.625 of it, and small 0.125 + 0.25 = 0.375.
    servers = {name: llama("--alias", name) for name in ("big", "small")}
    held, used, tokens = (
        {"big": 0.625, "small": 0.375},
        {"big": 0.375, "small": 0.125},
        {"big": 500, "small": 100},
    )
    user.configure(
        llm={"backends": [server.url for server in servers.values()]}, report={"prices": {"default": 3.6}}
    )
    processes = f"0:{servers['big'].pid}:8000:c:3,0:{servers['small'].pid}:8000:c:1"
    prometheus = user.enter_context(Prometheus(tmp_path / "prometheus", targets=[f"127.0.0.1:{user.port}"]))
    prometheus.wait_until(lambda: prometheus.query("up"))
    start = int(time.time())
    exporter = user.serve(env=nvml.simulated(gpus=1, util=50, procs=processes))

    def stored(query):
        return prometheus.wait_until(lambda: prometheus.query(query), query, every=0.3)

    stored("count(gputally_llm_energy_joules_total > 0) == 2")
    for name, server in servers.items():
        server.complete(tokens[name])
    stored("sum(gputally_llm_generated_tokens_total) == 600")
    stored("sum(gputally_llm_gpu_allocated_seconds_total) > 8")

    scrape = exporter.scrape()
    seconds = scrape.total("llm_gpu_allocated_seconds_total")
    assert seconds <= time.time() - start
    assert -0.001 < scrape.value("gpu_allocated_seconds_total") - seconds < 5  # the join is a poll behind
    for name, server in servers.items():
        assert scrape.value("llm_gpu_info", backend=server.address, gpu=0, uuid=nvml.uuid(0)) == 1
        assert scrape.value("llm_model_gpu_info", backend=server.address, model=name, gpu=0) == 1
        for series, rate in (
            ("llm_gpu_allocated_seconds_total", held[name]),
            ("llm_gpu_used_seconds_total", used[name]),
            ("llm_energy_joules_total", 385 * held[name]),
        ):
            assert scrape.value(series, model=name, gpu_model=nvml.MODEL) == pytest.approx(
                rate * seconds, rel=0.02
            )

    exporter.stop()
    stored("up == 0")
    [(_, seconds)] = stored("sum(max_over_time(gputally_llm_gpu_allocated_seconds_total[1h]))")
    start, end = start - 60, int(time.time()) + 1
    stored(f"timestamp(up) > {end}")
    user.succeeds(
        "report", "--prometheus", prometheus.url, "--start", start, "--end", end, "-o", "report.json"
    )
    rows = {row["model"]: row for row in json.loads((user.home / "report.json").read_text())["models"]}
    for name, row in rows.items():
        gpu_seconds = held[name] * seconds  # at 3.60 an hour, each costs 0.001
        assert row["generated_tokens"] == tokens[name]
        assert row["joules_per_token"] == pytest.approx(385 * gpu_seconds / tokens[name], rel=0.02)
        assert row["cost_per_million_tokens"] == pytest.approx(
            0.001 * gpu_seconds / tokens[name] * 1e6, rel=0.02
        )
    assert rows.keys() == servers.keys()


@pytest.mark.parametrize("engine", ["llama.cpp", "ollama"])
def test_each_child_of_a_router_or_of_ollama_is_charged_to_its_own_model(
    watch, llama, stack, tmp_path, engine
):
    weights = {"first": tiny_model(), "second": tiny_model(layers=1)}
    if engine == "ollama":
        parent = stack.enter_context(Ollama(tmp_path))
    else:
        (tmp_path / "models").mkdir()
        for name, path in weights.items():
            (tmp_path / f"models/{name}.gguf").symlink_to(path)
        parent = llama(models=tmp_path / "models")
    pids = []
    for name, path in weights.items():
        parent.load(name, path) if engine == "ollama" else parent.complete(model=name)
        [pid] = {child.pid for child in psutil.Process(parent.pid).children()} - set(pids)
        pids.append(pid)
    watcher = watch(discover=True)
    watcher.procfs.show(parent)
    for listener in watcher.context.share_listeners:
        listener([share(pids[0], 0.75, 300), share(pids[1], 0.25, 100), share(1)])
    watcher.until_state("up")
    watcher.fresh()
    for listener in watcher.context.share_listeners:
        listener([share(pids[0], 0.75, 300), share(pids[1], 0.25, 100), share(1)])
    scrape = watcher.fresh()
    samples = scrape.samples("llm_energy_joules_total", backend=parent.address, engine=engine)
    joules = {sample.labels["model"].removesuffix(":latest"): sample.value for sample in samples}
    assert joules == {"first": 600, "second": 200}
    assert len(scrape.samples("llm_gpu_info")) == len(scrape.samples("llm_up")) == 1


def test_time_spent_loading_goes_to_the_model_once_it_has_a_name():
    join = ModelGpuTime(lambda pid: (pid, 11, 10, 1))
    join.add([share(12)], 0)
    assert join.settle({}, 0) == []
    join.add([share(12)], 1)
    assert join.settle(serving(State.LOADING), 1) == []
    join.add([share(12)], 2)
    assert amounts(join.settle(serving(State.UP, "m"), 2), llm.GPU_ALLOCATED) == [("m", 3)]
    join.add([share(12)], 3)
    assert amounts(join.settle(serving(State.DOWN), 3), llm.GPU_ALLOCATED) == [("m", 1)]


def test_time_of_a_server_that_never_names_a_model_goes_to_unknown():
    join = ModelGpuTime(lambda pid: (pid, 10))
    join.add([share(11), share(12)], 0)
    join.add([share(11)], 1)
    assert amounts(join.settle(serving(State.UNAUTHORIZED), 1), llm.GPU_ALLOCATED) == [("unknown", 1)]
    late = join.settle(serving(State.UNAUTHORIZED), UNNAMED_MODEL_SECONDS + 1)
    assert amounts(late, llm.GPU_ALLOCATED) == [("unknown", 2)]


def test_a_card_with_no_power_reading_gives_no_energy_series_and_a_freed_card_no_info():
    join = ModelGpuTime(lambda pid: (pid,))
    join.add([share(10, joules=None), share(99)], 0)
    growth = join.settle(serving(State.UP, "m"), 0)
    assert (amounts(growth, llm.GPU_USED), amounts(growth, llm.ENERGY)) == ([("m", 0.5)], [])
    names = [metric.name for metric, _, _ in join.held_gpus()]
    assert names == ["gputally_llm_gpu_info", "gputally_llm_model_gpu_info"]
    join.add([], 1)
    join.settle(serving(State.UP, "m"), 1)
    assert list(join.held_gpus()) == []
