"""What must hold after any history of holders, shares, gaps, clock jumps and restarts."""

import math
import random

import pytest

from gputally.config.owners import OwnersConfig
from gputally.series import gpus
from gputally.sources.gpu.readings import GpuInstance, GpuProcess, GpuReading
from gputally.sources.owners.model import UNKNOWN, Holder, Reservation
from tests.rigs.gpu_ledger import GIB, Tally, card, pod, user

CARDS = [card(0, "A"), card(1, "A"), card(2, "B")]
HOLDERS = [user("ann"), user("ann", "other"), user("bob"), user("cy"), pod("ml"), pod("web"), Holder(UNKNOWN)]
CAP = 3
OF_CARDS = gpus.GPU_OBSERVED, gpus.GPU_ALLOCATED, gpus.GPU_USED, gpus.GPU_UNMEASURED, gpus.GPU_ENERGY
OF_OWNERS = gpus.OWNER_ALLOCATED, gpus.OWNER_USED, gpus.OWNER_UNMEASURED, gpus.OWNER_ENERGY
SLACK = 1e-9


class History(random.Random):
    def ratio(self):
        return self.choice([None, 0, 1, 1.3, -1, math.nan, *(self.random() for _ in range(6))])

    def memory(self):
        return self.choice([None, 0, self.randrange(GIB // 4), self.randrange(40 * GIB)])

    def reading(self):
        if self.random() < 0.05:
            return None
        instances = [
            GpuInstance(
                uuid=f"mig{number}",
                instance_id=number,
                profile="p",
                weight=self.randint(1, 4) / 7,
                utilization=self.ratio(),
                memory_used_bytes=self.memory(),
            )
            for number in range(self.choice([0, 0, 1, 3]))
        ]
        processes = [
            GpuProcess(
                pid=pid,
                memory_bytes=self.memory(),
                utilization=self.ratio(),
                display=self.random() < 0.2,
                gone=self.random() < 0.1,
                instance=self.choice([None, "mig0", "mig1"]),
            )
            for pid in self.sample(range(10), self.choice([0, 0, 1, 2, 5]))
        ]
        return GpuReading(
            utilization=self.ratio(),
            memory_used_bytes=self.memory(),
            power_watts=self.uniform(50, 700),
            energy_joules=self.choice([None, self.uniform(0, 2000)]),
            processes=None if self.random() < 0.1 else tuple(processes),
            instances=tuple(instances),
        )

    def reservation(self):
        instance = self.choice([None, None, "mig0", "mig2", "gone"])
        return Reservation(self.choice(HOLDERS), self.choice(CARDS).uuid, instance, self.choice([0, 1, 1, 4]))

    def step(self):
        """Seconds to the next reading: most are on time, some follow a gap or a jump of the clock."""
        return self.choice([*(self.uniform(0.5, 1.5) for _ in range(12)), 0, 4.9, 60, -2, -3600])


def counters(tally):
    return {metric: tally.store.values(metric) for metric in (*OF_CARDS, *OF_OWNERS)}


def growth(before, after):
    """Each counter's, by labels: for a card observed, allocated, used, unmeasured and energy."""
    for metric, values in before.items():
        assert all(after[metric][labels] >= value for labels, value in values.items()), "a counter fell"
    return [
        {
            labels: [after[metric][labels] - before[metric].get(labels, 0) for metric in metrics]
            for labels in after[metrics[0]]
        }
        for metrics in (OF_CARDS, OF_OWNERS)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_the_books_balance_after_every_round(seed):
    history, tally = History(seed), Tally(owners=OwnersConfig(limit=CAP))
    answered = set()
    for _ in range(250):
        if history.random() < 0.02:
            tally.restart()
            answered = set()
        tally.holders = {pid: history.choice(HOLDERS) for pid in range(9)}
        tally.reservations = [history.reservation() for _ in range(history.choice([0, 0, 1, 4]))]
        readings, step = {identity: history.reading() for identity in CARDS}, history.step()
        before = counters(tally)
        tally.record(readings, after=step)
        of_cards, of_owners = growth(before, counters(tally))

        for identity, reading in readings.items():
            observed, allocated, used, unmeasured, _ = of_cards.get(
                (str(identity.index), identity.uuid, identity.model), [0] * 5
            )
            true_time = step if reading and identity in answered and 0 <= step <= 5 else 0
            assert observed <= true_time + SLACK
            if reading and reading.processes is not None:
                assert observed == pytest.approx(true_time, abs=SLACK)
            free, idle = observed - allocated, allocated - used - unmeasured
            assert min(free, idle) >= -SLACK
            of_processes = [share for share in tally.shares if share.uuid == identity.uuid]
            assert sum(share.allocated_seconds for share in of_processes) <= allocated + SLACK
            assert sum(share.used_seconds for share in of_processes) <= used + SLACK
            if reading and not reading.instances:
                is_reserved = any(each.gpu_uuid == identity.uuid for each in tally.reservations)
                if is_reserved or any(not each.display and not each.gone for each in reading.processes or ()):
                    assert allocated == pytest.approx(true_time, abs=SLACK)
        answered = {identity for identity, reading in readings.items() if reading}

        for model in "AB":
            cards = [amounts for labels, amounts in of_cards.items() if labels[2] == model]
            owners = [amounts for labels, amounts in of_owners.items() if labels[2] == model]
            for column in range(3):
                expected = sum(amounts[column + 1] for amounts in cards)
                assert sum(amounts[column] for amounts in owners) == pytest.approx(expected, abs=SLACK)
            if step:
                held_energy = sum(joules * held / seen for seen, held, _, _, joules in cards if seen)
                assert sum(amounts[3] for amounts in owners) == pytest.approx(held_energy, abs=1e-5)
        for allocated, used, unmeasured, _ in of_owners.values():
            assert used + unmeasured <= allocated + SLACK
        assert all(share.used_seconds <= share.allocated_seconds + SLACK for share in tally.shares)
    assert len(tally.owners(gpus.OWNER_ALLOCATED).keys() - {"unknown", "others"}) == CAP
    assert min(tally.totals()) > 20
