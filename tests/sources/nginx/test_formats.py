"""What lines mean. The samples are one run of a real nginx, logged in four formats."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.collectors.nginx import check
from gputally.common.findings import Level
from gputally.config import Config
from gputally.config.nginx import MAX_ROUTES, LogConfig, parse_format
from gputally.ledger import requests as ledger
from gputally.ledger.requests import RequestLedger
from gputally.ledger.store import MetricStore
from gputally.series import http
from gputally.sources.nginx.parser import Parser
from gputally.sources.nginx.requests import Requests
from tests.rigs.logs import SAMPLES, counted, lines, tallied
from tests.rigs.nginx import FORMATS

CHAT = "/v1/chat/completions"
SAMPLE_REQUESTS = {
    f"POST {CHAT} 200": 16,
    f"POST {CHAT} 499": 1,
    f"POST {CHAT} 502": 3,
    "POST other 404": 2,
    "POST /chat/completions 200": 1,
    "POST /completion 200": 1,
    "GET /metrics 200": 6,
}
COMBINED = '10.0.0.1 - {user} [25/Dec/2026:05:45:33 +0000] "{request}" {status} 12 "-" "{agent}"{rest}\n'


def combined(request="GET /health HTTP/1.1", status=200, user="-", agent="curl", rest=""):
    return COMBINED.format(request=request, status=status, user=user, agent=agent, rest=rest)


def json_line(**fields):
    return json.dumps({"method": "POST", "uri": CHAT, "status": "200"} | fields) + "\n"


def seconds(watcher, metric=http.REQUEST_DURATION):
    """Each route's count and sum."""
    return {route: (sum(each[:-1]), round(each[-1], 3)) for route, each in watcher.series(metric).items()}


@pytest.mark.parametrize(
    ("sample", "log_format"),
    [
        *((name, "auto") for name in ("combined", "json", "pipe_uri", "pipe_request_uri")),
        *(
            (name, given)
            for name in ("combined", "json")
            for given in (name, FORMATS[name])
            if "{" not in given
        ),
        ("pipe_uri", "pipe"),
        ("pipe_request_uri", FORMATS["pipe"]),
        ("json", FORMATS["json"].replace('"body_bytes_sent"', '"bytes"').replace('"request_com', '"com')),
    ],
)
@pytest.mark.parametrize("copies", [1, 40])
def test_every_format_gives_the_same_requests_failures_and_short_paths_included(
    tmp_path, sample, log_format, copies
):
    watcher = counted(tmp_path, (SAMPLES / f"{sample}.log").read_bytes() * copies, log_format)
    assert watcher.series(http.REQUESTS) == {key: count * copies for key, count in SAMPLE_REQUESTS.items()}
    assert watcher.total(http.LOG_LINES) == 30 * copies
    assert watcher.total(http.LOG_UNPARSED_LINES) == 0


def test_retries_count_for_each_backend_that_was_tried(tmp_path):
    watcher = counted(tmp_path, "".join((SAMPLES / "json.log").read_text().splitlines(True)[17:28]))
    assert watcher.series(http.UPSTREAM_ATTEMPTS) == {
        "127.0.0.1:21020 200": 3,
        "127.0.0.1:21020 502": 1,
        "127.0.0.1:21020 none": 1,
        "127.0.0.1:21021 200": 4,
        "127.0.0.1:21021 502": 1,
        "127.0.0.1:21022 502": 1,
        "pool 502": 3,
    }
    assert watcher.series(http.UPSTREAM_SECONDS) == pytest.approx(
        {"127.0.0.1:21020": 0.504, "127.0.0.1:21021": 1.008, "127.0.0.1:21022": 0, "pool": 0}
    )
    assert watcher.series(http.ABANDONED) == {CHAT: 2, "/metrics": 0}
    assert watcher.series(http.RESPONSE_BYTES) == {CHAT: 257810 + 3 * 157, "/metrics": 3 * (1638 + 1642)}
    assert seconds(watcher, http.FIRST_BYTE) == {CHAT: (1, 0.005), "/metrics": (6, 0.005)}


