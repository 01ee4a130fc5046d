"""The whole exporter against real llama-servers that come, go and restart."""

import operator
import threading
from contextlib import ExitStack

from tests.rigs.llama import MODEL, LlamaServer, Tokens
from tests.rigs.programs import free_port
from tests.rigs.scrapes import increase


def counted(user, prefix="pool", **labels):
    names = (f"{prefix}_prompt_tokens_total", f"{prefix}_generated_tokens_total")
    return Tokens(*(increase(user.scrapes, name, **labels) for name in names))


def test_prometheus_would_count_each_token_once_across_restarts_and_kills_on_both_sides(user, tmp_path):
    first = free_port(5)
    user.configure(llm={"backends": [{"url": f"127.0.0.1:{first}-{first + 4}", "pool": "chat"}]})
    with ExitStack() as stack:
        old, middle = (stack.enter_context(LlamaServer(tmp_path, port=first + gap)) for gap in (0, 2))
        old.complete(500)
        old.served = Tokens()  # before our first look
        servers = [old, middle]

        def settle(up):
            truth = sum((server.served for server in servers), Tokens())
            scrape = exporter.scrape_until(lambda scrape: scrape.value("pool_backends_up", pool="chat") == up)
            exporter.scrape_until(lambda _: all(map(operator.ge, counted(user), truth)))
            assert counted(user) == counted(user, "llm") == truth
            return scrape

        exporter = user.serve()
        assert settle(up=2).value("pool_backends", pool="chat") == 2
        old.complete(300)
        middle.complete(200)
        settle(up=2)

        # Its new counter passes the old one before we look again, so only its marker tells of the restart.
        middle.restart()
        middle.complete(250, prompt="a longer prompt")
        settle(up=2)

        exporter.kill()  # just after a scrape
        old.complete(70)
        middle.restart()
        middle.complete(11)
        late = stack.enter_context(LlamaServer(tmp_path, port=first + 4))  # its port was closed
        late.complete(40)
        servers.append(late)
        exporter = user.serve()
        settle(up=3)

        stop = threading.Event()

        def steady_traffic():
            for _ in range(2000):
                if not stop.wait(0.03):
                    old.complete(37)

        traffic = threading.Thread(target=steady_traffic)
        traffic.start()
        try:
            before = counted(user)
            exporter.scrape_until(lambda _: counted(user) > before)
            exporter.kill()
            exporter = user.serve()
        finally:
            stop.set()
            traffic.join()
        settle(up=3)

        middle.kill()
        scrape = settle(up=2)
        assert scrape.value("pool_backends", pool="chat") == 3
        assert scrape.value("llm_up", backend=middle.address, engine="llama.cpp") == 0
        assert counted(user, "llm", backend=late.address, model=MODEL) == late.served


def test_a_wrong_key_costs_only_its_own_series_and_check_names_each_fix(user, tmp_path):
    key_file = tmp_path / "key"
    key_file.write_text("wrong-secret\n")
    closed = f"127.0.0.1:{free_port()}"
    with (
        LlamaServer(tmp_path, key="right-secret") as locked,
        LlamaServer(tmp_path, metrics=False) as mute,
        LlamaServer(tmp_path) as healthy,
    ):
        backends = [{"url": locked.url, "api_key_file": key_file}, mute.url, healthy.url, closed]
        user.configure(llm={"backends": backends})
        result = user.run("check", "llm", env={"COLUMNS": "500"})
        lines = {part.partition(": ")[0]: part for part in result.stdout.split(" backend ")}
        assert result.returncode == 1
        assert "api_key_file" in lines[locked.address]
        assert "start it with --metrics" in lines[mute.address]
        assert f"llama.cpp, up, in pool default, with {MODEL}" in lines[healthy.address]
        assert "start it, or correct its url" in lines[closed]

        exporter = user.serve()
        exporter.scrape_until(lambda scrape: len(scrape.samples("llm_up")) == 4)
        healthy.complete(9)
        scrape = exporter.scrape_until(lambda _: counted(user) == healthy.served)
        states = {sample.labels["backend"]: sample.labels["state"] for sample in scrape.samples("llm_state")}
        assert states == {
            locked.address: "unauthorized",
            mute.address: "no_metrics",
            healthy.address: "up",
            closed: "down",
        }
        assert scrape.value("collector_up", collector="llm") == 1
        assert {sample.labels["backend"] for sample in scrape.samples("llm_prompt_tokens_total")} == {
            healthy.address
        }

        key_file.write_text("right-secret\r\n", encoding="utf-16")
        exporter.scrape_until(lambda scrape: scrape.value("llm_up", backend=locked.address) == 1)
        locked.complete(5)
        exporter.scrape_until(lambda _: counted(user) == healthy.served + locked.served)
        saved = (user.state_dir / "state.json").read_text()
        assert "secret" not in result.stdout + exporter.output + exporter.scrape().text + saved
