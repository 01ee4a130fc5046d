import os
import sys

import pytest

from gputally.sources.gpu.readings import GpuInstance
from gputally.sources.owners import kubelet as kubelet_module
from gputally.sources.owners.assignments import reserve
from gputally.sources.owners.pod_resources import MAX_ASSIGNMENTS, parse_pod_resources
from gputally.sources.owners.schedulers import OUTAGE_SECONDS, STUCK_SECONDS
from tests.rigs.kubelet import Kubelet, claim, container, field, pod
from tests.rigs.programs import wait_until
from tests.sources.owners.cards import (
    BIG,
    MIG,
    PLAIN,
    SMALL,
    SMALL_TOO,
    A,
    B,
    C,
    card,
    poll_until,
    reserved,
    warnings,
)

PARTITIONS = (
    GpuInstance(uuid="part0", instance_id=0, profile="DPX", weight=0.5, aliases=("0000:29:00.0",)),
    GpuInstance(uuid="part1", instance_id=1, profile="DPX", weight=0.5, aliases=("amdgpu_xcp_8",)),
)
CARDS = [
    card(0, A, 2),
    card(1, B, 0),
    card(2, C, 1, instances=MIG),
    card(0, "amd", 3, "amd", "0000:19:00.0"),
    card(1, "split", 4, "amd", "0000:29:00.0", PARTITIONS),
    card(0, "intel", 1, "intel", "0000:03:00.0"),
]
RESERVED = {("ml", "bert-0", A, 1.0)}


def matched(*pods):
    reservations, unmatched = reserve(parse_pod_resources(b"".join(pods)), CARDS, by_minor=False)
    return [
        (each.holder.workload, each.gpu_uuid, each.instance, each.size) for each in reservations
    ], unmatched


