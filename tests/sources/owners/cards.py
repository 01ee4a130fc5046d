"""Cards for the schedulers to reserve, and a way to wait for what they say."""

from gputally.common.findings import Level
from gputally.sources.gpu.readings import GpuIdentity, GpuInstance
from tests.rigs.programs import wait_until

A, B, C = (f"GPU-{letter * 8}-0000-4000-8000-000000001234" for letter in "abc")
BIG, SMALL, SMALL_TOO = (f"MIG-{digit * 8}-0000-4000-8000-000000001234" for digit in "123")


def card(index, uuid, minor, vendor="nvidia", address="", instances=()):
    identity = GpuIdentity(index=index, uuid=uuid, model="X", vendor=vendor, minor=minor, pci_bus_id=address)
    return identity, instances


MIG = (
    GpuInstance(uuid=BIG, instance_id=2, profile="3g.40gb", weight=3 / 7),
    GpuInstance(uuid=SMALL, instance_id=9, profile="1g.10gb", weight=1 / 7, aliases=(SMALL_TOO,)),
)
PLAIN = [card(0, A, 0), card(1, B, 1)]


def reserved(directory, cards):
    return {
        (each.holder.owner.name, each.holder.workload, each.instance or each.gpu_uuid, each.size)
        for each in directory.reservations(cards)
    }


def warnings(directory):
    return [str(finding) for finding in directory.findings() if finding.level is Level.WARNING]


def poll_until(directory, clock, cards, condition):
    """Polls are due by the test's clock, and answer in real time. The clock moves by under ten seconds."""
    limit = clock.now + 9.5

    def met():
        clock.now = min(clock.now + 1, limit)
        return condition(reserved(directory, cards))

    wait_until(met, "the reservations to match", every=0.25)
