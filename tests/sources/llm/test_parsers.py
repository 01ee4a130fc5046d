"""The backends' addresses as people write them, and any input at all for every parser."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.config.llm import MAX_BACKENDS, LlmConfig, parse_endpoints
from gputally.ledger.llm.samples import BackendStatus, counter_samples, gauge_samples
from gputally.ledger.llm.tokens import TokenCursor, count_growth
from gputally.ledger.store import Transaction
from gputally.sources import host
from gputally.sources.llm.engine import Hints
from gputally.sources.llm.engines import ENGINES
from gputally.sources.llm.llamacpp_replies import MAX_SERIES, MAX_SLOTS, parse_metrics, parse_slots
from gputally.sources.llm.processes import parse_forward, parse_stat
from gputally.sources.llm.readings import BackendFailure, HttpReply, Slot
from gputally.sources.llm.sockets import parse_listeners
from gputally.sources.llm.targets import configured_targets
from tests.rigs.backends import backend, recorded
from tests.sources.llm.engine_pages import SERVERS

LISTENING = "   0: {}:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1000        0 4242 1"
SCRAPS = st.text(max_size=8) | st.sampled_from(
    ["-nan", "1e999", "-1", "9" * 400, '"', "\\", "}", "\n", "null", "\\ud800"]
)


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(0, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(SCRAPS) + text[start + draw(st.integers(0, 12)) :]
    return text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gpu1:8080", ["http gpu1:8080 "]),
        (" https://GPU1/llm/v1/ ", ["https gpu1:443 /llm"]),
        ("http://gpu-1:80-81/a-1/metrics", ["http gpu-1:80 /a-1", "http gpu-1:81 /a-1"]),
        ("[::1]:7861 - 7862", ["http [::1]:7861 ", "http [::1]:7862 "]),
        ("10.0.0.1:80/模型", ["http 10.0.0.1:80 /%E6%A8%A1%E5%9E%8B"]),
    ],
)
def test_an_address_is_read_as_it_was_meant(text, expected):
    assert [" ".join(map(str, endpoint)) for endpoint in parse_endpoints(text)] == expected


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"url": "h:7876-7861"}, "7876-7861 is not a range of ports"),
        ({"url": "h:65535-65536"}, "is not a range of ports"),
        ({"url": "h:1-65535"}, "more than the limit of 1024 ports"),
        ({"url": "http://me:hunter2@h:80"}, "put the key in api_key_file"),
        ({"url": "8080"}, "write it like 127.0.0.1:8080"),
        ({"url": "h:80", "ca_file": "ca.pem"}, "ca_file is for HTTPS"),
    ],
)
def test_a_wrong_backend_is_one_error_that_names_its_line(user, keys, error):
    user.configure(llm={"backends": [keys]})
    message = user.fails("check", "state", status=2)
    assert error in message
    assert "line" in message
    assert "hunter2" not in message


@pytest.mark.usefixtures("capped")
def test_all_the_ranges_together_have_a_limit():
    with pytest.raises(ValueError, match="limit of 1024 ports"):
        LlmConfig(backends=(backend(f"a:1-{MAX_BACKENDS}"), backend("b:1")))


def test_a_single_port_overrides_its_range_and_prefixes_on_one_port_are_told_apart():
    backends = (backend("h:1-3"), backend("h:2", pool="own"), backend("p:80/a"), backend("p:80/b"))
    pools = {target.name: target.config.pool for target in configured_targets(LlmConfig(backends=backends))}
    assert pools == dict.fromkeys(("h:1", "h:3", "p:80/a", "p:80/b"), "default") | {"h:2": "own"}


def test_real_slots_and_socket_rows_are_read():
    slots = parse_slots(HttpReply("/slots", 200, {}, recorded("llama_slots_busy").encode()))
    assert slots == (Slot(0, 7, True, True, 1193), Slot(1, 2, True, True, 1198))
    hosts = ("0100007F", "0" * 32, "0000000000000000FFFF00000100007F")
    listeners = parse_listeners(
        [*map(LISTENING.format, hosts), LISTENING.format("0100007F").replace("0A", "01")]
    )
    assert listeners == [((name, 8080), 1000, 4242) for name in ("127.0.0.1", "::", "127.0.0.1")]
    assert parse_stat(f"7 (a) b) S{' 0' * 18} 99 0") == ("a) b", 99)


@pytest.mark.usefixtures("capped")
def test_slots_and_series_of_llamacpp_are_bounded():
    assert parse_slots(HttpReply("/slots", 200, {}, b"[" + b'{"id":0},' * MAX_SLOTS + b'{"id":0}]')) is None
    assert len(parse_metrics(b"".join(b"llamacpp:x%d_total 1\n" % n for n in range(1000)))) == MAX_SERIES


@pytest.mark.parametrize("name", SERVERS)
@given(st.data())
def test_any_reply_gives_a_reading_that_the_store_takes_or_a_refusal(name, data):
    class Damaging:
        def request(self, path, **_):
            text = data.draw(damaged(SERVERS[name].get(path.partition("?")[0], "")))
            return HttpReply(path, 200, {}, text.encode())

    [engine] = [engine for engine in ENGINES if engine.name == name.split()[0]]
    engine.recognise(Damaging().request)
    with contextlib.suppress(BackendFailure):
        reading = engine.reader(Damaging(), lambda: 0.0).read(Hints(local=True))
        status = BackendStatus("pool", "backend", engine.name, reading)
        counters = list(counter_samples(status, count_growth(TokenCursor(watched=True), reading).growth))
        for sample in counters:
            Transaction().add(*sample)
        for metric, labels, _ in (*counters, *gauge_samples([status], [])):
            assert len(labels) == len(metric.labels)


@given(
    st.text()
    | st.sampled_from(["http://[::1]:1-9/x", LISTENING.format("0100007F"), "7 (a) S" + " 1" * 30]).flatmap(
        damaged
    )
)
def test_no_text_crashes_the_parsers_of_addresses_and_of_proc(text):
    with contextlib.suppress(ValueError):
        assert parse_endpoints(text)
    for parse in (parse_stat, host.parse_cpu, host.parse_memory, host.parse_traffic, host.count_cpus):
        parse(text)
    parse_listeners([text])
    parse_forward(1, ["-proto", "tcp", "-host-port", text, "-container-port", text])
    for engine in ENGINES:
        for start in ([], ["python"], ["llama-server", "--port"], ["ollama"], ["vllm", "serve"]):
            engine.command([*start, *text.split(" ")], {"OLLAMA_HOST": text, "LLAMA_ARG_API_PREFIX": text})
