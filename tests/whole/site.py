"""A busy host that knows its own truth, and the faults that befall it."""

import collections
import contextlib
import os
import resource
import signal
import threading
import time

import requests

from tests.rigs import nvml
from tests.rigs.clock import ShiftedClock
from tests.rigs.llama import MODEL, LlamaServer, post
from tests.rigs.nginx import Nginx
from tests.rigs.programs import Program, wait_until

TOKENS = 30  # of each request
DOWN_SECONDS = 3
USE = 0.4


class Site(contextlib.ExitStack):
    """`counted(name, **labels)` says what Prometheus has counted so far."""

    def __init__(self, user, counted):
        super().__init__()
        self.user, self.counted = user, counted
        self.requests = 0
        self.served, self.lost = collections.Counter(), collections.Counter()
        self.most_seconds = self.least_seconds = self.hung_seconds = 0.0
        self._quiet, self._done = threading.Lock(), threading.Event()
        self._rotations = 0

    def start(self):
        home = self.user.home
        self.servers = [self.enter_context(LlamaServer(home)) for _ in range(3)]
        naming = "add_header X-Backend $upstream_addr always;"
        self.nginx = self.enter_context(
            Nginx(home / "nginx", [each.port for each in self.servers], server=naming)
        )
        job = self.enter_context(Program(["sleep", "7200"], os.devnull))
        self.driver = nvml.Control(home, gpus=2, util=100 * USE, procs=f"0:{job.pid}:1024,1:{job.pid}:1024")
        self.clock = ShiftedClock(home)
        self.user.configure(
            llm={"backends": [each.url for each in self.servers]}, nginx=[self.nginx.access_log]
        )
        self._start_exporter()
        wait_until(lambda: self.counted("gpu_observed_seconds_total"))
        client = threading.Thread(target=self._traffic)
        client.start()
        self.callback(client.join)
        self.callback(self._done.set)

    def _traffic(self):
        body = {"model": MODEL, "prompt": "hello", "max_tokens": TOKENS, "cache_prompt": False}
        while not self._done.wait(0.05):
            with self._quiet:
                self.requests += 1
                with contextlib.suppress(requests.HTTPError):  # nginx logs those too
                    reply = post(f"{self.nginx.url}/v1/completions", body)
                    backend = reply.headers["X-Backend"].rpartition(" ")[2]
                    self.served[backend] += reply.json()["usage"]["completion_tokens"]

    def _tokens(self, server):
        return self.counted("llm_generated_tokens_total", backend=server.address)

    def _owed(self, server):
        return self.served[server.address] - self.lost[server.address]

    def _start_exporter(self):
        self._spawned_at = time.monotonic()
        self.exporter = self.user.serve(env=self.driver.env | self.clock.env)
        self._ready_at = time.monotonic()

    @contextlib.contextmanager
    def settled(self):
        """Hold the traffic until everything has been counted. A count too high never settles."""
        with self._quiet:

            def gaps():
                tokens = [self._tokens(server) - self._owed(server) for server in self.servers]
                return [self.counted("http_requests_total") - self.requests, *tokens]

            try:
                wait_until(lambda: not any(gaps()))
            except AssertionError:
                raise AssertionError(
                    f"requests and tokens are off by {gaps()}:\n{self.exporter.output}"
                ) from None
            yield

    def restart_backend(self, server):
        """So quickly that no poll finds it down, and it soon passes its old count."""
        with self.settled():
            server.restart()
            self.served[server.address] += server.complete(10 * TOKENS).generated

    def kill_backend(self, server):
        """In the middle of the traffic. Only what it did after our last poll may be lost."""
        owed = self._owed(server)
        wait_until(lambda: self._tokens(server) >= owed)
        server.kill()
        time.sleep(DOWN_SECONDS)
        loss = self._owed(server) - self._tokens(server)
        # Less than nothing where we saw the tokens of a request that it never finished.
        assert -TOKENS <= loss <= self._owed(server) - owed
        self.lost[server.address] += loss
        server.start()

    def freeze_backend(self, server):
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(2 * DOWN_SECONDS)
        server.process.send_signal(signal.SIGCONT)

    def kill_exporter(self, *, after_a_scrape):
        if after_a_scrape:
            self.counted("gpu_observed_seconds_total")
        self.exporter.kill()
        self._add_up_seconds(unsaved=2 if after_a_scrape else 6)
        self.rotate_log()
        time.sleep(DOWN_SECONDS)
        self._start_exporter()

    def hang_gpu(self):
        self.driver.set(faults="hang 1")
        time.sleep(2 * DOWN_SECONDS)
        self.driver.set(faults="")
        self.hung_seconds += 2 * DOWN_SECONDS

    def rotate_log(self):
        self._rotations += 1
        self.nginx.access_log.rename(f"{self.nginx.access_log}.{self._rotations}")
        time.sleep(0.5)  # nginx goes on writing to the old file
        self.nginx.reopen()

    def fill_disk(self):
        limit = resource.prlimit(self.exporter.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(self.exporter.pid, resource.RLIMIT_FSIZE, (100, limit[1]))
        time.sleep(DOWN_SECONDS)
        resource.prlimit(self.exporter.pid, resource.RLIMIT_FSIZE, limit)

    def _add_up_seconds(self, unsaved):
        now = time.monotonic()
        self.most_seconds += now - self._spawned_at
        self.least_seconds += now - self._ready_at - unsaved

    def check_totals(self):
        with self.settled():
            assert self.counted("pool_generated_tokens_total") == sum(map(self._owed, self.servers))
            assert self.counted("log_unparsed_lines_total") == 0
            before = time.monotonic()
            steady, hung = (self.counted("gpu_observed_seconds_total", gpu=gpu) for gpu in (0, 1))
            self._add_up_seconds(unsaved=2 + time.monotonic() - before)
        assert self.least_seconds <= steady <= self.most_seconds
        assert self.least_seconds - 1.5 * self.hung_seconds <= hung <= self.most_seconds - self.hung_seconds
        for name in ("gpu", "owner"):
            # The counters move between readings, so allocated time is read on both sides of used time.
            least, used, most = (
                self.counted(f"{name}_{time_spent}_seconds_total")
                for time_spent in ("allocated", "used", "allocated")
            )
            assert 0 < (USE - 0.005) * least <= used <= (USE + 0.005) * most, (name, least, used, most)
