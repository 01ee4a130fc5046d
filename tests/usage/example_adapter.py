"""A whole adapter to start from, for a made-up exporter whose one series has a GPU's use and its pod."""

from gputally.query.replies import Labels
from gputally.usage.adapters import devices
from gputally.usage.adapters.labels import HOST_LABELS, place_of, pod_holder
from gputally.usage.feed import Feed
from gputally.usage.model import Adapter, Evidence, HolderKey, Identity

_BUSY = "example_busy_percent"
_IDENTITY = ("cluster", "instance", "serial", "index", "model", *HOST_LABELS)  # all that `identify` reads


def identify(labels: Labels) -> Identity:
    place = place_of(labels, labels.get("model", ""))
    return Identity(place, labels.get("index", ""), labels.get("serial", ""))


def _holder(labels: Labels) -> HolderKey:
    return pod_holder(labels, own_pod="example-exporter")


def adapt(feed: Feed) -> Evidence:
    cards = []
    for tracks in devices.by_card(feed.gauge({_BUSY: 100}), identify).values():
        card = devices.new_card(feed.grid, identify(tracks[-1].labels), tracks)
        cards.append((card, devices.share_out(card, feed.grid, tracks, _holder, size=card.observed)))
    return Evidence(devices.nodes_of(cards, source="example"))


ADAPTER = Adapter(adapt, anchors=lambda _: {_BUSY: {}}, identify=identify, identity_labels=_IDENTITY)
