"""The LLM collector inside the test's process, and stand-ins for what no real server can be made to do."""

import contextlib
import socket
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path

import psutil

from gputally.collectors import Context, llm
from gputally.config import Config
from gputally.config.host import HostConfig
from gputally.config.llm import BackendConfig, LlmConfig, parse_endpoints
from gputally.expose.metrics import render
from gputally.expose.runner import Runner
from gputally.ledger.store import MetricStore
from tests.rigs.llama import Tokens
from tests.rigs.loopback import Handler
from tests.rigs.programs import ROOT, free_port, wait_until
from tests.rigs.scrapes import Scrape


def recorded(name):
    """A reply of llama.cpp b9222, Ollama 0.24.0 or vLLM 0.35.0, or one that says how it was written."""
    return (ROOT / "tests/sources/llm/replies" / f"{name}.txt").read_text()


def backend(url, **keys):
    return BackendConfig(url=parse_endpoints(url), **keys)


class Procfs:
    """A /proc that has only the processes that the test shows."""

    def __init__(self, folder):
        self.path = Path(folder) / "proc"
        self.path.mkdir(parents=True, exist_ok=True)

    def show(self, program):
        """With the children that it has now."""
        for pid in (program.pid, *(child.pid for child in psutil.Process(program.pid).children(True))):
            with contextlib.suppress(FileExistsError):
                (self.path / str(pid)).symlink_to(f"/proc/{pid}")
        return program


class Watcher(contextlib.ExitStack):
    """Polls only when asked to, until `run_freely`. Counters read true from their first scrape."""

    def __init__(self, folder, *backends, discover=False, store=None):
        super().__init__()
        self.procfs = Procfs(folder)
        backends = tuple(backend(item) if isinstance(item, str) else item for item in backends)
        self.config = Config(
            llm=LlmConfig(discover=discover, backends=backends),
            host=HostConfig(procfs=self.procfs.path),
            state_dir=Path(folder),
        )
        self.store = MetricStore(time.monotonic, store and store.saved_state())
        self.context = Context(self.config, self.store)
        self.collector = llm.create(self.context)
        self.findings = ()
        self._runner = None
        self.callback(self.collector.close)

    def run_freely(self):
        self._runner = Runner("llm", self.collector)
        self._runner.start()
        self.callback(lambda: self._runner.join(time.monotonic() + 30))
        self.callback(self._runner.stop)

    def scrape(self):
        self.store.mark_served(self.store.snapshot())
        return Scrape(render(self.store.snapshot().counters | self.store.gauges()).body.decode())

    def until(self, condition, what="a scrape to match", **options):
        scrapes = [None]

        def met():
            if not self._runner:
                self.findings = self.collector.collect()
            scrapes[0] = self.scrape()
            return condition(scrapes[0])

        try:
            wait_until(met, what, **{"every": 0.05} | options)
        except AssertionError as error:
            error.add_note(f"{self.collector.latest()}\n{scrapes[0].text}")
            raise
        return scrapes[0]

    def until_state(self, state, **labels):
        return self.until(lambda scrape: scrape.samples("llm_state", state=state, **labels), state)

    def fresh(self):
        """A scrape from polls that all began after this call."""
        for _ in range(2):
            old = [*self.collector.latest()]
            scrape = self.until(lambda _, old=old: self._all_replaced(old))
        return scrape

    def tokens(self, **labels):
        scrape = self.scrape()
        return Tokens(*(scrape.total(f"llm_{kind}_tokens_total", **labels) for kind in Tokens._fields))

    def _all_replaced(self, old):
        latest = self.collector.latest()
        return latest and not any(status is earlier for status in latest for earlier in old)


class StandIn(ThreadingHTTPServer):
    """`routes` gives each path a text, a (status, text, headers), or a function that takes the handler."""

    def __init__(self, routes, *, port=None, tls=None):
        self.port = port or free_port()
        super().__init__(("127.0.0.1", self.port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.routes, self.requests = dict(routes), []
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.closing = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        """Unlike `serve_forever`, this costs nothing while it waits and ends at once."""
        while not self.closing.is_set():
            with contextlib.suppress(OSError):
                self.process_request(*self.get_request())

    def server_close(self):
        self.closing.set()
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        super().server_close()


class _Handler(Handler):
    def do_GET(self):  # noqa: N802
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        route = self.server.routes.get(self.path, (404, "404 page not found", {}))
        with contextlib.suppress(ConnectionError):
            if callable(route):
                route(self)
                return
            status, text, headers = (200, route, {}) if isinstance(route, str) else route
            self.send(status, text.encode(), headers)


def llama_routes(prompt=0, generated=0, *, marker="1", more=""):
    page = f"llamacpp:prompt_tokens_total {prompt}\nllamacpp:tokens_predicted_total {generated}\n{more}"
    return {"/props": recorded("llama_props"), "/metrics": (200, page, {"Process-Start-Time-Unix": marker})}
