"""llama.cpp in each of its states, and its tokens while they are being made."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from gputally.sources.llm import client
from tests.rigs.backends import backend, llama_routes, recorded
from tests.rigs.llama import MODEL, Tokens, post
from tests.rigs.programs import free_port, wait_until


@pytest.fixture
def in_background(stack):
    return stack.enter_context(ThreadPoolExecutor()).submit


def stream(server, tokens):
    reply = post(
        f"{server.url}/completion", {"prompt": "a", "n_predict": tokens, "stream": True}, stream=True
    )
    return reply, (line for line in reply.iter_lines() if line)


def test_a_20_second_generation_shows_a_rate_while_it_runs_and_ends_at_the_exact_total(
    watch, llama, pace, in_background
):
    server = llama(env=pace.env)
    watcher = watch(server.url)
    watcher.run_freely()
    watcher.until_state("up")
    pace.set(0.1)
    request = in_background(server.complete, 200)
    rates, totals = set(), set()

    def finished(scrape):
        if scrape.value("llm_requests_running", model=MODEL) and not request.done():
            rates.add(watcher.collector.latest()[0].generated_rate)
            totals.add(scrape.value("pool_generated_tokens_total"))
        return request.done()

    watcher.until(finished, every=0.5, timeout=120)
    assert len(totals) >= 5
    assert len(rates - {0}) >= 4
    assert 3 < sorted(rates)[len(rates) // 2] < 11  # the pace allows 10 a second
    scrape = watcher.fresh()
    assert watcher.tokens() == request.result() == Tokens(7, 200)
    assert scrape.value("llm_generation_seconds_total") >= 19.9
    assert scrape.value("llm_slots", model=MODEL) == 2


def test_a_cancelled_stream_counts_and_the_next_prefill_does_not_count_it_again(
    watch, llama, pace, in_background
):
    server = llama("-np", "1", "-b", "32", env=pace.env)
    watcher = watch(server.url)
    watcher.until_state("up")
    pace.set(0.02)
    reply, chunks = stream(server, 5000)
    assert len(list(islice(chunks, 30))) == 30
    watcher.until(lambda _: watcher.tokens().generated >= 30)
    reply.close()
    slot = wait_until(
        lambda: next((slot for slot in server.get("/slots").json() if not slot["is_processing"]), None)
    )
    made = slot["next_token"][0]["n_decoded"]
    assert "llamacpp:tokens_predicted_total 0\n" in server.get("/metrics").text
    watcher.fresh()
    assert watcher.tokens().generated == made

    pace.set(0.1)  # during these 15 batches its slot shows the cancelled task's count
    request = in_background(server.complete, 3, prompt="ab " * 160)
    watcher.until(lambda _: request.done())
    watcher.fresh()
    assert watcher.tokens().generated == made + 3


def test_requests_that_overlap_the_polls_end_at_the_exact_total(watch, llama, in_background):
    server = llama()
    watcher = watch(server.url)
    watcher.until_state("up")
    requests = [in_background(server.complete, 40 + 13 * index) for index in range(24)]
    watcher.until(lambda _: all(request.done() for request in requests), every=0)
    watcher.fresh()
    assert watcher.tokens() == sum((request.result() for request in requests), Tokens())


def test_a_server_behind_a_long_prefill_is_busy_and_a_frozen_one_is_down(
    watch, llama, pace, in_background, monkeypatch
):
    monkeypatch.setattr(client, "REPLY_SECONDS", 1)
    server = llama(env=pace.env)
    watcher = watch(server.url)
    watcher.until_state("up")
    pace.set(60)
    request = in_background(server.complete, 5)
    try:
        scrape = watcher.until_state("busy")
    finally:
        pace.set(0)
    assert scrape.value("llm_up") == scrape.value("pool_backends_up") == 1
    assert scrape.value("llm_requests_running") is None
    request.result()
    watcher.until(lambda _: watcher.tokens() == server.served)

    os.kill(server.pid, signal.SIGSTOP)
    scrape = watcher.until_state("down")
    assert scrape.value("llm_up") == 0
    assert scrape.value("pool_generated_tokens_total") == 5
    os.kill(server.pid, signal.SIGCONT)
    watcher.until_state("up")
    watcher.fresh()
    assert watcher.tokens() == server.served
    assert watcher.collector.latest()[0].generated_rate == 0


def test_a_server_that_is_loading_is_told_from_one_that_is_down(watch, llama, tmp_path):
    os.mkfifo(tmp_path / "never.gguf")
    server = llama(model=tmp_path / "never.gguf", wait=False)
    watcher = watch(server.url)
    assert watcher.until_state("loading").value("llm_up", engine="llama.cpp") == 0
    assert "wait, and look at its log" in watcher.findings[0].fix


def test_a_key_and_a_prefix_are_used_and_slots_may_be_off(watch, llama, tmp_path):
    (tmp_path / "key").write_text("sesame")
    server = llama("--no-slots", key="sesame", prefix="/x/y")
    watcher = watch(backend(f"{server.url}/v1", api_key_file=tmp_path / "key"))
    watcher.until_state("up", backend=server.address)
    server.complete(12)
    watcher.until(lambda _: watcher.tokens(model=MODEL) == Tokens(7, 12))


def test_when_every_server_is_dead_nothing_stale_is_shown_and_totals_stay(watch, llama):
    first = free_port(3)
    servers = [llama(port=first + index) for index in range(3)]
    watcher = watch(f"127.0.0.1:{first}-{first + 2}")
    watcher.until(lambda scrape: scrape.value("pool_backends_up") == 3)
    for server in servers:
        server.complete(100)
    watcher.fresh()
    for server in servers:
        server.kill()
    scrape = watcher.until(lambda scrape: scrape.value("pool_backends_up") == 0)
    assert scrape.value("pool_backends") == 3
    assert scrape.value("pool_generated_tokens_total") == 300
    assert scrape.value("pool_requests_running") is None
    assert [status.generated_rate for status in watcher.collector.latest()] == [None] * 3
    assert watcher.collector.llamacpp_totals()["tokens_predicted_total"] == 300
    assert watcher.collector.llamacpp_totals()["n_decode_total"] == 300


def test_the_death_of_a_server_asks_for_a_save_at_once(watch, llama):
    server = llama()
    watcher = watch(server.url)
    watcher.fresh()
    watcher.store.save_requested.clear()
    server.complete()
    watcher.fresh()
    assert not watcher.store.save_requested.is_set()
    server.kill()
    watcher.until_state("down")
    assert watcher.store.save_requested.is_set()


@pytest.mark.parametrize(
    "page", [recorded("llama_metrics_inf"), recorded("llama_metrics_inf").replace(" inf", " -nan")]
)
def test_speed_gauges_and_high_water_marks_are_not_passed_on_and_an_absent_figure_stays_absent(
    watch, stand_in, page
):
    server = stand_in(llama_routes() | {"/metrics": page})
    scrape = watch(server.url).until_state("up")
    names = {
        line.partition("{")[0].removeprefix("gputally_")
        for line in scrape.text.splitlines()
        if line[0] != "#"
    }
    assert {name for name in names if name.startswith("llm_")} == {
        *(
            "llm_up",
            "llm_state",
            "llm_model_loaded",
            "llm_slots",
            "llm_requests_running",
            "llm_requests_waiting",
        ),
        *("llm_prompt_tokens_total", "llm_generated_tokens_total"),
        *("llm_prompt_seconds_total", "llm_generation_seconds_total"),
    }
    assert not any(":" in name for name in names)


def test_a_counter_of_six_digits_is_read(watch, stand_in):
    server = stand_in(llama_routes(999_000) | {"/slots": "[]"})
    watcher = watch(server.url)
    watcher.until_state("up")
    server.routes["/metrics"] = (200, recorded("llama_metrics_over_1e6"), {"Process-Start-Time-Unix": "1"})
    watcher.fresh()
    assert watcher.tokens().prompt == 1_000_260 - 999_000


def test_a_newer_build_gives_cached_and_speculative_tokens(watch, stand_in):
    server = stand_in(llama_routes())
    watcher = watch(server.url)
    watcher.until_state("up")
    more = """llamacpp:prompt_tokens_cached_total 900
