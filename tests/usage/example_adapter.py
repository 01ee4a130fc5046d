"""A whole adapter to start from, for a made-up exporter whose one series has a GPU's use and its pod."""

from functools import partial

from gputally.query.replies import Labels
from gputally.usage.adapters import devices
from gputally.usage.adapters.labels import HOST_LABELS, OwnPods, place_of, pod_holder
from gputally.usage.feed import Feed
from gputally.usage.model import Adapter, Evidence, Identity

_BUSY = "example_busy_percent"
_IDENTITY = ("cluster", "instance", "serial", "index", "model", *HOST_LABELS)  # all that `identify` reads


def identify(labels: Labels) -> Identity:
    place = place_of(labels, labels.get("model", ""))
    return Identity(place, labels.get("index", ""), labels.get("serial", ""))


def adapt(feed: Feed) -> Evidence:
    use = feed.gauge({_BUSY: 100})
    holder_of = partial(pod_holder, own_pods=OwnPods("example-exporter", use))
    cards = []
    for tracks in devices.by_card(use, identify).values():
        card = devices.new_card(feed.grid, identify(tracks[-1].labels), tracks)
        cards.append((card, devices.share_out(card, feed.grid, tracks, holder_of, size=card.observed)))
    return Evidence(devices.nodes_of(cards, source="example"))


ADAPTER = Adapter(adapt, anchors=lambda _: {_BUSY: {}}, identify=identify, identity_labels=_IDENTITY)
