"""Watching never loads, wakes or evicts a model, and lets an idle one fall asleep."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.collectors.llm.poller import POLL_SECONDS
from gputally.ledger.llm.tokens import TokenCursor, count_growth
from gputally.sources.llm.engine import Hints
from gputally.sources.llm.llamacpp import LlamaReader
from gputally.sources.llm.readings import HttpReply
from tests.rigs.backends import backend
from tests.rigs.llama import Tokens
from tests.rigs.programs import wait_until
from tests.rigs.tiny_gguf import tiny_model

LIMIT = 2
SLACK = 4  # for a loaded machine; the exact bound is shown below, on a simulated clock


def wakings(server):
    return server.output.count("server is exiting sleeping state")


def test_a_router_with_room_for_one_model_is_left_alone_and_its_tokens_are_counted(
    watch, llama, pace, tmp_path
):
    (tmp_path / "models").mkdir()
    for name in ("alpha", "b&c d"):
        (tmp_path / "models" / f"{name}.gguf").symlink_to(tiny_model())
    router = llama("--models-max", 1, "--sleep-idle-seconds", LIMIT, models=tmp_path / "models", env=pace.env)

    def states():
        return {model["id"]: model["status"]["value"] for model in router.get("/v1/models").json()["data"]}

    watcher = watch(router.url)
    scrape = watcher.fresh()
    assert states() == {"alpha": "unloaded", "b&c d": "unloaded"}
    assert [sample.value for sample in scrape.samples("llm_model_loaded")] == [0, 0]

    watcher.run_freely()
    pace.set(0.02)
    with ThreadPoolExecutor() as pool:
        request = pool.submit(router.complete, 150, model="alpha")
        watcher.until(lambda scrape: scrape.value("llm_requests_running", model="alpha"))
        assert request.result() == Tokens(7, 150)
    wait_until(lambda: states()["alpha"] == "sleeping", timeout=2 * LIMIT + SLACK)
    assert watcher.tokens(model="alpha") == Tokens(7, 150)
    watcher.fresh()
    assert (states(), wakings(router)) == ({"alpha": "sleeping", "b&c d": "unloaded"}, 0)

    router.complete(30, model="b&c d")  # the user evicts alpha
    watcher.until(lambda _: watcher.tokens() == router.served)
    router.complete(160, model="alpha")
    watcher.until(lambda _: watcher.tokens() == router.served)
    assert watcher.tokens(model="alpha", backend=router.address) == Tokens(14, 310)


@pytest.mark.parametrize("told_by", ["command line", "configuration"])
def test_a_single_server_falls_asleep_stays_asleep_and_has_its_tokens_counted(watch, llama, pace, told_by):
    server = llama("--sleep-idle-seconds", LIMIT, env=pace.env)
    watcher = watch(backend(server.url, sleep_idle_seconds=LIMIT if told_by == "configuration" else None))
    if told_by == "command line":
        watcher.procfs.show(server)
    watcher.run_freely()
    watcher.until(lambda scrape: scrape.samples("llm_generated_tokens_total"))
    pace.set(0.02)
    server.complete(30)
    wait_until(lambda: server.get("/props").json()["is_sleeping"], timeout=2 * LIMIT + SLACK)
    assert watcher.tokens() == server.served
    assert watcher.until_state("sleeping").value("llm_up") == 1
    time.sleep(LIMIT)
    assert (server.get("/props").json()["is_sleeping"], wakings(server)) == (True, 0)


def test_a_server_that_sleeps_at_our_first_look_is_not_woken_and_the_request_that_wakes_it_counts(
    watch, llama
):
    used, unused = (llama("--sleep-idle-seconds", LIMIT) for _ in range(2))
    used.complete(90)
    wait_until(lambda: all(server.get("/props").json()["is_sleeping"] for server in (used, unused)))
    watcher = watch(used.url, unused.url)
    watcher.fresh()
    assert wakings(used) == wakings(unused) == 0
    assert "set sleep_idle_seconds" in watcher.findings[0].fix
    for server in (used, unused):
        server.complete(25)
        watcher.fresh()
        assert wakings(server) == 1
    assert watcher.tokens(backend=unused.address) == Tokens(7, 25)
    assert watcher.tokens(backend=used.address).generated == 25


class SimulatedServer:
    """Sleeps as llama-server does. `requests` are the moments at which 0.3-second requests begin."""

    def __init__(self, limit, requests):
        self.now = self.touched = 0.0
        self.limit, self._starts = limit, requests
        self.wakings = 0

    @property
    def asleep(self):
        used = max((min(self.now, start + 0.3) for start in self._starts if start <= self.now), default=0)
        return self.now - max(used, self.touched) >= self.limit

    def request(self, path, **_):
        body = json.dumps({"model_alias": "m", "is_sleeping": self.asleep})
        if path != "/props":
            self.wakings += self.asleep
            self.touched = self.now
            ended = sum(start + 0.3 <= self.now for start in self._starts)
            running = sum(start <= self.now for start in self._starts) - ended
            body = f"llamacpp:tokens_predicted_total {ended}\nllamacpp:requests_processing {running}\n"
        return HttpReply(path, 200, {}, body.encode())

    def watched(self, told, until):
        """Returns the tokens counted, and when it was last seen awake."""
        reader, cursor, counted, awake_at = (
            LlamaReader(self, lambda: self.now),
            TokenCursor(watched=True),
            0,
            0,
        )
        while self.now < until:
            reading = reader.read(Hints(told))
            cursor, growth, *_ = count_growth(cursor, reading)
            counted += growth.get("m", {}).get("generated_tokens", 0)
            awake_at = awake_at if self.asleep else self.now
            self.now = min(self.now + POLL_SECONDS, reading.look_again or until)
        return counted, awake_at


@given(st.sampled_from([1, 2, 3, 10, 60]), st.lists(st.floats(0, 200), max_size=8))
def test_under_any_traffic_nothing_is_woken_or_missed_and_sleep_comes_within_twice_the_limit(limit, requests):
    server = SimulatedServer(limit, requests)
    counted, awake_at = server.watched(limit, until=400)
    assert (counted, server.wakings) == (len(requests), 0)
    assert awake_at <= max(requests, default=0) + 0.3 + 2 * limit + 0.25 + 2 * min(POLL_SECONDS, limit / 2)


def test_a_limit_that_nobody_gave_is_found_by_ever_longer_silences():
    server = SimulatedServer(200, [300])
    server.now = 250
    assert server.watched(None, until=1000)[0] == 1
    assert (server.asleep, server.wakings) == (True, 0)


def test_a_configured_limit_does_not_delay_a_server_whose_command_line_has_none(watch, llama):
    server = llama()
    watcher = watch(backend(server.url, sleep_idle_seconds=600))
    watcher.procfs.show(server)
    watcher.fresh()
    server.complete(20)
    watcher.until(lambda _: watcher.tokens() == server.served)
