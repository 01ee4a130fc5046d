"""Each fault on each request of a push and of a restore. This runs a seeded sample, and all of them with:

ALL_HUB_FAULTS=1 pytest tests/archive/test_faults.py
"""

import contextlib
import os
import random
import re
import time

import pytest

from gputally.common.errors import Failure
from tests.archive.sites import Site, march
from tests.rigs.hub import Hub, one_worker

FAULTS = (401, 403, 409, 412, 429, 500, "hang", "drop", "drop_after", "500_after")
HANG_DEADLINE = 3.0
GRACE = 30.0  # for a loaded machine; a hang lasts far longer

# A pattern, and how many requests of a healthy run match it.
INFO, TREE, FILE = r"GET /api/datasets/acme/\w+$", "GET .*/tree/", "(HEAD|GET) .*/resolve/"
PUSH = {INFO: 2, "POST /api/repos/create": 1, TREE: 1, "validate-yaml": 1, "/preupload/": 1, "/commit/": 1}
REQUESTS = {
    "regular": PUSH,
    "lfs": PUSH | {FILE: 2, "/objects/batch": 1, "PUT /_lfs/": 1, "/_lfs/verify": 1},
    "xet": PUSH
    | {FILE: 2, "xet-write-token": 1, "/_cas/v1/(chunks|xorb-grants)/": 2, "/xorbs/": 1, "shards": 1},
    "restore": {INFO: 1, TREE: 3, FILE: 12, "GET /_lfs/": 1},
}


def cases():
    every = [
        (way, pattern, skip, fault)
        for way, requests in REQUESTS.items()
        for pattern, count in requests.items()
        for skip in range(count)
        for fault in FAULTS
    ]
    if os.environ.get("ALL_HUB_FAULTS"):
        return every
    chance = random.Random(6)
    return [
        chance.choice([case for case in every if (case[0], case[3]) == (way, fault)])
        for way in REQUESTS
        for fault in FAULTS
    ]


def pytest_generate_tests(metafunc):
    if "fault" in metafunc.fixturenames:
        metafunc.parametrize(("way", "pattern", "skip", "fault"), cases())


@pytest.fixture(scope="module")
def hubs(tmp_path_factory):
    """The client reads its variables once, so a change of way needs another worker."""
    with Hub(tmp_path_factory.mktemp("hub")) as hub, contextlib.ExitStack() as stack:
        in_use = None

        def hub_for(way):
            nonlocal in_use
            if in_use != (way == "xet"):
                in_use = way == "xet"
                stack.close()
                stack.enter_context(one_worker(hub, xet=in_use))
            hub.reset()
            return hub

        yield hub_for


def prepared(hub, way, folder, repo):
    site = Site(folder / "archive", repo=repo)
    site.fill(march(1), workbook=way != "regular")
    if way != "restore":
        return site, site.push
    site.push()
    hub.page_size(6)
    hub.requests()
    site = Site(folder / "restored", repo=repo)
    return site, site.restore


@pytest.mark.parametrize("way", REQUESTS)
def test_the_table_lists_every_request_of_a_healthy_run(hubs, way, tmp_path, repo):
    hub = hubs(way)
    prepared(hub, way, tmp_path, repo)[1]()
    seen = [f"{request['method']} {request['path'].partition('?')[0]}" for request in hub.requests()]
    counts = {pattern: sum(bool(re.search(pattern, line)) for line in seen) for pattern in REQUESTS[way]}
    assert (counts, len(seen)) == (REQUESTS[way], sum(REQUESTS[way].values())), seen


def test_a_run_ends_in_time_and_the_next_leaves_hub_and_disk_equal(
    hubs, way, pattern, skip, fault, tmp_path, repo
):
    hub = hubs(way)
    site, command = prepared(hub, way, tmp_path, repo)
    hub.fail(pattern, fault, skip=skip, seconds=600 if fault == "hang" else 0)
    site.set(timeout=HANG_DEADLINE if fault == "hang" else 120.0)
    started, error = time.monotonic(), ""
    try:
        command()
    except Failure as failure:
        error = str(failure)
    assert time.monotonic() - started < site.config.archive.timeout + GRACE
    assert "hf_write" not in error
    if fault != "hang":  # which the mock logs only when it ends
        assert str(fault) in [request["fault"] for request in hub.requests()]
        assert not error or fault in (401, 403), "what can succeed is retried"

    hub.heal()
    site.set(timeout=120.0)
    command()
    assert hub.files(repo) == site.files
    assert len(site.files) == (4 if way == "regular" else 5)
    assert len(hub.commits(repo)) == 1