@pytest.mark.parametrize(
    ("request_", "gpu", "instance"),
    [
        (container(A), A, None),
        (container(f"{A}::3", resource="nvidia.com/gpu.shared"), A, None),
        (container(A, resource="example.org/accelerator"), A, None),
        (container(BIG, resource="nvidia.com/mig-3g.40gb"), C, BIG),
        (container(f"{SMALL}::1"), C, SMALL),
        (container(SMALL_TOO), C, SMALL),
        (container(f"MIG-{C}/9/0"), C, SMALL),
        (container("nvidia0"), B, None),
        (container("nvidia2/vgpu1"), A, None),
        (container("nvidia1/gi2"), C, BIG),
        (container("nvidia1/gi9/vgpu0"), C, SMALL),
        (claim("gpu.nvidia.com", "gpu-2"), A, None),
        (container("0000:19:00.0", resource="amd.com/gpu"), "amd", None),
        (container("0000:29:00.0", resource="amd.com/dpx_nps1"), "split", "part0"),
        (container("amdgpu_xcp_8", resource="amd.com/gpu"), "split", "part1"),
        (container("card1-4", resource="gpu.intel.com/i915"), "intel", None),
        (claim("gpu.intel.com", "0000-03-00-0-0x56a0"), "intel", None),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_each_form_of_device_id_finds_its_card(request_, gpu, instance):
    assert matched(pod("ml", "p", request_)) == ([("p", gpu, instance, 1.0)], [])


def test_pods_that_share_a_gpu_by_time_slices_each_get_a_reservation_of_their_size():
    first = pod("ml", "one", container(f"{A}::0"))
    second = pod("ml", "two", container(f"{A}::1", f"{A}::2"), container(f"{A}::2", f"{A}::3"))
    assert matched(first, second) == ([("one", A, None, 1.0), ("two", A, None, 3.0)], [])


def test_devices_that_are_no_gpus_reserve_nothing():
    others = [
        container("0000:19:00.0", resource="nvidia.com/hostdev"),
        container("all", resource="gpu.intel.com/i915_monitoring"),
        claim("compute-domain.nvidia.com", "channel-0"),
    ]
    assert matched(pod("ml", "p", *others)) == ([], [])


@pytest.mark.parametrize("device", ["gpu-1-mig-19-0-1", "gpu-2-0", "nvidia7"])
def test_an_id_that_does_not_say_which_gpu_is_not_guessed_at(device):
    assert matched(pod("ml", "p", container(device))) == ([], [device])


@pytest.mark.usefixtures("capped")
def test_a_reply_that_is_cut_short_or_reserves_without_end_is_refused():
    reply = pod("ml", "p", container(A))
    for length in range(1, len(reply)):
        with pytest.raises(ValueError, match="cut short"):
            parse_pod_resources(reply[:length])
    with pytest.raises(ValueError, match="more than"):
        parse_pod_resources(pod("ml", "p", container(*[A] * (MAX_ASSIGNMENTS + 1))))


def test_a_five_megabyte_reply_is_accepted(open_directory, clock):
    cpus = field(3, field(1, "main"), field(3, bytes(5000)))
    pods = [pod("web", f"p{number}", cpus) for number in range(1050)]
    with Kubelet(*pods, pod("ml", "bert-0", container(A))) as kubelet:
        assert len(kubelet.reply) > 5 << 20
        directory = open_directory(kubelet_socket=kubelet.socket)
        wait_until(lambda: reserved(directory, PLAIN) == RESERVED)
        assert [str(finding) for finding in directory.findings()] == [
            f"kubelet: pods' reservations come from {kubelet.socket}"
        ]


def test_reservations_outlast_a_short_outage_but_not_a_long_one_and_come_back(open_directory, clock):
    with Kubelet(pod("ml", "bert-0", container(A))) as kubelet:
        directory = open_directory(kubelet_socket=kubelet.socket)
        wait_until(lambda: reserved(directory, PLAIN) == RESERVED)
        kubelet.stop()
        poll_until(directory, clock, PLAIN, lambda _: warnings(directory))
        clock.now += OUTAGE_SECONDS - 20
        assert reserved(directory, PLAIN) == RESERVED
        assert "is gone, so its last reservations are kept" in warnings(directory)[0]

        clock.now += 21
        assert reserved(directory, PLAIN) == set()
        assert "may count as free" in warnings(directory)[0]

        kubelet.reply = pod("ml", "bert-1", container(B))
        kubelet.start()
        poll_until(directory, clock, PLAIN, lambda found: found == {("ml", "bert-1", B, 1.0)})
        assert warnings(directory) == []


def test_a_kubelet_that_hangs_is_asked_once_and_holds_up_nobody(open_directory, clock):
    with Kubelet(pod("ml", "bert-0", container(A))) as kubelet:
        directory = open_directory(kubelet_socket=kubelet.socket)
        wait_until(lambda: reserved(directory, PLAIN) == RESERVED)
        kubelet.answering.clear()
        poll_until(directory, clock, PLAIN, lambda _: kubelet.calls == 2)
        for _ in range(5):
            clock.now += STUCK_SECONDS
            assert reserved(directory, PLAIN) == RESERVED
        assert kubelet.calls == 2
        assert "does not answer in time" in warnings(directory)[0]


@pytest.mark.parametrize(
    ("reply", "words"),
    [(b"\xff" * 50, "its reply cannot be read"), (bytes(2 << 20), "over the limit of 1 MiB")],
    ids=["garbage", "huge"],
)
@pytest.mark.usefixtures("capped")
def test_a_bad_reply_is_one_warning(open_directory, monkeypatch, reply, words):
    monkeypatch.setattr(kubelet_module, "MAX_REPLY_BYTES", 1 << 20)
    with Kubelet(reply) as kubelet:
        directory = open_directory(kubelet_socket=kubelet.socket)
        wait_until(lambda: reserved(directory, PLAIN) == set() and words in warnings(directory)[0])
        assert len(warnings(directory)) == 1


def test_a_reservation_of_a_gpu_that_is_not_here_is_reported(open_directory):
    with Kubelet(pod("ml", "bert-0", container(A, C))) as kubelet:
        directory = open_directory(kubelet_socket=kubelet.socket)
        wait_until(lambda: reserved(directory, PLAIN) == RESERVED)
        assert f"has reserved '{C}', which is none of the GPUs read here" in warnings(directory)[0]


@pytest.mark.parametrize("module", ["grpc", "google.protobuf"])
def test_without_a_library_the_warning_names_the_extra(machine, open_directory, monkeypatch, module):
    machine.socket.touch()
    monkeypatch.setitem(sys.modules, module, None)
    assert "uv tool install '.[kubernetes]'" in warnings(open_directory())[0]


def test_a_socket_that_we_may_not_open_asks_for_root(machine, open_directory, monkeypatch):
    machine.socket.touch()
    monkeypatch.setattr(os, "access", lambda *_, **__: False)
    assert "run as root" in warnings(open_directory())[0]


def test_hamis_shares_reserve_their_card():
    assert matched(pod("ml", "a", container(f"{A}-3", f"{A}-4"))) == ([("a", A, None, 2)], [])


@pytest.mark.parametrize(
    ("placements", "device", "expected"),
    [
        ((0, 4, 5), "gpu-1-mig-1g10gb-19-5", "MIG-2"),
        ((0, 4, 5), "gpu-1-mig-1g10gb-19-6", None),
        ((None,) * 3, "gpu-1-mig-3g40gb-9-0", "MIG-0"),
        ((None,) * 3, "gpu-1-mig-1g10gb-19-5", None),
    ],
)
def test_dras_mig_ids_match_by_placement_or_else_where_the_profile_is_unique(placements, device, expected):
    profiles = ("3g.40gb", "1g.10gb", "1g.10gb")
    instances = [
        GpuInstance(
            uuid=f"MIG-{n}", instance_id=n, profile=profiles[n], weight=1 / 7, placement=placements[n]
        )
        for n in range(3)
    ]
    assignments = parse_pod_resources(pod("ml", "a", claim("gpu.nvidia.com", device)))
    reservations, unmatched = reserve(assignments, [card(0, C, 1, instances=instances)], by_minor=False)
    assert ([each.instance for each in reservations], unmatched) == (
        ([expected], []) if expected else ([], [device])
    )


@pytest.mark.parametrize(
    ("settings", "monitors"),
    [({}, set()), ({"monitoring_pods": ()}, {"gpu-operator"})],
    ids=["default", "off"],
)
def test_the_operators_admin_claims_reserve_nothing(open_directory, clock, settings, monitors):
    everything = [claim("gpu.nvidia.com", f"gpu-{minor}") for minor in (0, 1)]
    names = ("nvidia-dcgm-exporter-dra-x7k2p", "nvidia-dcgm-dra-9qd4z", "nvidia-dra-validator-m5w8c")
    pods = [pod("gpu-operator", name, *everything) for name in names]
    with Kubelet(*pods, pod("ml", names[0], everything[0])) as kubelet:
        directory = open_directory(kubelet_socket=kubelet.socket, **settings)
        poll_until(directory, clock, PLAIN, lambda found: {each[0] for each in found} == {"ml", *monitors})
