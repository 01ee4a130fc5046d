"""Whatever a backend sends or withholds, it costs only its own series."""

import json
import ssl
import time

import pytest
import trustme

from gputally.sources.llm import client
from gputally.sources.llm.metric_map import MAX_BUCKETS
from gputally.sources.llm.metrics_page import MAX_SAMPLES
from gputally.sources.llm.readings import MAX_MODELS
from tests.rigs.backends import backend, llama_routes
from tests.rigs.programs import free_port
from tests.rigs.scrapes import increase

OK = b"HTTP/1.1 200 OK\r\n"


def never(handler):
    handler.server.closing.wait(120)


def drip(start):
    def send(handler):
        handler.wfile.write(start)
        for _ in range(120):
            if handler.server.closing.wait(1):
                break
            handler.wfile.write(b"x")

    return send


def flood(start):
    def send(handler):
        handler.wfile.write(start)
        for _ in range(1600):
            handler.wfile.write(b"#" * 65535 + b"\n")

    return send


def problem_of(watcher):
    watcher.until(lambda scrape: scrape.value("llm_up") == 0)
    return str(watcher.findings[0])


def test_backends_that_hang_drip_or_flood_cost_bounded_memory_and_delay_no_other(user, stand_in):
    routes = {
        never: "does not answer within 5 s",
        drip(b""): "does not answer within 5 s",
        drip(OK + b"\r\n"): "does not answer within 5 s",
        flood(OK + b"\r\n"): "larger than the limit of 8 MiB",
        flood(OK + b"Content-Length: 104857600\r\n\r\n"): "larger than the limit of 8 MiB",
        flood(OK + b"Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n"): "larger than the limit of 8 MiB",
    }
    bad = {stand_in({"/props": route}): problem for route, problem in routes.items()}
    healthy = stand_in(llama_routes())
    user.configure(llm={"backends": [server.url for server in (*bad, healthy)]})
    exporter = user.serve()
    exporter.scrape_until(lambda scrape: scrape.samples("llm_generated_tokens_total"))
    healthy.routes |= llama_routes(0, 42)
    scrape = exporter.scrape_until(lambda scrape: scrape.value("pool_backends") == 7)
    exporter.scrape_until(lambda _: increase(user.scrapes, "pool_generated_tokens_total") == 42)
    assert scrape.value("pool_backends_up") == scrape.value("collector_up", collector="llm") == 1
    for server, problem in bad.items():
        exporter.wait_until(lambda server=server: f"{server.address}: down" in exporter.output)
        assert any(server.address in line and problem in line for line in exporter.output.splitlines())
    # While the first request to the silent one was waiting, the healthy one was polled at 0, 2 and 4 s.
    assert [path for path, _ in healthy.requests].count("/metrics") >= 3
    assert exporter.peak_mib < 100
    assert exporter.stop() == 0


def test_a_backend_that_hangs_has_one_request_open_while_the_others_are_polled_again_and_again(
    watch, stand_in, monkeypatch
):
    monkeypatch.setattr(client, "REPLY_SECONDS", 100)
    hung, healthy = [stand_in({"/props": never}) for _ in range(20)], stand_in(llama_routes())
    watcher = watch(*(server.url for server in (*hung, healthy)))
    watcher.until(lambda _: all(server.requests for server in hung) and len(healthy.requests) > 20)
    assert [len(server.requests) for server in hung] == [1] * 20


def test_a_page_cut_short_is_not_read_as_a_restart(watch, stand_in):
    server = stand_in(llama_routes(0, 5000, marker=""))
    watcher = watch(server.url)
    watcher.until_state("up")
    server.routes["/metrics"] = (200, "llamacpp:tokens_predicted_total 50", {"Content-Length": 36})
    assert "not send a complete HTTP reply" in problem_of(watcher)
    server.routes |= llama_routes(0, 5001, marker="")
    watcher.until_state("up")
    assert watcher.tokens().generated == 1


def test_a_key_goes_to_its_own_backend_and_not_to_a_redirect_a_proxy_or_a_neighbour(
    watch, stand_in, tmp_path, monkeypatch
):
    elsewhere, neighbour = stand_in({}), stand_in(llama_routes())
    moved = (307, "", {"Location": f"{elsewhere.url}/metrics"})
    keyed = stand_in(llama_routes() | {"/metrics": moved})
    for variable in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(variable, elsewhere.url)
    (tmp_path / "key").write_text("sésame")
    watcher = watch(backend(keyed.url, api_key_file=tmp_path / "key"), neighbour.url)
    watcher.until(lambda scrape: scrape.value("pool_backends") == 2)
    assert {key.encode("latin-1").decode() for _, key in keyed.requests} == {"Bearer sésame"}
    assert {key for _, key in neighbour.requests} == {None}
    assert elsewhere.requests == []
    assert any("redirect, which is not followed" in finding.text for finding in watcher.findings)


