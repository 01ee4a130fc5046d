"""All the files at once, in a real Prometheus and a real vmalert, on the report's steady cases."""

import time
from types import SimpleNamespace

import pytest

from gputally.query.period import Period
from gputally.rule_files import rule_files
from gputally.usage.measure import measure
from tests.rigs.cases import CASES
from tests.rigs.history import Prometheus, VictoriaMetrics, client_of, scrapes, stored, write
from tests.rigs.rules import STATES, Vmalert, public, totals
from tests.rigs.user import http

FILES = rule_files(None)
CLUSTERS = {case: f"c{number}" for number, case in enumerate(CASES)}
# Where the rules differ from the report, as docs/reference/rules.md says: the four totals, and the owners.
DIFFERENT = {"use beyond the whole allocation goes to unknown": ((3, 1, 3, 0), {"a": 1})}
REPORTED_SECONDS = 600


def groups_of(evaluator):
    return http.get(f"{evaluator.url}/api/v1/rules", timeout=60).json()["data"]["groups"]


def close_to(amount):
    return pytest.approx(amount, rel=0.01, abs=1e-6)


def right(case):
    expected, owners = DIFFERENT.get(case, CASES[case][2:4])
    return pytest.approx(expected, abs=1e-6), pytest.approx(owners, abs=1e-6)


def found(recorded, case):
    own = recorded[CASES[case][0], CLUSTERS[case]]
    return totals(own), own["owner", "allocated"]


def settled(server, evaluator, cases, seconds):
    """What is recorded once all of it is right, or when the time is up: the tests then say what is not."""
    began, deadline = time.time(), time.monotonic() + seconds

    def done():
        recorded = public(server)
        if time.monotonic() > deadline or all(found(recorded, case) == right(case) for case in cases):
            return SimpleNamespace(
                server=server, began=began, cases=cases, recorded=recorded, groups=groups_of(evaluator)
            )
        return None

    return evaluator.wait_until(done, "the rules to run", timeout=seconds + 60, every=3)


def scraped(now):
    """A scrape each 30 seconds, written ahead for as long as the test can take."""
    times = scrapes(now - REPORTED_SECONDS - 593, now + 300)
    return [
        stored(name, labels | {"cluster": CLUSTERS[case]}, times, value)
        for case, (_, series, *_) in CASES.items()
        for name, labels, value in series
    ]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    config = {"global": {"evaluation_interval": "3s"}, "rule_files": list(map(str, FILES))}
    with Prometheus(tmp_path_factory.mktemp("prometheus"), config=config) as server:
        write(server, scraped(time.time()))
        yield settled(server, server, list(CASES), 60)


@pytest.fixture(scope="module")
def vmalert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vmalert")
    # It would otherwise hide each step's result from the next for 30 seconds.
    with VictoriaMetrics(folder, flags=["-search.latencyOffset=1s"]) as server:
        write(server, scraped(time.time()))
        with Vmalert(folder, server, FILES) as evaluator:
            # Each step reads the evaluation before, and the server finds a new series up to 10 s later.
            return settled(server, evaluator, [case for case in CASES if "NaN" not in case], 180)


@pytest.fixture(params=["prometheus", "vmalert"])
def live(request):
    return request.getfixturevalue(request.param)


def test_every_rule_runs(live):
    rules = [rule for group in live.groups for rule in group["rules"]]

    assert len(live.groups) == len(FILES)
    assert [(rule["name"], rule.get("lastError")) for rule in rules if rule["health"] != "ok"] == []


@pytest.mark.parametrize("case", CASES)
def test_the_public_series_have_the_right_values(live, case):
    if case not in live.cases:
        pytest.skip("this server does not store a reading of NaN")
    assert found(live.recorded, case) == right(case)


@pytest.mark.parametrize("case", [case for case in CASES if case not in DIFFERENT])
def test_the_public_series_equal_the_report(prometheus, case):
    source, cluster = CASES[case][0], CLUSTERS[case]
    end = prometheus.began // 60 * 60
    period = Period(end - REPORTED_SECONDS, end)
    with client_of(prometheus.server) as client:
        days = list(measure(client, period, step=900, source=source, selector=f'cluster="{cluster}"'))
    recorded = prometheus.recorded[source, cluster]

    def gpus(rows, state):
        known = [hours for row in rows if (hours := getattr(row, f"{state}_gpu_hours")) is not None]
        return sum(known) * 3600 / REPORTED_SECONDS if known else None

    reported = [gpus([row for day in days for row in day.totals], state) for state in STATES]
    assert list(totals(recorded)) == [amount if amount is None else close_to(amount) for amount in reported]
    owners = [row for day in days for row in day.owners]
    for owner in {row.owner for row in owners}:
        rows = [row for row in owners if row.owner == owner]
        # Where use names no holder, the report calls the owners' time unmeasured and the rules do not.
        is_joined = gpus(rows, "used") is not None or reported[2] is None or reported[3]
        for state in STATES[1:] if is_joined else ["allocated"]:
            assert recorded["owner", state].get(owner, 0) == close_to(gpus(rows, state) or 0), (owner, state)
        assert is_joined or owner not in recorded["owner", "used"] | recorded["owner", "unmeasured"]
