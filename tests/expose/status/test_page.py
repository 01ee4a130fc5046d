import datetime
import os
import pwd
import re
import time

import psutil

from tests.rigs import logs, nvml
from tests.rigs.browser import PHONE
from tests.rigs.llama import LlamaServer
from tests.rigs.programs import Program, require, wait_until
from tests.rigs.user import http

HOSTILE = "<script>alert(1)</script>"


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
        assert "api_key_file, then restart gputally" in visit.page.inner_text("#problems")

        driver.set(faults="lost 2")
        wait_until(lambda: rows(visit, "gpus")[2] == f"2 {nvml.MODEL} does not answer")
        assert visit.page.inner_text("#held") == "2 of 2, and 1 unknown"
        wait_until(lambda: server.complete(100) and not rows(visit, "backends")[0].endswith(" 0"), every=0.5)
        assert visit.problems == []

        exporter.kill()
        visit.page.wait_for_selector("text=The exporter does not answer", state="visible")


def test_64_gpus_fit_a_phone_unknown_is_not_zero_and_a_failure_is_on_the_first_screen(user, browser):
    driver = nvml.Control(user.home, gpus=64, util=50, unsupported="power,energy")
    exporter = user.serve(env=driver.env)
    exporter.scrape_until(lambda scrape: scrape.total("gpu_up") == 64)
    with browser.visit(exporter.url, viewport=PHONE, dark=True) as visit:
        assert [row.split()[0] for row in rows(visit, "gpus")] == [str(index) for index in range(64)]
        assert visit.page.inner_text("#power") == "\N{EN DASH}"
        assert visit.page.inner_text("#problems") == "Nothing is wrong."
        assert visit.page.inner_text("#held") == "64 of 64"
        assert rows(visit, "gpus")[0].endswith(" \N{EN DASH} unknown")  # a holder with no name is one word

        driver.set(faults=" ".join(f"lost {gpu}" for gpu in range(64)))
        wait_until(lambda: visit.page.inner_text("#held") == "unknown of 64")
        assert visit.page.inner_text("#idle") == "\N{EN DASH}"
        failure = visit.page.locator("#problems .failed").first
        assert failure.bounding_box()["y"] < PHONE["height"] / 2
        assert "then reset it or reboot" in visit.page.inner_text("#problems")

        driver.set(faults="", driver="failing")
        visit.page.wait_for_selector("#problems :text('NVML fails')")
        assert visit.page.inner_text("#held") == "unknown of 64"
        problems = visit.page.inner_text("#problems")
        assert f"runs here as the user {pwd.getpwuid(os.geteuid()).pw_name}." in problems
        assert "only after a restart" in problems
        assert not visit.scrolls_sideways
        assert visit.problems == []


def test_a_card_that_shows_nothing_of_its_use_is_not_called_free(user):
    exporter = user.serve(env=nvml.simulated(gpus=1, unsupported="procs,util,samples,memory"))
    exporter.scrape_until(lambda scrape: scrape.total("gpu_up") == 1)
    page = http.get(exporter.url, timeout=30).text
    assert (">cannot be seen<" in page, ">nobody<" in page) == (True, False)


def test_a_refresh_keeps_the_focus_and_a_selection_pauses_it_but_not_the_watch_on_the_exporter(user, browser):
    user.configure(report={"timezone": "Pacific/Kiritimati"})
    driver = nvml.Control(user.home, gpus=2)
    exporter = user.serve(env=driver.env)
    exporter.scrape_until(lambda scrape: scrape.total("gpu_up") == 2)
    with browser.visit(exporter.url) as visit:
        page = visit.page
        shown = datetime.datetime.strptime(page.inner_text("#clock") + "00", "%Y-%m-%d %H:%M:%S %z")
        assert shown.utcoffset() == datetime.timedelta(hours=14)
        assert abs(shown.timestamp() - time.time()) < 600

        page.focus("a[href=metrics]")
        driver.set(faults="lost 1")
        page.wait_for_selector("#problems section")
        assert page.evaluate("document.activeElement.textContent") == "metrics"

        page.evaluate("getSelection().selectAllChildren(document.querySelector('#collectors section'))")
        page.wait_for_selector("#banner:has-text('Paused while text is selected')")
        clock, selected = page.inner_text("#clock"), page.evaluate("String(getSelection())")
        driver.set(faults="")
        exporter.scrape_until(lambda scrape: scrape.total("gpu_up") == 2)
        for _ in range(2):  # by the second request, the first one's answer has been dealt with
            page.wait_for_event("requestfinished")
        assert (page.inner_text("#clock"), page.evaluate("String(getSelection())")) == (clock, selected)

        exporter.kill()
        page.wait_for_selector("#banner:has-text('does not answer')")
        assert re.search(rf"are from {re.escape(clock)}, \d+ seconds ago", page.inner_text("#banner"))

        user.serve(env=driver.env)
        page.evaluate("getSelection().removeAllRanges()")
        page.wait_for_selector("text=Nothing is wrong")
        assert not page.is_visible("#banner")


def test_it_counts_the_requests_and_errors_since_it_started_and_not_those_of_an_earlier_run(user):
    log = user.home / "access.log"
    log.touch()
    user.configure(nginx=[{"path": log, "pool": "chat"}])

    def counted(exporter, total):
        exporter.scrape_until(lambda scrape: scrape.total("http_requests_total") == total)
        text = re.sub("<.*?>", " ", http.get(exporter.url, timeout=30).text.partition('id="requests"')[2])
        return re.search(r"chat in the last \d+ s (.*?) Collectors", " ".join(text.split()))[1]

    first = user.serve()
    logs.append(log, logs.lines(50))
    assert counted(first, 50) == "50 0 0"
    first.stop()
    logs.append(log, logs.lines(30))
    second = user.serve()
    logs.append(log, logs.lines(15) + logs.lines(3, status=429) + logs.lines(2, status=502))
    assert counted(second, 100) == "20 3 2 (10.0%)"


def test_a_card_with_memory_errors_is_among_what_is_wrong(user):
    exporter = user.serve(env=nvml.simulated(gpus=1, ecc="5:1"))
    exporter.scrape_until(lambda scrape: scrape.samples("gpu_ecc_errors_total"))
    top = http.get(exporter.url, timeout=60).text.partition('id="figures"')[0]
    assert "uncorrected memory errors" in top
    assert "Nothing is wrong" not in top


def test_a_prometheus_that_cannot_start_again_is_a_failure_whose_fix_names_its_log(user):
    binary = user.home / "start-prometheus"
    binary.write_text(f'#!/bin/sh\nexec {require("prometheus")} "$@"\n')
    binary.chmod(0o755)
    stack = user.start("up", "--prometheus.binary", binary)
    stack.wait_until(lambda: "report: " in stack.output)

    def top():
        return http.get(stack.url, timeout=60).text.partition('id="figures"')[0]

    binary.write_text("#!/bin/sh\necho 'err=the disk is full'\nexit 1\n")
    next(one for one in psutil.Process(stack.pid).children() if one.name() == "prometheus").kill()
    wait_until(lambda: "the disk is full" in top())
    failure = re.search(r">failed</span>\s*<div><b>prometheus</b>: (.*?)</div>", top(), re.DOTALL)[1]
    assert "no history is being stored" in failure
    assert f"see {user.state_dir}/prometheus/prometheus.log" in failure