def test_unquoted_lists_of_retries_and_redirects_are_read_and_the_first_byte_waits_for_them_all(tmp_path):
    log_format = (
        "$request_uri $status $upstream_addr $upstream_status $upstream_header_time $upstream_response_time"
    )
    text = (
        "/health 200 a:1, [::1]:2 : unix:/run/b.sock 504, 302 : 200 -, 0.100 : 0.250 2.000, 0.125 : 4.000\n"
        "/health 200 - - - -\n"
    )
    watcher = counted(tmp_path, text, log_format)
    assert watcher.series(http.REQUESTS) == {"other /health 200": 2}
    assert watcher.series(http.UPSTREAM_SECONDS) == {"a:1": 2, "[::1]:2": 0.125, "unix:/run/b.sock": 4}
    assert set(watcher.series(http.UPSTREAM_ATTEMPTS)) == {"a:1 504", "[::1]:2 302", "unix:/run/b.sock 200"}
    assert seconds(watcher, http.FIRST_BYTE) == {"/health": (1, 2.375)}


@pytest.mark.parametrize("query", ["tag=a|b", "ids=1|2|3|4", "ids=100|404|300|400", "x=" + "|200" * 2000])
@pytest.mark.parametrize("rest", ["", "|502|10.0.0.2:80|9.000"])
def test_a_separator_in_the_uri_changes_neither_status_nor_time(tmp_path, query, rest):
    watcher = counted(tmp_path, f"2026-12-25T05:46:08+00:00|POST|{CHAT}?{query}|200|594|0.003{rest}\n")
    assert watcher.series(http.REQUESTS) == {f"POST {CHAT} 200": 1}
    assert seconds(watcher) == {CHAT: (1, 0.003)}


def test_a_separator_in_the_fifth_field_does_not_hide_a_request_or_mislead_about_the_next(tmp_path):
    start = f"2026-12-25T05:46:08Z|POST|{CHAT}"
    watcher = counted(tmp_path, f"{start}|200|a|b|0.003\n{start}?a=|404|x|200|7|0.004\n")
    assert watcher.series(http.REQUESTS) == {f"POST {CHAT} 200": 2}


@pytest.mark.parametrize(
    ("rest", "latency"),
    [("", None), (" 1.250", 1.25), (' "10.0.0.9"', None), (' "-" 1.250 0.900', 1.25), (" rt=1.250 x", 1.25)],
)
def test_combined_has_a_latency_only_where_the_request_time_follows(tmp_path, rest, latency):
    watcher = counted(tmp_path, combined(rest=rest) + combined(user="Jo Bloggs", rest=rest))
    assert watcher.series(http.REQUESTS) == {"GET /health 200": 2}
    assert seconds(watcher) == ({"/health": (2, 2 * latency)} if latency else {})


def test_a_time_on_a_buckets_edge_belongs_to_it(tmp_path):
    watcher = counted(tmp_path, b"".join(lines(seconds=each) for each in (0, 0.005, 0.006, 300, 300.001)))
    assert watcher.series(http.REQUEST_DURATION)["/v1/completions"][:-1] == (2, 1, *[0] * 10, 1, 1)


@pytest.mark.parametrize(
    ("line", "labels"),
    [
        (combined(r"\x16\x03\x01\x02", 400), "other other 400"),
        (combined("", 400), "other other 400"),
        (combined("GET /health", "009"), "GET /health other"),
        (combined("GET http://example.org/health?a HTTP/1.1"), "GET /health 200"),
        (combined("BREW /v1/models/acme/llama HTTP/1.1", 405), "other /v1/models/* 405"),
        (combined(agent=r"a\" 500 1 \"b\\"), "GET /health 200"),
        ("2026-12-25T05:46:08+00:00|-|-|400|0|0.000\n", "other other 400"),
        (json_line(method="", uri="", status="400"), "other other 400"),
        (lines(uri="/").replace(b"\n", b" \n"), "POST / 200"),
        (json_line(status="000"), f"POST {CHAT} other"),
        (json_line(agent="Q").replace("Q", r"\x22"), f"POST {CHAT} 200"),
        (json_line(uri=f"{CHAT}?Q").encode().replace(b"Q", b"\xff\xfe"), f"POST {CHAT} 200"),
        (lines(uri="/health?Q").replace(b"Q", b"\xc3\x28\x85"), "POST /health 200"),
        (b"\xef\xbb\xbf" + lines(uri="/").replace(b"\n", b"\r\n\r\n"), "POST / 200"),
    ],
)
def test_a_malformed_or_oddly_written_request_is_still_a_request(tmp_path, line, labels):
    watcher = counted(tmp_path, line)
    assert watcher.series(http.REQUESTS) == {labels: 1}
    assert (watcher.total(http.LOG_LINES), watcher.total(http.LOG_UNPARSED_LINES)) == (1, 0)


