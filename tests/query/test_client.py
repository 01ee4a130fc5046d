"""The client, against real servers' limits and a stand-in for what they do only when they break."""

import base64
import gzip
import json
import math
import ssl
from urllib.parse import urlsplit

import pytest
import trustme

from gputally.common.errors import Failure, UsageFailure
from gputally.config.prometheus import PrometheusConfig
from gputally.query import connection
from gputally.query.client import BadQuery, Client
from tests.rigs.history import HOUR, Prometheus, VictoriaMetrics, client_of, scrapes, stored, utc, write
from tests.rigs.loopback import Scripted, hangs
from tests.rigs.programs import free_port

SECRET = "hunter2-hunter2"


def answer(**fields):
    result = [{"metric": {"a": "b"}, "value": [1, "2"]}]
    return json.dumps(
        {"status": "success", "data": {"resultType": "vector", "result": result}, **fields}
    ).encode()


def google_refusal(message):
    return json.dumps({"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}).encode()


def ask(url, **settings):
    with Client(PrometheusConfig(url=url, **settings), pause=lambda _: None) as client:
        return client.instant("up", 1), client.take_warnings()


def refusal(url, **settings):
    with pytest.raises(Failure) as caught:
        ask(url, **settings)
    sentence = str(caught.value)
    assert SECRET not in sentence
    assert sentence.endswith(".")
    assert "\n" not in sentence
    assert len(sentence) < 600
    return sentence


def trickles(handler):
    handler.send(200, b"{", {"Content-Length": 10**6})
    for _ in range(3000):
        handler.wfile.write(b" ")
        if handler.server.closing.wait(0.02):
            return


@pytest.mark.parametrize(
    ("reply", "cause", "tries"),
    [
        ((401, b"Unauthorized"), "refused access (HTTP 401)", 1),
        ((200, b"<!doctype html><title>Sign in</title>"), "an HTML page", 1),
        ((404, b"404 page not found"), "route prefix", 2),  # by POST, then by GET
        ((414, b"<html>"), "refused a query as too long", 1),
        ((400, google_refusal("Bad regex")), "failed (Bad regex)", 1),
        ((200, b'{"status": "success", "data": [1]}'), "JSON of another shape", 1),
        ((302, b"", {"Location": f"/login?next={SECRET}"}), "a redirect to http://127.0.0.1", 1),
        ((200, answer(isPartial=True)), "partial answer", 3),
        (
            (200, answer(warnings=["receive series from store-1: rpc error"])),
            "partial answer (receive series",
            3,
        ),
        ((200, answer()[:40], {"Content-Length": 400}), "partial answer (it broke off)", 3),
        ((200, answer()[:40]), "partial answer (it broke off)", 3),
        ((503, b'{"status": "error", "error": "query timed out in expression evaluation"}'), "timed out", 1),
        ((500, f"no upstream for {SECRET}\n{'x' * 9999}".encode()), "no upstream for ***", 3),
    ],
)
def test_each_way_of_failing_is_one_sentence_with_no_secret(reply, cause, tries):
    with Scripted(reply) as server:
        assert cause in refusal(server.url.replace("://", f"://user:{SECRET}@"))
        assert len(server.requests) == tries


@pytest.mark.parametrize("reply", [hangs, trickles])
def test_a_slow_server_times_out(reply):
    with Scripted(reply) as server:
        assert "timed out after 300ms" in refusal(server.url, timeout=0.3)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [((401, b""), "refused access"), (hangs, "timed out"), ((200, answer(isPartial=True)), "partial answer")],
)
def test_a_report_that_fails_leaves_its_output_file_untouched(user, reply, cause):
    (user.home / "old.xlsx").write_text("last month")
    with Scripted(reply) as server:
        user.configure(prometheus={"url": server.url, "timeout": "300ms" if reply is hangs else "2m"})

        assert cause in user.fails("report", "-o", "old.xlsx")

    assert (user.home / "old.xlsx").read_text() == "last month"


def test_an_unreachable_server_is_named_without_its_password():
    port = free_port()

    sentence = refusal(f"http://user:{SECRET}@127.0.0.1:{port}/?token={SECRET}")

    assert sentence.startswith(f"Cannot reach Prometheus at http://127.0.0.1:{port} (connection refused)")


@pytest.mark.usefixtures("capped")
def test_a_reply_that_unpacks_past_the_limit_is_refused():
    bomb = gzip.compress(bytes(connection.MAX_REPLY_BYTES + 1), 1)
    with Scripted((200, bomb, {"Content-Encoding": "gzip"})) as server:
        assert "over our limit of 64 MiB" in refusal(server.url)


@pytest.mark.usefixtures("capped")
def test_a_passing_fault_is_tried_again_and_warnings_are_kept_up_to_a_limit():
    with Scripted(
        (503, b"starting"), (429, b"slow down"), (200, answer(warnings=[f"odd {n}" for n in range(99)]))
    ) as server:
        (series,), warnings = ask(server.url)

    assert (series.labels, list(series.values)) == ({"a": "b"}, [2])
    assert warnings == [f"Prometheus warned: odd {n}." for n in range(20)]


def client_of_stand_in(server, pause=lambda _: None):
    return Client(PrometheusConfig(url=server.url), pause=pause)


@pytest.mark.parametrize("status", [429, 502, 503])
def test_ten_seconds_of_refusals_are_waited_out_by_a_new_client_too(status):
    pauses = []

    def restarting(handler):
        handler.send(*((status, b"Service Unavailable") if sum(pauses) < 10 else (200, answer())))

    with Scripted((200, answer()), restarting) as server, client_of_stand_in(server) as first:
        first.instant("up", 1)
        with client_of_stand_in(server, pauses.append) as second:
            assert second.instant("up", 1)

    assert 10 <= sum(pauses) < 15


def test_a_server_that_stays_away_is_waited_for_a_minute_and_only_once():
    pauses = []
    with Scripted((200, answer())) as server:
        client = client_of_stand_in(server, pauses.append)
        client.instant("up", 1)

    with client:
        for least, most in ((55, 62.5), (2.5, 2.5)):
            pauses.clear()
            with pytest.raises(Failure, match="Cannot reach"):
                client.instant("up", 1)
            assert least <= sum(pauses) <= most


@pytest.mark.parametrize(
    "replies",
    [[(503, b"Service Unavailable")], [(200, answer()), (500, b"panic")]],
    ids=["never up", "a bug"],
)
def test_what_is_no_outage_fails_within_seconds(replies):
    pauses = []
    with Scripted(*replies) as server, client_of_stand_in(server, pauses.append) as client:
        for _ in replies[1:]:
            client.instant("up", 1)
        with pytest.raises(Failure, match="failed"):
            client.instant("up", 1)

    assert sum(pauses) == 2.5


@pytest.mark.parametrize("status", [403, 404, 405, 501])
def test_a_proxy_that_allows_only_get_is_asked_that_way(status):
    with Scripted((status, b""), (200, answer())) as server, client_of_stand_in(server) as client:
        client.instant("up", 1)
        client.instant("up", 1)

    assert [(one.command, one.form["query"]) for one in server.requests] == [
        ("POST", ["up"]),
        ("GET", ["up"]),
        ("GET", ["up"]),
    ]


def test_a_server_that_refuses_unknown_parameters_is_asked_without_ours():
    def google(handler):
        unknown = sorted(handler.form.keys() - {"query", "time"})
        message = " ".join(
            f'Invalid JSON payload received. Unknown name "{name}": Cannot bind.' for name in unknown
        )
        handler.send(*((400, google_refusal(message)) if unknown else (200, answer())))

    with Scripted(google) as server:
        with client_of_stand_in(server) as client:
            assert client.instant("up", 1) == client.instant("up", 1) != []
        assert len(server.requests) == 3
        assert 'Unknown name "mine"' in refusal(f"{server.url}?mine=1")


@pytest.mark.parametrize("path", ["/prom", "/prom/api/v1/query_range", "/prom/api/v1/"])
def test_a_request_has_the_prefix_the_tenant_and_the_switches_for_whole_answers(path):
    with Scripted((200, answer())) as server:
        ask(server.url + path, headers={"X-Scope-OrgID": "team-ü"})

    (request,) = server.requests
    assert urlsplit(request.path).path == "/prom/api/v1/query"
    assert request.headers["X-Scope-OrgID"].encode("latin-1").decode() == "team-ü"
    assert (request.form["nocache"], request.form["partial_response"]) == (["1"], ["false"])


def test_secrets_come_from_files_as_people_save_them(tmp_path):
    (tmp_path / "secret").write_text(f"{SECRET}\r\n", encoding="utf-16")
    with Scripted((200, answer())) as server:
        ask(server.url, username="ann", password_file=tmp_path / "secret")
        ask(server.url, bearer_token_file=tmp_path / "secret")

    basic = base64.b64encode(f"ann:{SECRET}".encode()).decode()
    assert [one.headers["Authorization"] for one in server.requests] == [f"Basic {basic}", f"Bearer {SECRET}"]


def test_tls_needs_the_authority_and_the_client_certificate(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(mine := tmp_path / "mine.pem")
    with Scripted((200, answer()), tls=tls) as server:
        assert ask(server.url, ca_file=ca, cert_file=mine)[0]
        assert "prometheus.ca_file" in refusal(server.url, cert_file=mine)
        refusal(server.url, ca_file=ca)
        assert len(server.requests) == 1
        with pytest.raises(UsageFailure, match="unencrypted key"):
            ask(server.url, cert_file=ca)


@pytest.mark.parametrize(
    "settings",
    [
        {"username": "ann"},
        {"password_file": "x"},
        {"key_file": "x"},
        {"username": "a", "password_file": "x", "bearer_token_file": "y"},
    ],
)
def test_half_a_way_to_sign_in_is_refused(settings):
    with pytest.raises(ValueError, match=r"so (add|remove)"):
        PrometheusConfig(**settings)


@pytest.mark.parametrize(
    ("kind", "limit"),
    [(Prometheus, "--query.max-samples=200"), (VictoriaMetrics, "-search.maxPointsPerTimeseries=50")],
)
def test_a_real_server_s_limits_and_errors(tmp_path, kind, limit):
    start = utc("2025-03-04T00:07")
    times = scrapes(start, start + 2 * HOUR)
    with kind(tmp_path, flags=[limit]) as server, client_of(server) as client:
        write(server, [stored("x", {"n": number}, times, times - start) for number in range(3)])

        for found in (client.range("x", start, times[-1], 30), client.samples("x", start - 1, times[-1])):
            assert [(list(one.times), list(one.values)) for one in found] == [
                (list(times), list(times - start))
            ] * 3
        assert client.take_warnings() == []
        assert [one.values[0] for one in client.instant('x{n="1"} / 0', start + 60)] == [math.inf]
        with pytest.raises(BadQuery, match="cannot read the query"):
            client.instant('sum(x{note="limit timeout"}', start)