llamacpp:spec_decode_num_draft_tokens_total 40
llamacpp:spec_decode_num_accepted_tokens_total 25
llamacpp:spec_decode_num_accepted_tokens_per_pos_total{position="0"} 15
"""
    server.routes |= llama_routes(100, 30, more=more)
    scrape = watcher.fresh()
    assert scrape.value("llm_cached_prompt_tokens_total") == 900
    assert scrape.value("llm_draft_tokens_total") == 40
    assert scrape.value("llm_accepted_draft_tokens_total") == 25


def test_an_old_build_is_read_by_its_own_words(watch, stand_in):
    def routes(decoded):
        slot = {
            "id": 0,
            "id_task": 4,
            "state": 1,
            "next_token": {"has_next_token": True, "n_decoded": decoded},
        }
        return llama_routes(more="llamacpp:kv_cache_usage_ratio 0.25\nllamacpp:requests_processing 1\n") | {
            "/props": json.dumps({"default_generation_settings": {"model": "/m/old.gguf"}, "total_slots": 1}),
            "/slots": json.dumps([slot]),
        }

    server = stand_in(routes(10))
    watcher = watch(server.url)
    assert watcher.until_state("up").value("llm_kv_cache_usage_ratio", model="old.gguf") == 0.25
    server.routes |= routes(75)
    watcher.fresh()
    assert watcher.tokens().generated == 65


def test_a_proxy_that_passes_only_metrics_is_enough(watch, stand_in):
    server = stand_in({"/metrics": recorded("llama_metrics_busy")})
    scrape = watch(server.url).until_state("up", engine="llama.cpp")
    assert (scrape.value("pool_requests_running"), scrape.value("pool_requests_waiting")) == (2, 1)


def test_a_balancer_in_place_of_a_server_is_named_and_its_history_is_not_counted_over_and_over(
    watch, stand_in
):
    server = stand_in(llama_routes(0, 520, marker="a"))
    watcher = watch(server.url)
    watcher.until_state("up")
    for marker, generated in [("b", 10), ("a", 520)] * 3:
        server.routes |= llama_routes(0, generated, marker=marker)
        watcher.fresh()
    assert watcher.tokens().generated == 10
    assert "not their balancer" in watcher.findings[0].fix
