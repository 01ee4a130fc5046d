"""The live files' output in this process."""

from datetime import UTC, datetime
from types import SimpleNamespace

from gputally.collectors import Context
from gputally.config import Config
from gputally.config.nginx import LogConfig
from gputally.config.outputs import FilesConfig
from gputally.ledger.store import MetricStore
from gputally.outputs.live_files import LiveFiles
from tests.rigs.logs import restarted, strict_json

NOON = datetime(2026, 12, 25, 12, 30, 20, tzinfo=UTC)


class Box:
    """The output, with servers and a clock that the test sets."""

    def __init__(self, folder, *, logs=True, repo=None):
        self.folder, self.log = folder / "out", folder / "access.log"
        self.now, self.backends, self.totals = NOON, [], {}
        self.warmed_up = {"gpu", "llm"}
        self.saved = {}
        self.store = MetricStore(lambda: 0.0)
        self._config = Config(state_dir=folder, nginx=(LogConfig(path=self.log),) if logs else ())
        self._settings = FilesConfig(directory=self.folder, interval=0, gpu_interval=0, repo=repo)
        self.restart()

    def restart(self):
        self.store = restarted(self.store)
        llm = SimpleNamespace(latest=lambda: self.backends, llamacpp_totals=lambda: self.totals)
        context = Context(
            self._config, self.store, collectors={"llm": llm}, warmed_up=self.warmed_up, save=self._save
        )
        self.output = LiveFiles(context, self._settings, self._wall)

    def _save(self):
        self.saved = self.totals

    def _wall(self):
        return self.now.timestamp()

    def read(self, name):
        self.findings = self.output.collect()
        text = (self.folder / name).read_text()
        if name.endswith(".txt"):
            return {key: float(value) for key, value in map(str.split, text.splitlines())}
        return strict_json(text.splitlines()[-1])

    def requests(self):
        found = self.read("analytics.json")
        return [found[f"summary_{name}"]["requests"] for name in ("24h", "7d", "total")]
