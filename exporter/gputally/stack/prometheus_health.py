"""The collector that says whether the Prometheus under `up` answers, and so whether history is stored."""

import time
from collections.abc import Sequence

from gputally.common.errors import Failure
from gputally.common.findings import Finding, Level
from gputally.config.prometheus import PrometheusConfig
from gputally.query.client import Client
from gputally.stack.prometheus import LocalPrometheus


class PrometheusHealth:
    deadline = 60.0

    def __init__(self, server: PrometheusConfig, local: LocalPrometheus | None) -> None:
        self._client, self._local = Client(server, pause=lambda seconds: None), local
        self.interval = 1.0

    def collect(self) -> Sequence[Finding]:
        if self._local and (trouble := self._local.trouble):
            return [Finding.from_failure(Level.FAILED, "prometheus", trouble)]
        if self._local and not self._local.started:
            return []
        self.interval = 2.0 if self._local else 15.0
        try:
            self._client.instant("1", time.time())
        except Failure as failure:
            # The client's fixes are about settings that apply only to a server that is not ours.
            fix = f"if this lasts, see {self._local.log_file}" if self._local else failure.fix
            return [Finding(Level.FAILED, "prometheus", failure.cause, fix)]
        return [Finding(Level.OK, "prometheus", f"{self._client.address} answers queries")]

    def close(self) -> None:
        self._client.close()
