"""What `serve` spends on each LLM backend, beside a bare poll of the same servers."""

import contextlib
import tempfile
import time

import requests
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.rig import cpu_seconds, is_large, resident_mib
from gputally.collectors.llm.poller import POLL_SECONDS
from tests.rigs.backends import StandIn, recorded
from tests.rigs.programs import free_port
from tests.rigs.scrapes import increase
from tests.rigs.user import User

ROUNDS = 15
SCRAPE_EVERY = 7  # rounds
TOKENS_A_ROUND = 100
PAGE = (
    recorded("llama_metrics_busy").replace("processing 2", "processing 0").replace("deferred 1", "deferred 0")
)
SLOTS = recorded("llama_slots_busy").replace("true", "false")  # two finished tasks


def routes(tokens):
    page = PAGE.replace("tokens_predicted_total 0", f"tokens_predicted_total {tokens}")
    return {
        "/props": recorded("llama_props"),
        "/metrics": (200, page, {"Process-Start-Time-Unix": "1"}),
        "/slots": SLOTS,
    }


def bare_poll(session, servers):
    """One GET of each page, in turn, and its sum: no sleep check, no live tokens, no saved state."""
    return sum(
        family.samples[0].value
        for server in servers
        for family in text_string_to_metric_families(session.get(f"{server.url}/metrics", timeout=5).text)
        if family.name == "llamacpp:tokens_predicted"
    )


def measure(count):
    """Percent of a core for `serve` and for the bare poll, and MiB. Every second backend is at work."""
    with contextlib.ExitStack() as stack:
        user = stack.enter_context(User(stack.enter_context(tempfile.TemporaryDirectory())))
        session = stack.enter_context(requests.Session())
        session.trust_env = False
        session.mount("http://", requests.adapters.HTTPAdapter(pool_connections=count + 1))
        first = free_port(count + 1)  # the last port stays closed
        servers = [stack.enter_context(StandIn(routes(0), port=first + index)) for index in range(count)]
        user.configure(llm={"backends": [f"127.0.0.1:{first}-{first + count}"]})
        exporter = user.serve()
        exporter.scrape_until(lambda scrape: scrape.value("pool_backends_up") == count)

        start, cpu_before, peer_cpu = time.monotonic(), cpu_seconds(exporter.pid), 0.0
        for number in range(1, ROUNDS + 1):
            for server in servers[::2]:
                server.routes = routes(number * TOKENS_A_ROUND)
            peer_cpu -= time.thread_time()
            peer_total = bare_poll(session, servers)
            peer_cpu += time.thread_time()
            if number % SCRAPE_EVERY == 0:
                exporter.scrape()
            time.sleep(max(0, start + number * POLL_SECONDS - time.monotonic()))
        seconds, cpu = time.monotonic() - start, cpu_seconds(exporter.pid) - cpu_before

        truth = len(servers[::2]) * ROUNDS * TOKENS_A_ROUND
        assert peer_total == truth
        exporter.scrape_until(lambda _: increase(user.scrapes, "pool_generated_tokens_total") == truth)
        polls = [[path for path, _ in server.requests].count("/props") for server in servers]
        assert min(polls, default=ROUNDS) >= ROUNDS, "a backend was not polled on time"
        return 100 * cpu / seconds, 100 * peer_cpu / seconds, resident_mib(exporter.pid)


def main():
    counts = (16, 160) if is_large(__doc__) else (16,)
    idle_cpu, _, idle_memory = measure(0)
    print(f"llama.cpp's recorded replies, polled every {POLL_SECONDS:g} s")
    print(f"    0 backends  {idle_cpu:.2f}% of a core, {idle_memory:.1f} MiB")
    costs = []
    for count in counts:
        cpu, peer_cpu, memory = measure(count)
        costs.append((cpu, memory))
        ratio = f"they add {(cpu - idle_cpu) / peer_cpu:.2f}x the bare poll's {peer_cpu:.2f}%"
        print(f"  {count:3} backends  {cpu:.2f}% of a core, {memory:.1f} MiB; {ratio}")
    if len(costs) == 2:
        cpu_growth, memory_growth = (large / small for small, large in zip(*costs, strict=True))
        print(f"  ten times the backends: {cpu_growth:.1f}x the CPU, {memory_growth:.2f}x the memory")


if __name__ == "__main__":
    main()
