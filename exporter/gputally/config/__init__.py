"""The settings, one file for each section. `load.load_config` fills them."""

from pathlib import Path

from gputally.config.archive import ArchiveConfig
from gputally.config.gpus import GpusConfig
from gputally.config.host import HostConfig
from gputally.config.jobs import JobsConfig
from gputally.config.llm import LlmConfig
from gputally.config.nginx import LogConfig
from gputally.config.notify import NotifyConfig
from gputally.config.outputs import OutputsConfig
from gputally.config.owners import OwnersConfig
from gputally.config.prometheus import PrometheusConfig
from gputally.config.report import ReportConfig
from gputally.config.schema import section, setting, user_folder
from gputally.config.up import UpConfig
from gputally.config.web import WebConfig


@section
class Config:
    state_dir: Path = setting(
        "Where the counters are saved, and under `up` Prometheus' data.",
        factory=lambda: user_folder("XDG_STATE_HOME", "~/.local/state"),
    )
    web: WebConfig = setting("The exporter's web server.", factory=WebConfig)
    host: HostConfig = setting("This machine.", factory=HostConfig)
    gpus: GpusConfig = setting("Reading GPUs.", factory=GpusConfig)
    owners: OwnersConfig = setting("Naming who holds them.", factory=OwnersConfig)
    llm: LlmConfig = setting("LLM servers.", factory=LlmConfig)
    nginx: tuple[LogConfig, ...] = setting("Access logs to follow.", default=())
    jobs: JobsConfig = setting("Runs on Hugging Face Jobs.", factory=JobsConfig)
    outputs: OutputsConfig = setting("Outputs beside the scrape.", factory=OutputsConfig)
    prometheus: PrometheusConfig = setting("The server that reports read.", factory=PrometheusConfig)
    report: ReportConfig = setting("Days, prices and teams.", factory=ReportConfig)
    archive: ArchiveConfig = setting("The daily files and their copy on the Hub.", factory=ArchiveConfig)
    up: UpConfig = setting("The local Prometheus of `up`.", factory=UpConfig)
    notify: tuple[NotifyConfig, ...] = setting("Who gets alerts and summaries, and how.", default=())

    def __post_init__(self) -> None:
        for entry in self.notify:
            entry.refuse_unknown_team(self.report)
