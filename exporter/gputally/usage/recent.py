"""The merged fleet of the last few minutes, for a page that shows what is going on now."""

from collections.abc import Collection

from gputally.query.client import Client
from gputally.query.selectors import in_short_groups
from gputally.usage import sources
from gputally.usage.day import answering_targets, merged
from gputally.usage.expected import LOOK_BACK_SECONDS, Attendance
from gputally.usage.fetch import Fetcher, Index, listed
from gputally.usage.grid import MINUTE, Grid
from gputally.usage.measure import index_of, signs_of_gpus
from gputally.usage.model import Fleet

MINUTES = 5
LAG_SECONDS = 30  # samples take a while to reach some servers


def gpu_targets(client: Client, now: float) -> tuple[Index, set[str]]:
    """The server's index, and the instances that have shown GPUs or servers in the last week."""
    span = (now - LOOK_BACK_SECONDS, now)
    groups = in_short_groups(signs_of_gpus(client, sources.AUTO, "", span))
    instances = {name for group in groups for name in listed(client, "instance", group, span)}
    return index_of(client, sources.AUTO, "", *span), instances


def recent_fleet(client: Client, index: Index, now: float, known: Collection[str]) -> Fleet | None:
    """The merged fleet of the last few minutes.

    It is None where only the `known` sources have data. Nothing is marked dormant, which would take long.
    """
    end = int(now) - LAG_SECONDS
    feed = Fetcher(client, Grid(end - MINUTES * MINUTE, end), "", index)
    adapters = sources.adapters(sources.AUTO)
    feed.present(name for adapter in adapters.values() for name in adapter.anchors(feed))
    present = {name: adapter for name, adapter in adapters.items() if feed.present(adapter.anchors(feed))}
    if not present.keys() - set(known):
        return None
    found = {name: adapter.adapt(feed) for name, adapter in present.items()}
    nodes = [node for evidence in found.values() for node in evidence.nodes]
    silent = Attendance(feed, adapters, answering_targets(found)).silent_nodes()
    return merged(feed, found, nodes + silent, sources.AUTO, "")
