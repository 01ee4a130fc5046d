"""gputally as a user runs it, in a home of its own."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import requests
import yaml

from tests.rigs import nvml
from tests.rigs.programs import ROOT, Program, free_port
from tests.rigs.scrapes import Scrape

http = requests.Session()
http.trust_env = False
http.headers["Connection"] = "close"


class Exporter(Program):
    """A running `serve`, `up` or `demo`. It keeps every scrape taken, for `scrapes.increase`."""

    def __init__(self, command, log, url, scrapes, **options):
        super().__init__(command, log, **options)
        self.url, self.scrapes = url, scrapes

    def scrape(self):
        reply = http.get(f"{self.url}/metrics", timeout=30)
        reply.raise_for_status()
        self.scrapes.append(Scrape(reply.text))
        return self.scrapes[-1]

    def scrape_until(self, condition, what="a scrape to match", *, timeout=60, every=0.25):
        try:
            self.wait_until(lambda: condition(self.scrape()), what, timeout=timeout, every=every)
        except AssertionError as error:
            error.add_note(
                f"log:\n{self.output}\nlast scrape:\n{self.scrapes[-1].text if self.scrapes else ''}"
            )
            raise
        return self.scrapes[-1]


class User(contextlib.ExitStack):
    """Nothing of this machine's own is seen or reached: no GPU, server, token or configuration."""

    def __init__(self, home):
        super().__init__()
        self.home = Path(home)
        self.state_dir = self.home / ".local/state/gputally"
        self.archive = self.home / ".local/share/gputally"
        self.command = [sys.executable, "-m", "gputally"]
        self.port = free_port()
        self.scrapes = []
        self.prometheus_url = f"http://127.0.0.1:{free_port()}"  # closed, until `up` runs
        self._starts = 0
        (self.home / "sys").mkdir(parents=True, exist_ok=True)
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}:{ROOT / '.tools/bin'}",
            "LANG": "C.UTF-8",
            "COLUMNS": "120",
            "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            **nvml.simulated(gpus=0),
        }
        self.configure()

    def configure(self, **sections):
        """Write the configuration. Discovery is off unless asked for: it would find other tests' servers."""
        isolated = {
            "llm": {"discover": False},
            "host": {"sysfs": str(self.home / "sys")},
            "prometheus": {"url": self.prometheus_url},
            "up": {"listen_address": self.prometheus_url.removeprefix("http://"), "scrape_interval": "1s"},
            "owners": {
                "kubelet_socket": self.home / "kubelet.sock",
                "pod_logs": self.home / "pods",
                "docker_data": self.home / "docker",
                "podman_data": self.home / "podman",
                "nerdctl_data": self.home / "nerdctl",
                "slurm_prolog_dirs": [self.home / "slurm"],
            },
        }
        config = sections | {name: keys | sections.get(name, {}) for name, keys in isolated.items()}
        self.config_file = self.home / ".config/gputally/config.yml"
        self.config_file.parent.mkdir(parents=True, exist_ok=True)
        dumper = type("Dumper", (yaml.SafeDumper,), {})
        dumper.add_multi_representer(Path, lambda dump, path: dump.represent_str(str(path)))
        self.config_file.write_text(yaml.dump(config, Dumper=dumper, allow_unicode=True))

    def run(self, *arguments, env=None, timeout=120, **options):
        return subprocess.run(
            [*self.command, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
            **options,
        )

    def succeeds(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def fails(self, *arguments, status=1, **options):
        """Return the error, having checked that it is one line with no traceback."""
        result = self.run(*arguments, **options)
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        lines = result.stderr.splitlines()
        assert [line for line in lines if line.startswith("Error: ")] == lines[-1:] != [], result.stderr
        return lines[-1].removeprefix("Error: ")

    def start(self, name, *arguments, env=None, wait=True, **options):
        """Start `serve`, `up` or `demo`. Each start uses the same port and state directory."""
        self._starts += 1
        exporter = Exporter(
            [*self.command, name, "--web.listen-address", f"127.0.0.1:{self.port}", *arguments],
            self.home / f"{name}-{self._starts}.log",
            f"http://127.0.0.1:{self.port}",
            self.scrapes,
            env=self.env | (env or {}),
            cwd=self.home,
            **options,
        )
        self.enter_context(exporter)
        if wait:
            exporter.wait_until(lambda: http.get(f"{exporter.url}/-/healthy", timeout=30).ok)
        return exporter

    def serve(self, *arguments, **options):
        return self.start("serve", *arguments, **options)
