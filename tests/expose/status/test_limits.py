"""The page of a fleet that is larger than its limits."""

import re
import time
from types import SimpleNamespace

from gputally.collectors import Context
from gputally.config import Config
from gputally.expose.status.page import status_page
from gputally.expose.status.view import BoxView, GpuView, HolderView, OtherBoxes
from gputally.ledger.store import MetricStore


def page(boxes, query=""):
    others = SimpleNamespace(others=lambda: OtherBoxes(boxes, time.time()))
    context = Context(Config(), MetricStore(time.monotonic), collectors={"boxes": others})
    return status_page(context, BoxView(name="here", gpus=[]), [], None, query).body.decode()


def box(name, gpus, holders=(), *, up=True):
    figures = {"held": 1.0, "holders": list(holders)} if up else {}
    return BoxView(
        name=name, gpus=[GpuView(number=str(n), model="H100", up=up, **figures) for n in range(gpus)]
    )


def test_every_box_of_a_large_fleet_is_on_one_of_its_pages_and_one_with_lost_gpus_comes_first():
    boxes = [box(f"n{number}", 8, up=number != 449) for number in range(450)]
    pages = [page(boxes, f"page={number}") for number in (1, 2, 3)]
    names = [re.findall(r'href="\?box=(\w+)"', text) for text in pages]
    assert [len(some) for some in names] == [200, 200, 50]
    assert [name for some in names for name in some] == [f"n{number}" for number in (449, *range(449))]
    assert all("8 of its 8 GPUs do not answer" in text.partition('id="figures"')[0] for text in pages)
    for bad in ("page=0", "page=-1", "page=x", "page=%C2%B2", "page=" + "9" * 5000):
        assert "Page 1 of 3" in page(boxes, bad)


def test_holders_and_long_names_are_cut_off_and_counted():
    holders = [HolderView(kind="user", owner="x" * 10_000, workload=str(number)) for number in range(64)]
    text = page([box("big", 300, holders)])
    assert text.count('class="row gpu"') == 256
    assert "and 44 more" in text
    assert len(text) < 1_000_000


def test_a_boxs_name_stays_text_in_its_link():
    name = '"><img src=x>&page=2#'
    text = page([box(name, 1), box("other", 2)])
    assert "<img" not in text
    [query] = re.findall(r'href="\?(box=%22[^"]*)"', text)
    assert page([box(name, 1), box("other", 2)], query).count('class="row gpu"') == 1
