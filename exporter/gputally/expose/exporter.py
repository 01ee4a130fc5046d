"""Puts the exporter together."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gputally import __version__
from gputally.collectors import Context
from gputally.config import Config
from gputally.expose.keeper import Keeper
from gputally.expose.plugins import unwanted_notes, wanted_plugins
from gputally.expose.runner import Health, Runner, log_findings
from gputally.expose.scrape import CONTENT_TYPE, Scraper
from gputally.expose.server import Request, Response, WebServer
from gputally.expose.state import StateFile
from gputally.files import exclusive
from gputally.ledger.book import Book, Families
from gputally.series.exporter import BUILD_INFO

log = logging.getLogger(__name__)

FIRST_PASS_SECONDS = 3.0
STOP_SECONDS = 20.0


class Exporter:
    def __init__(self, config: Config) -> None:
        """The caller holds the state directory's lock."""
        file = StateFile(config.state_dir)
        self.book = Book(time.monotonic, file.load())
        self.book.show("build", [(BUILD_INFO, (__version__,), 1)])
        self._keeper = Keeper(self.book, file)
        self._scraper = Scraper(self._families)
        self._server = WebServer(config.web.listen_address, self._answer)
        self.url = f"http://{self._server.address.from_this_host}"
        context = Context(config, self.book)
        for name, plugin in wanted_plugins(config):
            context.collectors[name] = plugin.create(context)
        self._runners = [Runner(name, collector) for name, collector in context.collectors.items()]
        self.healths: list[Health] = [*(runner.health for runner in self._runners), self._keeper.health]

    def start(self) -> None:
        for runner in self._runners:
            runner.start()
        # So that the first scrape is a whole one, unless a source is slow.
        until = time.monotonic() + FIRST_PASS_SECONDS
        for runner in self._runners:
            runner.first_pass_done.wait(max(0.0, until - time.monotonic()))
        self._keeper.start()
        self._server.start()

    def stop(self) -> None:
        self._server.stop()
        for runner in self._runners:
            runner.stop()
        until = time.monotonic() + STOP_SECONDS
        for runner in self._runners:
            runner.join(until)
        self._keeper.stop()

    def _families(self) -> Families:
        counters = self._keeper.counters_to_show()
        self.book.show("health", (sample for health in self.healths for sample in health.samples()))
        return counters | self.book.gauges()

    def _answer(self, request: Request) -> Response:
        if request.path == "/metrics":
            text = self._scraper.text()
            self._keeper.flush_soon()
            return Response(text, CONTENT_TYPE)
        if request.path == "/-/healthy":
            return Response(b"OK\n")
        return Response(b"Not found.\n", status=404)


@contextmanager
def running_exporter(config: Config) -> Iterator[Exporter]:
    busy = f"Another gputally is using {config.state_dir}: stop it, or give this one another state_dir."
    with ExitStack() as stack:
        stack.enter_context(exclusive(config.state_dir / "lock", busy=busy))
        exporter = Exporter(config)
        log_findings(unwanted_notes(config))
        exporter.start()
        stack.callback(exporter.stop)
        log.info("exporter: %s/metrics", exporter.url)
        yield exporter
