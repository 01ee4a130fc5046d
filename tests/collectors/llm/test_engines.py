"""Ollama, vLLM, SGLang and TGI give the same series as llama.cpp, as far as they can."""

import json
import re
import subprocess
from functools import partial

import pytest

from tests.rigs.backends import llama_routes, recorded
from tests.rigs.llama import Tokens
from tests.rigs.programs import require
from tests.sources.llm.engine_pages import sglang, sglang_with_priorities, tgi, vllm

PAGES = {
    "vllm": vllm,
    "vllm with old names": partial(vllm, names=("old",)),
    "vllm with both": partial(vllm, names=("old", "new")),
    "sglang": sglang,
    "sglang as its router writes": partial(sglang, prefix="sglang_"),
    "tgi": tgi,
}


@pytest.mark.parametrize("name", PAGES)
def test_each_engine_is_detected_and_mapped_without_adding_copies(watch, stand_in, name):
    engine = name.split()[0]
    server = stand_in(PAGES[name](3))
    watcher = watch(server.url)
    watcher.until_state("up", engine=engine)
    server.routes |= PAGES[name](4)
    scrape = watcher.fresh()

    def value(series, **labels):
        return scrape.value(f"llm_{series}", engine=engine, model="org/model", **labels)

    assert watcher.tokens() == Tokens(1000, 12)
    assert (value("requests_running"), value("requests_waiting")) == (12, 2)
    assert value("request_duration_seconds_count") == 2
    assert value("request_duration_seconds_sum") == 1.5
    assert value("inter_token_seconds_count") == (2 if engine == "tgi" else 8)
    assert value("kv_cache_usage_ratio") == (None if engine == "tgi" else 0.5)
    assert value("cached_prompt_tokens_total") == (None if engine == "tgi" else 128)
    assert value("first_token_seconds_count") == (None if engine == "tgi" else 2)
    assert value("generation_seconds_total") == (1 if engine == "vllm" else None)


@pytest.mark.parametrize("reply", ["vllm_metrics", "vllm_metrics_data_parallel"])
def test_a_real_vllms_page_gives_what_its_client_was_told(watch, stand_in, reply):
    """Each was recorded after nine requests, whose `usage` fields add up to these tokens."""
    server = stand_in(vllm(0, model="tiny"))
    watcher = watch(server.url)
    watcher.until_state("up", engine="vllm")
    server.routes["/metrics"] = recorded(reply)
    scrape = watcher.fresh()
    assert watcher.tokens() == Tokens(369, 365)
    assert scrape.value("llm_request_duration_seconds_count", model="tiny") == 9
    assert scrape.value("llm_first_token_seconds_count", model="tiny") == 9
    assert scrape.value("llm_inter_token_seconds_count", model="tiny") == 365 - 9
    assert scrape.value("llm_requests_running", model="tiny") == 0


def test_sglangs_requests_by_priority_are_not_added_to_their_total(watch, stand_in):
    server = stand_in(sglang_with_priorities(1))
    watcher = watch(server.url)
    watcher.until_state("up", engine="sglang")
    server.routes |= sglang_with_priorities(2)
    scrape = watcher.fresh()
    assert (scrape.value("llm_requests_running"), scrape.value("llm_requests_waiting")) == (12, 2)
    assert watcher.tokens() == Tokens(0, 12)


