"""Servers that llama-swap or Ollama start on demand. Watching must load none, and keep none loaded."""

import json

import pytest

from gputally.collectors import llm
from tests.rigs.backends import backend, llama_routes
from tests.rigs.launchers import LlamaSwap, NewOllama
from tests.rigs.llama import Tokens


@pytest.mark.parametrize("discover", [False, True])
@pytest.mark.parametrize("path", ["/upstream/org/tiny", ""])
def test_llama_swaps_tokens_count_once_and_nothing_is_asked_below_upstream(
    watch, stack, tmp_path, path, discover
):
    swap = stack.enter_context(LlamaSwap(tmp_path))
    watcher = watch(backend(swap.url + path, pool="chat"), discover=discover)
    watcher.until_state("sleeping" if path else "up", engine="llama-swap")
    assert not swap.is_loaded
    served = Tokens()
    for tokens in (30, 12):
        served += swap.complete(tokens)
        watcher.procfs.show(swap)
        watcher.until(lambda scrape: len(scrape.samples("llm_up")) == 1 + discover)
        watcher.fresh()
        swap.unload()
        # A server that llama-swap has stopped is no outage.
        watcher.until(lambda scrape: [sample.value for sample in scrape.samples("llm_up")] == [1])
        watcher.fresh()
    assert watcher.tokens() == served == Tokens(14, 42)
    assert not swap.is_loaded
    assert [each for each in swap.asked if each.startswith("/upstream")] == [
        "/upstream/"
    ] * 2  # the test's own


@pytest.mark.parametrize("proxy", ["http://model.invalid:8080", "http://localhost:0"])
def test_a_model_of_llama_swap_that_is_out_of_reach_has_no_tokens_and_says_why(watch, stand_in, proxy):
    running = [{"model": name, "state": "ready", "proxy": proxy} for name in "ab"]
    swap = stand_in({"/running": json.dumps({"running": running})})
    watcher = watch(f"{swap.url}/upstream/a")
    scrape = watcher.until_state("no_metrics")
    assert [sample.labels["model"] for sample in scrape.samples("llm_model_loaded")] == ["a"]
    assert "tokens" not in scrape.text
    assert "llama-swap's host" in watcher.findings[0].fix
    assert {path for path, _ in swap.requests} == {"/running"}


def test_a_prefix_that_only_looks_like_llama_swaps_is_read_as_any_other(watch, llama):
    watch(llama(prefix="/upstream/a").url).until_state("up", engine="llama.cpp")


def test_ollamas_tokens_come_from_its_runner_under_its_own_address_and_name(watch, stack, tmp_path):
    ollama = stack.enter_context(NewOllama(tmp_path, {"LLAMA_ARG_ENDPOINT_METRICS": "1"}))
    ollama.complete(500)
    watcher = watch(discover=True)
    watcher.procfs.show(ollama)
    watcher.until(lambda scrape: scrape.samples("llm_generated_tokens_total"))
    served = ollama.complete(30)
    watcher.fresh()
    ollama.unload()
    assert watcher.fresh().value("llm_up") == 1
    assert not ollama.is_loaded
    served += ollama.complete(12)
    watcher.procfs.show(ollama)
    labels = {"backend": ollama.address, "engine": "ollama", "model": "tiny:latest"}
    watcher.until(lambda _: watcher.tokens(**labels) == served)
    assert watcher.tokens() == served == Tokens(14, 42)
    assert ollama.asked.count("/api/generate") == 3  # the test's own


def test_check_names_the_variable_that_gives_ollamas_tokens(watch, stack, tmp_path):
    ollama = stack.enter_context(NewOllama(tmp_path))
    watcher = watch(discover=True)
    watcher.procfs.show(ollama)
    [idle] = llm.check(watcher.config)
    ollama.complete(5)
    watcher.procfs.show(ollama)
    [loaded] = llm.check(watcher.config)
    assert "LLAMA_ARG_ENDPOINT_METRICS=1" in idle.fix
    assert "LLAMA_ARG_ENDPOINT_METRICS=1" in loaded.fix
    assert "no_metrics" in loaded.text
    assert "tokens" not in watcher.until_state("no_metrics").text


@pytest.mark.parametrize(("status", "state"), [(200, "up"), (401, "unauthorized"), (502, "down")])
def test_upstream_is_asked_only_once_llama_swap_is_ruled_out(watch, stand_in, status, state):
    routes = {f"/upstream/a{path}": reply for path, reply in llama_routes().items()}
    proxy = stand_in(routes | {"/running": (status, "<html>", {})})
    watch(f"{proxy.url}/upstream/a").until_state(state)
    assert any(path.startswith("/upstream") for path, _ in proxy.requests) == (status == 200)