def test_a_key_file_that_is_missing_is_named(watch, stand_in, tmp_path):
    watcher = watch(backend(stand_in(llama_routes()).url, api_key_file=tmp_path / "absent"))
    assert f"Cannot read {tmp_path / 'absent'} (no such file or directory); check its path" in problem_of(
        watcher
    )


def test_https_is_verified_against_the_ca_file(watch, stand_in, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    (tmp_path / "ca.pem").write_bytes("# Autorité\n".encode() + authority.cert_pem.bytes())
    (tmp_path / "other.pem").write_bytes(trustme.CA().cert_pem.bytes())
    (tmp_path / "empty.pem").write_text("")
    server = stand_in(llama_routes(), tls=context)
    for file in (None, tmp_path / "other.pem"):
        assert "its issuer's certificate in ca_file" in problem_of(watch(backend(server.url, ca_file=file)))
    for file in (tmp_path / "empty.pem", tmp_path / "absent.pem"):
        assert "name a readable PEM file" in problem_of(watch(backend(server.url, ca_file=file)))
    assert "needs http:// or https://" in problem_of(watch(server.address))
    assert server.requests == []
    watch(backend(server.url, ca_file=tmp_path / "ca.pem")).until_state("up")


def test_another_service_in_a_range_is_no_backend_and_is_seldom_asked(watch, stand_in):
    first = free_port(3)
    page = "<html>Welcome</html>"
    other = stand_in(
        dict.fromkeys(("/props", "/metrics", "/v1/models", "/info", "/api/ps"), page), port=first
    )
    stand_in(llama_routes(), port=first + 2)
    watcher = watch(f"127.0.0.1:{first}-{first + 2}")
    watcher.until(lambda _: len(watcher.findings) == 2)
    assert "none of llama.cpp, vllm, sglang, tgi, ollama" in watcher.findings[0].text
    assert watcher.fresh().value("pool_backends") == 1
    assert len(other.requests) == 6


def test_a_server_that_left_a_range_a_day_ago_is_a_gap_again(watch, stand_in, monkeypatch):
    first = free_port(2)
    server = stand_in(llama_routes(), port=first)
    watcher = watch(f"127.0.0.1:{first}-{first + 1}")
    watcher.until_state("up")
    server.server_close()
    watcher.until_state("down")
    real = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + 24 * 3600 + 1)
    watcher.until(lambda scrape: scrape.value("pool_backends") == 0)
    assert "no server answers yet" in watcher.findings[0].text


@pytest.mark.parametrize(
    ("routes", "problem"),
    [
        ({"/metrics": 'vllm:num_requests_running{a="b"} 1\n' * (MAX_SAMPLES + 1)}, "limit of 20,000 samples"),
        (
            {
                "/metrics": "".join(
                    f'vllm:prompt_tokens_total{{model_name="{n}"}} 1\n' for n in range(MAX_MODELS + 1)
                )
            },
            "limit of 256 models",
        ),
        ({"/api/ps": json.dumps({"models": [{"name": "m"}] * (MAX_MODELS + 1)})}, "limit of 256 models"),
        ({"/props": (200, "[" * 100_000, {"Server": "llama.cpp"})}, "not a valid reply for this engine"),
        (llama_routes() | {"/metrics": (500, "", {})}, "/metrics answers 500"),
    ],
    ids=["samples", "models", "ollama's models", "nesting", "error"],
)
@pytest.mark.usefixtures("capped")
def test_a_reply_past_a_limit_is_refused_in_a_sentence(watch, stand_in, routes, problem):
    assert problem in problem_of(watch(stand_in(routes).url))


@pytest.mark.usefixtures("capped")
def test_long_names_are_shortened_and_a_histogram_with_too_many_buckets_is_left_out(watch, stand_in):
    label = f'model_name="{"m" * 3000}"'
    lines = [f"vllm:prompt_tokens_total{{{label}}} 1", f"vllm:e2e_request_latency_seconds_sum{{{label}}} 1"]
    lines += [
        f'vllm:e2e_request_latency_seconds_bucket{{{label},le="{le}"}} 1'
        for le in (*range(MAX_BUCKETS), "+Inf")
    ]
    scrape = watch(stand_in({"/metrics": "\n".join(lines)}).url).until_state("up")
    assert len(scrape.samples("llm_prompt_tokens_total")[0].labels["model"]) == 200
    assert "request_duration" not in scrape.text
