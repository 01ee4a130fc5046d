"""Requests by client, from a log whose truth is known."""

import json
import re
import tracemalloc

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.common.findings import Level
from gputally.config.nginx import LogConfig
from gputally.ledger.store import MetricStore
from gputally.series import MAX_LABEL_LENGTH, http
from gputally.sources.nginx.clients import ClientNames
from gputally.sources.nginx.findings import examine
from tests.rigs.logs import Watcher, append, counted

FORMAT = '"$request" $status $request_time "$upstream_response_time" "$http_authorization" $remote_user'
COMBINED = 'a - ann [25/Dec/2026:05:45:33 +0000] "POST /generate HTTP/1.1" 200 5 "-" "x"'


def line(key="-", status=200, *, request="POST /v1/chat/completions", upstream="2.000", user="-"):
    return f'"{request} HTTP/1.1" {status} 3.000 "{upstream}" "{key}" {user}\n'.encode()


@pytest.fixture
def log(tmp_path):
    return tmp_path / "access.log"


@pytest.fixture
def names(tmp_path):
    path = tmp_path / "clients.yml"
    path.write_text("hunter2: research\nBearer 0123: support\n")
    return path


@pytest.fixture
def watch(log, request):
    def start(client="http_authorization", **keys):
        watcher = Watcher(LogConfig(path=log, client=client, **{"format": FORMAT} | keys))
        request.addfinalizer(watcher.close)
        return watcher

    return start


def clients(watcher, metric=http.CLIENT_REQUESTS):
    watcher.poll()
    return watcher.series(metric)


def test_inference_is_counted_by_name_with_or_without_bearer(watch, log, names):
    watcher = watch(client_names=names, routes=("/predict",))
    append(log, line("Bearer hunter2") + line("hunter2", 502, upstream="0.500, 0.250") + line("bearer 0123"))
    append(log, line("0123", 429, upstream="-") + line(request="POST /predict") + line("hunter2", 401))
    for request in ("GET /health", "GET /v1/models", "POST /tokenize", "OPTIONS /v1/completions", "POST /x"):
        append(log, line("hunter2", request=request))
    assert clients(watcher) == {"research": 3, "support": 2, "unknown": 1}
    assert clients(watcher, http.CLIENT_ERRORS) == {"research": 1, "support": 0, "unknown": 0}
    assert clients(watcher, http.CLIENT_SECONDS) == {"research": 4.75, "support": 5, "unknown": 2}


def test_a_key_with_no_name_is_a_digest_that_outlasts_a_restart_and_differs_between_sites(watch, log):
    watcher, elsewhere = watch(), watch()
    append(log, line("Bearer hunter2"))
    (digest,) = clients(watcher)
    watcher.restart()
    append(log, line("hunter2"))
    assert re.fullmatch("key-[0-9a-f]{10}", digest)
    assert clients(watcher) == {digest: 2}
    assert digest not in clients(elsewhere)
    assert b"hunter2" not in msgspec.json.encode(watcher.store.saved_state())


def test_a_user_is_shown_as_it_is_unless_it_looks_like_a_key(watch, log):
    watcher = watch("remote_user")
    append(log, line(user="ann") + line(user=r"jos\xC3\xA9") + line(user="sk-hunter2"))
    assert [name[:4] for name in sorted(clients(watcher))] == ["ann", "josé", "key-"]


@pytest.mark.parametrize("many", [1, 100], ids=["line by line", "at once"])
@pytest.mark.parametrize(
    ("log_format", "client", "text", "expected"),
    [
        ("auto", "remote_user", COMBINED, "ann"),
        ("auto", "http_x_forwarded_for", f'{COMBINED} "0123"', "support"),
        (
            "auto",
            "host",
            json.dumps({"method": "POST", "uri": "/generate", "status": 200, "host": "a.example"}),
            "a.example",
        ),
        ("auto", "host", json.dumps({"method": "POST", "uri": "/generate", "status": 200}), "unknown"),
        (
            "json",
            "upstream_addr",
            json.dumps({"request": "POST /generate", "status": 200, "upstream_addr": "b:1"}),
            "b:1",
        ),
        ('"$request" $status', "request", '"POST /generate?key=hunter3 HTTP/1.1" 200', "key-"),
        ("$request_method $request_uri $status", "request_uri", "POST /generate?key=hunter3 200", "key-"),
        ("$request_method $uri$is_args$args $status", "args", "POST /generate?hunter2 200", "research"),
        ("$request_method $uri $status $arg_k", "arg_k", "POST /generate 200 hunter3", "key-"),
        ("$request_method $uri $status $cookie_s", "cookie_s", "POST /generate 200 hunter3", "key-"),
        (
            "$status $http_authorization $request $host",
            "http_authorization",
            "200 Bearer hunter2 POST /generate HTTP/1.1 a",
            "research",
        ),
    ],
)
def test_any_variable_of_any_format_can_name_the_client(
    watch, log, names, log_format, client, text, expected, many
):
    watcher = watch(client, format=log_format, client_names=names)
    append(log, f"{text}\n".encode() * many + (b"junk\n" if many == 1 else b""))
    found = {re.sub("(?<=key-).*", "", name): count for name, count in clients(watcher).items()}
    assert found == {expected: many}
    assert watcher.series(http.REQUESTS) == {"POST /generate 200": many}
    assert clients(watcher, http.CLIENT_SECONDS) == {}