def test_json_keys_may_come_in_any_order_and_change_from_line_to_line(tmp_path):
    text = (
        json_line()
        + json.dumps({"request_time": 2, "status": 200, "request_uri": CHAT, "request_method": "POST"})
        + "\n"
        + json_line(uri="/rewritten", request=f"POST {CHAT} HTTP/2.0", more={"a": []})
        + "".join(json_line(request_time=each) for each in ("0.5", "-", "", None, "nan", "inf", -1, 1e300))
    )
    watcher = counted(tmp_path, text)
    assert watcher.series(http.REQUESTS) == {f"POST {CHAT} 200": 11}
    assert seconds(watcher) == {CHAT: (2, 2.5)}


def test_a_key_that_a_reload_adds_is_read_from_its_first_line(tmp_path):
    assert seconds(counted(tmp_path, json_line() + json_line(request_time="0.5"))) == {CHAT: (1, 0.5)}


def test_a_log_may_change_its_format_and_lines_that_do_not_parse_are_counted(tmp_path):
    cut = combined()[:70] + "\n"
    junk = f'{cut}hello\n{{"status": 200}}\n[1]\n{"[" * 5000}\n{{"a":{"[" * 5000}\n'
    watcher = counted(tmp_path, (lines(100).decode() + combined() * 100 + junk + json_line() * 100) * 2)
    assert watcher.total(http.REQUESTS) == 600
    assert (watcher.total(http.LOG_LINES), watcher.total(http.LOG_UNPARSED_LINES)) == (612, 12)
    assert watcher.findings[0].level is Level.WARNING


@pytest.mark.parametrize(
    ("log_format", "line"),
    [
        ('"$request" "$status" $request_time', '"GET /health HTTP/1.1" "200" 0.250'),
        (
            "log_format m escape=json '$request_method ${uri}'\n ' $status \"$request_time\"';",
            'GET /health 200 "0.250"',
        ),
        ("log_format m $request_method,$uri,$status,$request_time;", "GET,/health,200,0.250"),
        (r"$request_method\t$host$request_uri\t$status\t$request_time", "GET\ta.org/health?b\t200\t0.250"),
        ("$request_method $uri$is_args$args $status $request_time", "GET /health?a b 200 0.250"),
        (
            "[$time_local] $request $status rt=$request_time",
            "[25/Dec/2026:05:45:33 +0000] GET /health HTTP/1.1 200 rt=0.250",
        ),
        ("$http_user_agent|$status|$request_time|$request", "a|b|c|200|0.250|GET /health HTTP/1.1"),
        (
            'escape=none "$request_body" $status "$request" $request_time',
            '"{"a": "b"}" 200 "GET /health HTTP/1.1" 0.250',
        ),
        ("(.*) é $pipe$status $status $request_time $request", "(.*) é .200 200 0.250 GET /health"),
    ],
)
def test_any_log_format_is_read_as_it_is_pasted(tmp_path, log_format, line):
    watcher = counted(tmp_path, f"{line}\n", log_format)
    assert watcher.series(http.REQUESTS) == {"GET /health 200": 1}
    assert seconds(watcher) == {"/health": (1, 0.25)}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("main", "choose from auto, combined, pipe, json"),
        ("$request $upstream_status", r"without \$status"),
        ("log_format main '$status", "paste it whole"),
        ("$status" + " $a" * 200, "limit"),
        ("$status " + "a" * 10_000, "limit"),
    ],
)
@pytest.mark.usefixtures("capped")
def test_a_format_that_cannot_work_is_refused(text, advice):
    with pytest.raises(ValueError, match=advice):
        parse_format(text)


@pytest.mark.usefixtures("capped")
def test_separators_in_many_fields_do_not_make_a_line_take_for_ever(tmp_path):
    log_format = "|".join(f"$http_{number}" for number in range(30)) + "|$status|end"
    assert counted(tmp_path, "|" * 100_000 + "\n", log_format).total(http.LOG_UNPARSED_LINES) == 1


@pytest.mark.usefixtures("capped")
def test_the_users_routes_come_before_the_known_patterns(tmp_path):
    paths = ("/v1/files/1", "/v1/files/2/content", "/v1/models/a", "/v1/models", "/a[1]x", "/a1x")
    text = b"".join(lines(uri=path) for path in paths)
    watcher = counted(tmp_path, text, routes=("/v1/files/*", "/v1/*", "/a[1]*"))
    counts = {key.split()[1]: count for key, count in watcher.series(http.REQUESTS).items()}
    assert counts == {"/v1/files/*": 2, "/v1/*": 1, "/v1/models": 1, "/a[1]*": 1, "other": 1}
    with pytest.raises(ValueError, match="limit"):
        LogConfig(path=tmp_path, routes=("/a",) * (MAX_ROUTES + 1))