def test_histograms_keep_each_engines_buckets_and_the_scrape_passes_promtool(watch, stand_in):
    pages = (vllm, sglang, tgi)
    servers = [stand_in(page(1)) for page in pages]
    others = [stand_in(llama_routes()), stand_in({"/api/ps": recorded("ollama_ps_forever")})]
    watcher = watch(*(server.url for server in (*servers, *others)))
    watcher.until(lambda scrape: scrape.value("pool_backends_up") == 5)
    for server, page in zip(servers, pages, strict=True):
        server.routes |= page(2)
    scrape = watcher.fresh()

    def buckets(engine):
        samples = scrape.samples("llm_first_token_seconds_bucket", engine=engine)
        return [(sample.labels["le"], sample.value) for sample in samples]

    assert buckets("vllm") == [("0.001", 0), ("0.005", 0), ("0.01", 2), ("0.02", 2), ("+Inf", 2)]
    assert buckets("sglang") == [("0.1", 2), ("0.2", 2), ("0.4", 2), ("+Inf", 2)]
    command = [require("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=scrape.text, text=True, capture_output=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("page", [sglang, tgi])
def test_an_engine_with_no_start_time_and_no_counter_before_its_first_request_survives_a_restart(
    watch, stand_in, page
):
    server = stand_in(page(0))
    watcher = watch(server.url)
    watcher.until_state("up")
    for spells in (2, 0, 3, 1):  # two restarts, the second one unseen
        server.routes |= page(spells)
        watcher.fresh()
    assert watcher.tokens() == Tokens(6000, 72)


def test_a_vllm_that_restarted_and_passed_its_old_count_while_we_were_down_counts_in_full(watch, stand_in):
    server = stand_in(vllm(1))
    first = watch(server.url)
    first.fresh()
    first.close()
    server.routes |= vllm(5, started_after_us=1.8e9)
    second = watch(server.url, store=first.store)
    second.fresh()
    assert second.tokens() == Tokens(5000, 60)


def test_a_label_with_spaces_quotes_and_braces_is_kept(watch, stand_in):
    name = 'my "best" mödel} 1 \\ {x'
    scrape = watch(stand_in(vllm(1, model=name)).url).until_state("up")
    assert scrape.value("llm_requests_running", model=name) == 12


@pytest.mark.parametrize(
    ("engine", "page", "fix"),
    [("vllm", {"/metrics": "python_info 1\n"}, "--disable-log-stats"), ("sglang", {}, "--enable-metrics")],
)
def test_an_engine_started_without_metrics_is_up_and_the_fix_names_its_flag(
    watch, stand_in, engine, page, fix
):
    watcher = watch(stand_in({"/v1/models": json.dumps({"data": [{"owned_by": engine}]}), **page}).url)
    assert watcher.until_state("no_metrics", engine=engine).value("llm_up") == 1
    assert fix in watcher.findings[0].fix


def test_ollama_shows_its_models_memory_and_no_token_series(watch, stand_in):
    loaded = json.loads(recorded("ollama_ps_forever"))
    loaded["models"][0] |= {"size": 8000, "size_vram": 6000}
    server = stand_in({"/api/ps": json.dumps(loaded)})
    watcher = watch(server.url)
    scrape = watcher.until_state("up", engine="ollama")
    assert scrape.value("llm_model_memory_bytes", model="tiny:latest") == 8000
    assert scrape.value("llm_model_gpu_memory_bytes", model="tiny:latest") == 6000
    assert "tokens" not in scrape.text
    assert "requests" not in scrape.text
    server.routes["/api/ps"] = '{"models":[]}'
    scrape = watcher.fresh()
    assert (scrape.value("llm_up"), scrape.value("llm_model_loaded")) == (1, None)


def test_another_engine_may_take_the_port(watch, stand_in):
    server = stand_in(llama_routes(10, 10))
    watcher = watch(server.url)
    watcher.until_state("up", engine="llama.cpp")
    server.routes = vllm(1)
    assert len(watcher.until_state("up", engine="vllm").samples("llm_up")) == 1
    assert watcher.tokens() == Tokens(1000, 12)


def served_after_our_first_look(watch, stand_in, *pages):
    """A watcher of servers that had done nothing when it first looked, and then show `pages`."""
    servers = [stand_in({"/metrics": re.sub(r"(_total\S*) \S+", r"\1 0", page)}) for page in pages]
    watcher = watch(*(server.url for server in servers))
    watcher.fresh()
    for server, page in zip(servers, pages, strict=True):
        server.routes["/metrics"] = page
    watcher.fresh()
    return watcher, servers


def test_a_prompt_that_vllm_prefills_on_one_server_and_decodes_on_another_counts_once(watch, stand_in):
    watcher, _ = served_after_our_first_look(
        watch, stand_in, recorded("vllm_prefill"), recorded("vllm_decode")
    )
    assert watcher.scrape().value("pool_prompt_tokens_total") == 1001  # decode computes the last one again


def test_a_cached_prompt_that_waited_for_memory_on_vllm_counts_once(watch, stand_in):
    hits = 'vllm:prefix_cache_hits_total{engine="0",model_name="tiny"}'
    page = recorded("vllm_metrics").replace(f"{hits} 256.0", f"{hits} 2560.0")
    assert "2560.0" in page
    watcher, _ = served_after_our_first_look(watch, stand_in, page)
    assert watcher.scrape().total("llm_cached_prompt_tokens_total") == 256


def test_a_split_prompt_of_sglang_counts_once_with_its_cached_part_and_its_first_token(watch, stand_in):
    def page(role, generated):
        counts = {"prompt": 1000, "cached": 600, "generation": generated}
        labels = f'{{engine_type="{role}",model_name="a"}}'
        return "".join(f"sglang:{name}_tokens_total{labels} {count}\n" for name, count in counts.items())

    watcher, _ = served_after_our_first_look(watch, stand_in, page("prefill", 1), page("decode", 200))
    assert watcher.tokens() == (1000, 200)
    assert watcher.scrape().total("llm_cached_prompt_tokens_total") == 600


@pytest.mark.parametrize("prefix", ["ray_vllm:", "ray_vllm_"])
def test_vllm_under_ray_is_counted_while_its_replicas_come_and_go(watch, stand_in, prefix):
    page = recorded("vllm_under_ray").replace("ray_vllm:", prefix)
    watcher, [server] = served_after_our_first_look(watch, stand_in, page)
    assert watcher.tokens(engine="vllm", model="acme/small") == (60, 300)
    second = page.replace("w1", "w2")
    for now in (page + second, second, second + page.replace("w1", "w3")):
        server.routes["/metrics"] = now
        watcher.fresh()
    assert watcher.tokens() == (3 * 60, 3 * 300)


def test_a_llama_cpp_page_that_comes_as_one_json_string_is_read(watch, stand_in):
    server = stand_in(llama_routes())
    watcher = watch(server.url)
    watcher.until_state("up")
    status, page, headers = llama_routes(7, 30)["/metrics"]
    server.routes["/metrics"] = status, json.dumps(f"# HELP a\n{page}"), headers
    watcher.fresh()
    assert watcher.tokens() == (7, 30)