def test_a_request_that_the_format_does_not_quote_keeps_its_route(tmp_path):
    log_format = (
        "$time_iso8601 $remote_addr:$remote_port $upstream_addr $request_time - - $status $upstream_status "
        "$request_length $body_bytes_sent $request $upstream_http_x_trace $http_user_agent $host"
    )
    text = (
        "2026-10-26T00:00:00+00:00 192.0.2.1:5000 127.0.0.1:8080 0.050 - - 200 200 143 5 "
        "POST /v1/completions HTTP/1.1 - Test/1.0 example.org\n"
    )
    for data in (text, f"{text}junk\n"):
        assert counted(tmp_path, data, log_format).series(http.REQUESTS) == {"POST /v1/completions 200": 1}


def test_wrong_keys_make_no_clients(watch, log):
    watcher = watch()
    append(log, b"".join(line(f"guess{number}", 401 + number % 2 * 2) for number in range(50)))
    append(log, line("good", 403) + line("good"))
    assert sorted(clients(watcher).values()) == [2, 50]
    assert clients(watcher)["others"] == 50


def test_a_hundred_thousand_keys_leave_series_and_memory_bounded(watch, log, names):
    watcher = watch(client_names=names)
    append(log, line("early"))
    (early,) = clients(watcher)

    def flood(numbers):
        append(log, b"".join(line(f"Bearer sk-{number:040}") for number in numbers))
        watcher.poll()

    flood(range(80_000))
    tracemalloc.start()
    flood(range(80_000, 100_000))
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    append(log, line("early") + line("hunter2"))
    found = clients(watcher)
    assert kept < 2_000_000  # up to 5,000 values are remembered. These 20,000 would take 7 MB
    assert (len(found), sum(found.values())) == (500 + 2, 100_003)
    assert (found[early], found["research"], found["others"]) == (2, 1, 100_000 - 499)


def test_two_logs_share_their_pools_limit_and_a_client_that_has_left_makes_room(tmp_path):
    paths = [tmp_path / name for name in "ab"]
    watcher = Watcher(
        *(LogConfig(path=path, format=FORMAT, client="remote_user", client_limit=1) for path in paths)
    )
    for path in paths:
        append(path, line(user=path.name))
    assert sorted(clients(watcher)) in (["a", "others"], ["b", "others"])
    state = watcher.store.saved_state()
    state.age += 26 * 3600
    watcher.store = MetricStore(lambda: 0.0, state)
    watcher.restart()
    append(paths[0], line(user="c"))
    assert clients(watcher) == {"c": 1}
    watcher.close()


@pytest.mark.parametrize(
    "text",
    [
        "hunter2: a\nhunter2: b",
        "hunter2: a\nBearer hunter2: b",
        "- hunter2",
        "hunter2:",
        "hunter2: [a",
        "a: *hunter2",
        "research: sk-hunter2hunter2hunter2hunter2",
    ],
)
def test_a_broken_names_file_is_one_error_that_quotes_nothing_and_the_names_stay(watch, log, names, text):
    watcher = watch(client_names=names)
    names.write_text(text)
    append(log, line("hunter2"))
    assert clients(watcher) == {"research": 1}
    (problem,) = (finding for finding in watcher.findings if finding.level is Level.FAILED)
    assert str(names) in str(problem)
    assert "hunter2" not in str(problem)
    names.write_text("hunter2: renamed")
    append(log, line("hunter2"))
    assert clients(watcher) == {"research": 1, "renamed": 1}


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"format": FORMAT}, "POST /v1/completions 200 hunter2"),
        ({"client": "http_x_api_key"}, "POST /v1/completions|200|a:hunter2"),
        ({}, '{"path":"/v1/completions","http_x_api_key":"hunter2"}'),
    ],
)
def test_check_hides_a_key_of_any_shape_in_a_line_that_does_not_parse(log, keys, text):
    log.write_text(f"{text}\n")
    (finding,) = examine([LogConfig(path=log, **keys)])
    assert "/v1/completions" in str(finding)
    assert "hunter" not in str(finding)


def test_check_says_when_the_log_lacks_the_clients_variable(log):
    log.write_text('{"uri":"/","status":200}\n')
    (finding,) = examine([LogConfig(path=log, client="remote_user")])
    assert (finding.level, "add $remote_user" in str(finding)) == (Level.WARNING, True)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"client": "hunter2"}, "write it like $remote_user"),
        ({"client": "$host", "format": "combined"}, "the format has no $host"),
        ({"client_names": "x.yml"}, "client_names needs client"),
    ],
)
def test_a_client_that_cannot_be_read_is_refused(user, keys, words):
    user.configure(nginx=[{"path": "access.log", **keys}])
    error = user.fails("check", "nginx", status=2)
    assert words in error
    assert "hunter2" not in error


@given(st.text())
def test_any_value_gives_a_fit_label_and_a_secret_one_is_never_shown(value):
    plain, _ = ClientNames("remote_user").label(value)
    assert plain.isprintable()
    assert 0 < len(plain) <= MAX_LABEL_LENGTH
    assert re.fullmatch("unknown|key-[0-9a-f]{10}", ClientNames("http_x_api_key").label(value)[0])
