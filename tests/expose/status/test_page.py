import os

import pytest

from tests.rigs import nvml
from tests.rigs.browser import PHONE, Browser
from tests.rigs.llama import LlamaServer
from tests.rigs.programs import Program, wait_until
from tests.rigs.user import http

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        yield started


def rows(visit, section):
    return [
        " ".join(text.split()) for text in visit.page.locator(f"#{section} .row:not(.head)").all_inner_texts()
    ]


def test_it_shows_gpus_servers_and_fixes_as_text_and_refreshes_itself(user, browser):
    job = user.enter_context(Program(["sleep", "600"], os.devnull))
    (user.home / "passwd").write_text(f"{HOSTILE}:x:{os.getuid()}:0::/:/bin/sh\n")
    server = user.enter_context(LlamaServer(user.home, "--alias", HOSTILE))
    locked = user.enter_context(LlamaServer(user.home, key="secret"))
    user.configure(
        owners={"passwd_file": user.home / "passwd"},
        llm={"backends": [{"url": server.url, "pool": "chat"}, {"url": locked.url, "pool": "locked"}]},
        report={"notice": "<b>Draft</b>"},
    )
    driver = nvml.Control(user.home, gpus=3, util="40,0,0", procs=f"0:{job.pid}:2048,1:{job.pid}:1024")
    exporter = user.serve(env=driver.env)
    exporter.scrape_until(lambda scrape: len(scrape.samples("gpu_holder_info", owner=HOSTILE)) == 2)

    with browser.visit(exporter.url) as visit:
        assert rows(visit, "gpus") == [
            f"0 {nvml.MODEL} 40% 2.0 / 80 GiB 48 °C 322 W {HOSTILE} sleep user",
            f"1 {nvml.MODEL} 0% 1.0 / 80 GiB 32 °C 70 W {HOSTILE} sleep user",
            f"2 {nvml.MODEL} 0% 0.0 / 80 GiB 32 °C 70 W nobody",
        ]
        figures = [visit.page.inner_text(f"#{name}") for name in ("held", "use", "idle", "power")]
        assert figures == ["2 of 3", "0.4", "1", "462 W"]
        assert visit.text.startswith("<b>Draft</b>")
        wait_until(
            lambda: rows(visit, "backends")[0] == f"{server.address} llama.cpp chat up {HOSTILE} 0 0 0"
        )
        assert "unauthorized" in rows(visit, "backends")[1]
        assert "api_key_file" in visit.page.inner_text("#collectors")

        driver.set(faults="lost 2")
        wait_until(lambda: rows(visit, "gpus")[2] == f"2 {nvml.MODEL} does not answer")
        wait_until(lambda: server.complete(100) and not rows(visit, "backends")[0].endswith(" 0"), every=0.5)
        assert visit.problems == []

        exporter.kill()
        visit.page.wait_for_selector("text=These figures are old", state="visible")


def test_64_gpus_fit_a_phone_and_unknown_readings_are_not_zero(user, browser):
    exporter = user.serve(env=nvml.simulated(gpus=64, unsupported="power,energy"))
    exporter.scrape_until(lambda scrape: scrape.total("gpu_up") == 64)
    with browser.visit(exporter.url, viewport=PHONE, dark=True) as visit:
        assert [row.split()[0] for row in rows(visit, "gpus")] == [str(index) for index in range(64)]
        assert visit.page.inner_text("#power") == "\N{EN DASH}"
        assert not visit.scrolls_sideways
        assert visit.problems == []


def test_a_card_that_shows_nothing_of_its_use_is_not_called_free(user):
    exporter = user.serve(env=nvml.simulated(gpus=1, unsupported="procs,util,samples,memory"))
    exporter.scrape_until(lambda scrape: scrape.total("gpu_up") == 1)
    page = http.get(exporter.url, timeout=30).text
    assert (">cannot be seen<" in page, ">nobody<" in page) == (True, False)
