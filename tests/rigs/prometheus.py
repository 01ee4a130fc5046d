"""A real Prometheus."""

from pathlib import Path

import yaml

from tests.rigs.programs import Program, free_port, require
from tests.rigs.user import http


def instant(url, query, **parameters):
    """The result of one query, as (labels, value) pairs."""
    reply = http.post(f"{url}/api/v1/query", data={"query": query, **parameters}, timeout=60)
    assert reply.ok, reply.text
    return [(series["metric"], float(series["value"][1])) for series in reply.json()["data"]["result"]]


class Prometheus(Program):
    """Its data is in `folder/data`. It accepts remote writes, and scrapes `targets` each second."""

    def __init__(self, folder, *, targets=(), config=None, flags=(), binary=None):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        settings = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}}
        if targets:
            settings["scrape_configs"] = [
                {"job_name": "gputally", "static_configs": [{"targets": list(targets)}]}
            ]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(settings | (config or {})))
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        command = [
            binary or require("prometheus"),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            "--storage.tsdb.retention.time=100y",
            f"--web.listen-address={address}",
            "--web.enable-remote-write-receiver",
            *flags,
        ]
        super().__init__(command, folder / "prometheus.log")
        self.wait_until_ready(lambda: http.get(f"{self.url}/-/ready", timeout=10).ok)

    def query(self, query, **parameters):
        return instant(self.url, query, **parameters)
