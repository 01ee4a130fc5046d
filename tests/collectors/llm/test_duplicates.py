"""A vLLM, SGLang or TGI that is discovered, and is also configured through a proxy, counts once."""

import sys
import time

import pytest

from gputally.ledger.llm.duplicates_by_signature import SignatureDuplicates
from gputally.ledger.store import MetricStore
from tests.rigs.llama import Tokens
from tests.rigs.nginx import Nginx
from tests.rigs.programs import Program, free_port
from tests.rigs.user import http
from tests.sources.llm.engine_pages import sglang, tgi, vllm

FILE_SERVER = """
import http.server, sys
address = "127.0.0.1", int(sys.argv[-1])
http.server.ThreadingHTTPServer(address, http.server.SimpleHTTPRequestHandler).serve_forever()
"""
ENGINES = {  # a command line, and the pages after n spells of work in a given life
    "vllm": (["vllm", "serve"], lambda n, life: vllm(n, started_after_us=1.7e9 + life)),
    "vllm with several API processes": (["vllm", "serve"], lambda n, life: vllm(n, started_after_us=None)),
    "sglang": (["sglang", "serve"], lambda n, life: sglang(n)),
    "tgi": (["text-generation-router"], lambda n, life: tgi(n)),
}


class Impostor(Program):
    """Has an engine's command line, and answers with the pages that it was last given."""

    def __init__(self, folder, words, pages):
        self._folder, self.port = folder, free_port()
        self.publish(pages)
        script = folder / words[0]
        script.write_text(f"#!{sys.executable} -S\n{FILE_SERVER}")
        script.chmod(0o755)
        super().__init__([script, *words[1:], "--port", self.port], folder / "log", cwd=folder)
        self.wait_until_ready(lambda: http.get(f"http://127.0.0.1:{self.port}/metrics", timeout=30).ok)

    def publish(self, pages):
        for path, text in pages.items():
            (self._folder / "next").write_text(text)
            (self._folder / "next").replace(self._folder / path[1:])


@pytest.mark.parametrize("name", ENGINES)
def test_tokens_count_once_across_its_restart_and_ours(watch, stack, tmp_path, name):
    words, pages = ENGINES[name]
    server = stack.enter_context(Impostor(tmp_path, words, pages(0, life=1)))
    proxy = stack.enter_context(Nginx(tmp_path / "nginx", [server.port]))
    first = watch(proxy.url, discover=True)
    first.procfs.show(server)
    first.until(lambda scrape: scrape.value("pool_backends_up") == 2)
    server.publish(pages(3, life=1))
    scrape = first.fresh()
    assert first.tokens() == Tokens(3000, 36)
    assert scrape.value("pool_requests_running") == 12
    assert sorted(finding.text.count("the same server") for finding in first.findings) == [0, 1]
    server.publish(pages(1, life=2))
    first.fresh()
    assert first.tokens() == Tokens(4000, 48)
    first.close()

    server.publish(pages(2, life=2))
    second = watch(proxy.url, discover=True, store=first.store)
    second.until(lambda scrape: scrape.value("pool_backends_up") == 2)
    assert second.tokens() == Tokens(5000, 60)
    second.close()

    server.publish(pages(3, life=2))
    fixed = watch(proxy.url, store=second.store)
    fixed.fresh()
    assert fixed.tokens() == Tokens(6000, 72)


def test_replicas_that_started_in_the_same_clock_tick_both_count(watch, stand_in, stack, tmp_path):
    def pages(n, started_after_us):
        return {
            "/metrics": vllm(n, started_after_us=started_after_us)["/metrics"]
            + "process_start_time_seconds 1700000000.25\n"
        }

    found = stack.enter_context(Impostor(tmp_path, ["vllm", "serve"], pages(0, 1700000031.417293)))
    named = stand_in(pages(0, 1700000031.502871))
    watcher = watch(named.url, discover=True)
    watcher.procfs.show(found)
    watcher.until(lambda scrape: scrape.value("pool_backends_up") == 2)
    found.publish(pages(1, 1700000031.417293))
    named.routes |= pages(1, 1700000031.502871)
    watcher.fresh()
    assert watcher.tokens() == Tokens(2000, 24)


def rivals(by_signature, *polls):
    """Each poll is `BACKEND SIGNATURE`, or the backend alone when it did not answer."""
    asked = [(*poll.split(), None)[:2] for poll in polls]
    return [
        by_signature.rival(backend, signature, discovered=backend == "own") for backend, signature in asked
    ]


@pytest.fixture
def store():
    return MetricStore(time.monotonic)


@pytest.fixture
def by_signature(store):
    """With `own` known for a second address of `proxy`."""
    paired = SignatureDuplicates(store)
    assert rivals(paired, "proxy 1", "own 1") == [None, "proxy"]
    return paired


def test_requests_that_end_between_the_two_polls_do_not_part_them(by_signature):
    assert (
        rivals(by_signature, "proxy 2", "own 3", "proxy 3", "own 3", "proxy 4", "own 5")
        == [None, "proxy"] * 3
    )


def test_they_are_still_known_after_our_restart_before_they_agree_again(by_signature, store):
    restarted = SignatureDuplicates(MetricStore(time.monotonic, store.saved_state()))
    assert rivals(restarted, "own 8", "proxy 9") == ["proxy", None]


@pytest.mark.parametrize("outage", [[], ["proxy", "proxy"]], ids=["hung", "down"])
def test_a_proxy_that_is_away_keeps_the_count_since_it_will_catch_up(by_signature, outage):
    assert rivals(by_signature, "proxy 1", "own 2", *outage, "own 2", "own 2")[-1] == "proxy"


def test_a_proxy_that_is_pointed_elsewhere_parts_them_once_both_are_at_rest(by_signature):
    assert rivals(by_signature, "proxy 7", "own 1", "proxy 7", "own 1") == [None, "proxy", None, None]


def test_an_address_that_is_no_longer_polled_gives_up_the_count(by_signature):
    by_signature.keep({"own"})
    assert rivals(by_signature, "own 1") == [None]


def test_unused_servers_and_two_configured_ones_are_not_paired(store):
    by_signature = SignatureDuplicates(store)
    assert [by_signature.rival(name, "", discovered=name == "own") for name in ("proxy", "own")] == [
        None,
        None,
    ]
    assert rivals(by_signature, "proxy 1", "another 1") == [None, None]
