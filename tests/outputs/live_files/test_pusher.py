"""The pusher's whole set-up: real llama-servers behind real nginx, and the mock Hub."""

import shutil
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from gputally.cli import presets
from gputally.config.load import load_config
from tests.rigs import nvml
from tests.rigs.hub import Hub
from tests.rigs.llama import LlamaServer, Tokens, complete
from tests.rigs.logs import strict_json
from tests.rigs.nginx import Nginx
from tests.rigs.programs import free_port

REPO = "acme/metrics"
GENERATED, COUNT = "llamacpp:tokens_predicted_total", "bonsai:backend_count"


def test_the_preset_sets_the_scripts_ports_paths_and_variables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", {"GPU_INTERVAL": "7", "METRICS_INTERVAL": "", "HOME": str(tmp_path)})
    (tmp_path / ".env").write_text(f"METRICS_REPO={REPO}\n")
    (tmp_path / "config.yml").touch()
    config = load_config(tmp_path / "config.yml", *presets.pusher())
    files = config.outputs.files
    assert (files.directory, files.repo) == (Path("/tmp"), REPO)
    assert (files.gpu_interval, files.interval, files.push_interval) == (7, 3, 1200)
    assert [log.path for log in config.nginx] == [Path("/tmp/nginx-access.log")]
    addresses = [str(endpoint.address) for backend in config.llm.backends for endpoint in backend.url]
    assert addresses == [f"127.0.0.1:{port}" for port in range(7861, 7877)]


def test_the_preset_keeps_the_ollama_that_a_node_id_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})
    (tmp_path / "config.yml").touch()
    config = load_config(tmp_path / "config.yml", *presets.pusher("gpu1:11434"))
    ports = [endpoint.address.port for backend in config.llm.backends for endpoint in backend.url]
    assert ports == [*range(7861, 7877), 11434]


def figures_in(text):
    return {name: float(value) for name, value in map(str.split, text.splitlines())}


class Reader(threading.Thread):
    """Opens the files in a tight loop."""

    def __init__(self, folder):
        super().__init__(daemon=True)
        self.reads, self.broken, self.generated, self.stopping = 0, [], [], False
        self._folder = folder

    def run(self):
        while not self.stopping:
            time.sleep(0.002)  # the other tests need the processor too
            with suppress(FileNotFoundError):
                for path in list(self._folder.glob("[!.]*")):
                    self._read(path, path.read_text())

    def _read(self, path, text):
        self.reads += 1
        try:
            if path.suffix == ".txt":
                assert text.splitlines()[-1].startswith(COUNT)
                self.generated.append(figures_in(text).get(GENERATED, 0))
            else:
                strict_json(text.splitlines()[-1])
        except (ValueError, IndexError, AssertionError):
            self.broken.append((path.name, text[-200:]))


def test_after_a_wipe_the_hub_has_every_row_once_and_no_reader_sees_half_a_file(user, tmp_path):
    out, first = tmp_path / "out", free_port(4)
    hub = user.enter_context(Hub(tmp_path / "hub"))
    servers = [user.enter_context(LlamaServer(tmp_path, port=first + offset)) for offset in (0, 1, 3)]
    nginx = user.enter_context(Nginx(tmp_path / "nginx", [each.port for each in servers], log_format="pipe"))
    # The preset's own ports and paths are this machine's, so the test names others.
    user.configure(
        llm={"backends": [f"http://127.0.0.1:{first}-{first + 3}"]},
        nginx=[{"path": nginx.access_log}],
        outputs={"files": {"directory": out}},
    )
    env = {"METRICS_REPO": REPO, "METRICS_INTERVAL": "0.2", "GPU_INTERVAL": "0.2"}
    env |= {"PYTHONPROFILEIMPORTTIME": "1"} | hub.env() | nvml.simulated(gpus=2, util="40,0", hidden="0:1024")
    reader = Reader(out)
    reader.start()
    user.callback(setattr, reader, "stopping", True)

    def shows(**wanted):
        def met():
            shown = figures_in((out / "llama-metrics.txt").read_text())
            return all(shown.get(name) == value for name, value in wanted.items())

        exporter.wait_until(met, f"the file to show {wanted}")

    def counts(requests):
        exporter.wait_until(
            lambda: strict_json((out / "analytics.json").read_text())["summary_24h"]["requests"] == requests
        )

    def traffic():
        return sum((complete(nginx.url, 50) for _ in range(6)), Tokens()).generated

    def rows():
        return [
            strict_json(line)
            for path in sorted(out.glob("*.jsonl"))
            for line in path.read_text().splitlines()
        ]

    exporter = user.serve("--preset", "pusher", env=env)
    shows(**{COUNT: 3})
    generated = traffic()
    shows(**{GENERATED: generated})
    servers[0].restart()
    servers[1].kill()
    generated += traffic()
    shows(**{GENERATED: generated, COUNT: 2, "bonsai:gen_rate_current": 0})
    servers[2].process.send_signal(signal.SIGSTOP)
    generated += servers[0].complete(50).generated
    shows(**{GENERATED: generated})
    servers[2].process.send_signal(signal.SIGCONT)
    counts(12)
    gpu = strict_json((out / "gpu-stats.json").read_text())["gpus"][0]
    assert (gpu["name"], gpu["util_gpu"], gpu["mem_used_mib"], gpu["power_w"]) == (nvml.MODEL, 40, 1024, 322)
    assert exporter.stop() == 0
    assert "gputally.hub.dataset" in exporter.output
    assert "huggingface_hub" not in exporter.output
    before = rows()
    assert reader.generated == sorted(reader.generated)

    shutil.rmtree(out)
    exporter = user.serve("--preset", "pusher", env=env)
    shows(**{GENERATED: generated, COUNT: 2})
    counts(12)
    exporter.wait_until(lambda: rows()[0] == before[0], "the rows to come back")
    for server in servers:
        server.kill()
    shows(**{GENERATED: generated, COUNT: 0, "bonsai:gen_rate_current": 0})
    assert exporter.stop() == 0

    pushed = [data for path, data in sorted(hub.files(REPO).items()) if path.startswith("metrics/")]
    on_hub = [strict_json(line) for data in pushed for line in data.splitlines()]
    assert on_hub == rows()
    assert on_hub[: len(before)] == before
    assert len({row["ts"] for row in on_hub}) == len(on_hub) > len(before) > 10
    assert max(row["gen_rate_current"] or 0 for row in on_hub) > 0
    assert before[-1]["gpu0_util"] == 40
    assert reader.broken == []
    assert reader.reads > 1000
