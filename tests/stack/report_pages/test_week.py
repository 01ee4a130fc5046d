"""The week's report, which the README pictures, under `up` and not only in the demo."""

import datetime
import re

from tests.rigs.history import DAY, HeadOnlyPrometheus, scrapes, stored, utc, write
from tests.rigs.user import http


def test_the_status_page_links_to_a_report_of_the_last_seven_whole_days(user):
    today = datetime.datetime.now(datetime.UTC).date()
    times = scrapes(utc(str(today)) - 8 * DAY, utc(str(today)) + 600, 120)
    card = {"UUID": "GPU-1", "gpu": 0, "Hostname": "n1", "modelName": "H100", "namespace": "ml", "pod": "p"}
    server = user.enter_context(HeadOnlyPrometheus(user.home / "prometheus"))
    write(server, [stored("DCGM_FI_DEV_GPU_UTIL", card, times, 50)])
    stack = user.start("up", "--prometheus", server.url)

    [address] = re.findall(r'href="([^"]+)">The last 7 days<', http.get(stack.url, timeout=60).text)
    page = http.get(f"{stack.url}/{address}", timeout=120).text

    assert address == "reports/week.html"
    first, last = map(
        datetime.date.fromisoformat, re.search(r"<h1>GPU usage, (\S+) to (\S+)<", page).groups()
    )
    assert (last - first).days == 6
    asked_on = {today, datetime.datetime.now(datetime.UTC).date()}
    assert last + datetime.timedelta(1) in asked_on
    if len(asked_on) == 1:  # after a midnight, the last day has no samples
        assert "<dt>Allocated GPU-hours</dt><dd>168.0" in page