@pytest.mark.usefixtures("capped")
def test_series_past_their_limits_are_folded_and_no_request_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_REQUEST_SERIES", 1)
    monkeypatch.setattr(ledger, "MAX_UPSTREAM_SERIES", 2)
    text = "".join(
        json_line(uri=uri, upstream_addr=f"h:{port}", upstream_status="200")
        for port, uri in enumerate((CHAT, "/health", "/metrics", CHAT))
    )
    watcher = counted(tmp_path, text)
    assert watcher.series(http.REQUESTS) == {f"POST {CHAT} 200": 2, "other other 200": 2}
    assert watcher.series(http.UPSTREAM_ATTEMPTS) == {"h:0 200": 1, "h:1 200": 1, "other 200": 2}


def test_requests_can_be_counted_without_a_file():
    store, tally = MetricStore(lambda: 0.0), RequestLedger("chat")
    tally.add(Requests(methods=["POST"] * 2, targets=[CHAT] * 2, statuses=["200"] * 2, seconds=[1.5, None]))
    with store.transaction() as transaction:
        tally.flush(transaction, store)
    assert store.values(http.REQUESTS) == {("chat", "POST", CHAT, "200"): 2}
    assert store.values(http.REQUEST_DURATION)["chat", CHAT][-1] == 1.5


@pytest.mark.parametrize(
    ("text", "log_format", "level", "advice"),
    [
        (combined("GET /?key=hunter2 HTTP/1.1"), "pipe", Level.FAILED, "so set `format: combined`"),
        (combined() + "a|b|c|Bearer hunter2|e\n", "auto", Level.WARNING, "like pipe with other fields"),
        ("2026/12/25 05:45:33 [error] 7#7: oh\n", "auto", Level.FAILED, "nginx's error log"),
        ('{"code": 200}\n', "auto", Level.FAILED, "looks like json"),
        (combined(), "auto", Level.OK, "add $request_time"),
    ],
)
def test_check_shows_a_line_that_does_not_parse_and_its_likely_format(
    tmp_path, text, log_format, level, advice
):
    (tmp_path / "log").write_text(text)
    (finding,) = check(Config(nginx=(LogConfig(path=tmp_path / "log", format=log_format),)))
    assert finding.level is level
    assert advice in finding.fix
    assert level is Level.OK or text.splitlines()[-1][:5] in finding.text
    assert "hunter2" not in str(finding)


_SAMPLE_LINES = [line for path in sorted(SAMPLES.iterdir()) for line in path.read_bytes().splitlines()[16:28]]
_PIECES = st.sampled_from([b'"', b"|", b"\\", b"\n", b" ", b", ", b" : ", b"-", b"9" * 400, b"\xff", b"e9"])
_damaged = st.builds(
    lambda line, at, cut, piece: line[: at % len(line)] + piece + line[at % len(line) + cut :],
    st.sampled_from(_SAMPLE_LINES),
    st.integers(0, 400),
    st.integers(0, 5),
    _PIECES | st.binary(max_size=5),
)
_AUTO = Parser("auto")


@given(st.lists(_damaged | st.sampled_from(_SAMPLE_LINES) | st.binary(), max_size=6))
def test_damaged_lines_never_crash_and_mean_the_same_together_as_apart(some):
    data = b"".join(line + b"\n" for line in some)
    together = _AUTO.parse(data)
    assert sum(tallied(together).values()) == together.lines - together.unparsed
    assert tallied(together) == tallied(*(_AUTO.parse(line + b"\n") for line in data.split(b"\n")))


_FORMAT_PIECES = ["$status", "$request", "$uri", "$upstream_addr", "${a}", "$", *"\"'\\ |^]-;", "log_format "]


@given(st.lists(st.sampled_from(_FORMAT_PIECES) | st.text(max_size=2)).map("".join), _damaged)
def test_any_text_is_refused_as_a_format_or_makes_a_parser_that_works(text, line):
    try:
        log_format = parse_format(text + "$status")
    except ValueError:
        return
    parsed = Parser(log_format).parse(line + b"\n200\n")
    assert sum(tallied(parsed).values()) == parsed.lines - parsed.unparsed
