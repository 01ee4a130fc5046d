"""Three keys through a real nginx to real llama-servers, and through Prometheus to a report."""

import json
import re
import time
from bisect import bisect_left

import pytest

from gputally.series.http import BUCKETS
from tests.rigs import nvml
from tests.rigs.clock import ShiftedClock, zone_where_it_is_noon
from tests.rigs.llama import LlamaServer, complete
from tests.rigs.nginx import Nginx
from tests.rigs.programs import ROOT, free_port, wait_until
from tests.rigs.prometheus import instant
from tests.rigs.user import http

KEYS = {"research": "tulip-one", "support": "tulip-two", "unnamed": "tulip-three"}
FORMAT = '\'"$request" $status $request_time "$upstream_response_time" "$http_authorization"\''


def test_each_clients_requests_errors_and_cost_are_exact_and_no_key_gets_out(user, tmp_path):
    servers = [user.enter_context(LlamaServer(tmp_path, key=",".join(KEYS.values()))) for _ in range(2)]
    broken = f"location /v1/embeddings {{ proxy_pass http://127.0.0.1:{free_port()}; }}"
    nginx = user.enter_context(
        Nginx(tmp_path / "nginx", [server.port for server in servers], log_format=FORMAT, server=broken)
    )
    (tmp_path / "key").write_text(KEYS["research"])
    (tmp_path / "names.yml").write_text(f"{KEYS['research']}: research\nBearer {KEYS['support']}: support\n")
    clients = {"client": "$http_authorization", "client_names": tmp_path / "names.yml"}
    user.configure(
        llm={
            "backends": [
                {"url": one.url, "pool": "chat", "api_key_file": tmp_path / "key"} for one in servers
            ]
        },
        nginx=[{"path": nginx.access_log, "pool": "chat", "format": FORMAT, **clients}],
        report={"timezone": zone_where_it_is_noon(), "prices": {"Simulated": 3600}},
    )
    clock = ShiftedClock(tmp_path)
    driver = nvml.simulated(gpus=2, util=50, procs=f"0:{servers[0].pid}:4096,1:{servers[1].pid}:4096")
    stack = user.start("up", env=driver | clock.env)
    stack.wait_until(lambda: "report: " in stack.output)

    def stored(query):
        return sum(value for _, value in instant(user.prometheus_url, query))

    def status(path, key):
        return http.post(
            nginx.url + path, json={}, headers={"Authorization": f"Bearer {key}"}, timeout=30
        ).status_code

    wait_until(lambda: stored("count(gputally_llm_gpu_allocated_seconds_total)") == 2)
    for name, count, tokens in (("research", 12, 400), ("support", 6, 20), ("unnamed", 2, 20)):
        for _ in range(count):
            complete(nginx.url, tokens, key=KEYS[name])
    assert [status("/v1/embeddings", KEYS["support"]) for _ in range(3)] == [502] * 3
    assert [status("/v1/chat/completions", f"tulip-wrong{n}") for n in range(4)] == [401] * 4
    assert http.get(f"{nginx.url}/health", timeout=30).ok
    wait_until(
        lambda: (
            stored("gputally_http_client_requests_total") == 27 == stored("gputally_http_requests_total") - 1
        )
    )
    time.sleep(1)  # "today" ends at a whole second

    printed = user.succeeds("report", "--date", "today", "-o", "usage.json", "-o", "usage.html").stdout
    report = json.loads((user.home / "usage.json").read_text())
    rows = {re.sub("-[0-9a-f]{10}$", "", row["client"]): row for row in report["clients"]}
    assert {name: (row["requests"], row["server_errors"]) for name, row in rows.items()} == {
        "research": (12, 0),
        "support": (9, 3),
        "key": (2, 0),
        "others": (4, 0),
    }
    logged = [line.split('"') for line in nginx.access_log.read_text().splitlines()]
    seconds = sum(float(line[3]) for line in logged if line[5].endswith(KEYS["research"]))
    assert rows["research"]["seconds"] == pytest.approx(seconds)
    [model] = report["models"]
    assert sum(row["estimated_cost"] for row in rows.values()) == pytest.approx(model["cost"])
    assert model["cost"] > 0
    [route] = (row for row in report["requests"] if row["route"] == "/v1/completions")
    times = sorted(float(line[2].split()[1]) for line in logged if "/v1/completions" in line[1])
    assert (route["requests"], bisect_left(BUCKETS, route["p95_seconds"])) == (
        20,
        bisect_left(BUCKETS, times[18]),
    )

    with nginx.access_log.open("a") as log:
        log.write(f"cut short {KEYS['unnamed']}\n")
    shown = [printed, user.run("check", "nginx").stdout, stack.scrape().text]
    shown += [http.get(stack.url + page, timeout=120).text for page in ("/", "/reports/today.html")]
    assert "do not all parse" in shown[1]
    assert "research" in shown[-1]
    clock.shift(14 * 3600)
    wait_until(lambda: list(user.archive.glob("usage/*/*.jsonl")), "the export", timeout=120)
    assert stack.stop() == 0
    [archived] = user.archive.glob("serving/*/*.jsonl")
    assert "research" in archived.read_text()
    assert [text for text in shown if "tulip" in text] == []
    assert [path for path in user.home.rglob("*") if path.is_file() and b"tulip" in path.read_bytes()] == []


def test_the_manuals_log_format_names_clients_and_logs_no_key(user, tmp_path):
    manual = (ROOT / "docs/guides/cost-a-token.md").read_text()
    names, log_format = re.search(
        r"(map_hash.*?)log_format clients (.*?);\naccess_log", manual, re.DOTALL
    ).groups()
    # The rig writes a format inside `http`, so the map goes after one.
    more = {tmp_path / "unused.log": f"'$status'; {names.strip()} log_format spare '$status'"}
    nginx = user.enter_context(Nginx(tmp_path / "nginx", log_format=log_format, more_logs=more))
    user.configure(nginx=[{"path": nginx.access_log, "client": "$llm_client"}])
    exporter = user.serve()
    exporter.scrape_until(lambda scrape: scrape.value("log_lines_total") == 0)
    for key in ("KEY-OF-RESEARCH", "KEY-OF-RESEARCH", "KEY-OF-NOBODY"):
        http.post(
            f"{nginx.url}/v1/completions?k={key}", headers={"Authorization": f"Bearer {key}"}, timeout=30
        )
    scrape = exporter.scrape_until(lambda scrape: scrape.total("http_client_requests_total") == 3)
    assert scrape.value("http_client_requests_total", client="research") == 2
    assert "KEY" not in nginx.access_log.read_text()
