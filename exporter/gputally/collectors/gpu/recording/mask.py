"""Replaces a host's names in a recording with made-up ones, the same one each time that a name occurs.

They are numbered in the order met, so nothing of the original can be worked out from them.
"""

import re

from msgspec.structs import replace

from gputally.collectors.gpu.recording.file import SEPARATOR, Round, Totals
from gputally.sources.gpu.desktop import deciding_words
from gputally.sources.gpu.nvml.tape import DriverAnswer
from gputally.sources.owners.model import UNKNOWN, Owner

# The words that kernels, systemd, runtimes and schedulers put in a cgroup's path. Any other is masked.
_CGROUP_WORDS = frozenset(
    """anacron app atd background batch besteffort blkio burstable classid cls conmon console container
    containerd cpu cpuacct cpuset cri crio cron crond cronie devices docker dropbear event extern freezer
    getty hugetlb init interactive job jobid jobs kubelet kubepods libpod lxc machine memory misc monitor
    name nerdctl net parent payload pbs pbspro perf pids prio rdma run scope serial service session slice
    slurm slurmstepd ssh sshd step system systemd tailscaled task uid user
    """.split()  # noqa: SIM905 - a list would take 70 lines
)
_WORD = re.compile(r"[^/.:@_,=\n-]+")
# Ids keep their prefix and their length, by which they are recognised.
_ID = re.compile(r"(pod|[urp]|)([0-9]{1,10}|[0-9a-f]{4}|[0-9a-f]{8,64})|(s)([0-9A-Z]{13})")


class Mask:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def round(self, each: Round) -> Round:
        answers = {
            question: [self._answer(question, answer) for answer in answers]
            for question, answers in each.answers.items()
        }
        return Round(each.seconds, answers, {pid: self._owner(owner) for pid, owner in each.owners.items()})

    def totals(self, totals: Totals) -> Totals:
        return {
            name: {self._labels(name, labels): value for labels, value in values.items()}
            for name, values in totals.items()
        }

    def cgroup(self, text: str) -> str:
        lines = (line.partition(":") for line in text.splitlines())
        return "\n".join(
            f"{number if number.isdigit() else 0}:{_WORD.sub(self._word, rest)}" for number, _, rest in lines
        )

    def _answer(self, question: str, answer: DriverAnswer) -> DriverAnswer:
        if "UUID" in question or "Serial" in question:
            mask = self._uuid
        elif "ProcessName" in question:
            mask = self._command
        else:
            return answer
        texts = {n: data.partition(b"\0")[0].decode(errors="replace") for n, data in answer.written.items()}
        return replace(answer, written={n: mask(text).encode() for n, text in texts.items()})

    def _labels(self, name: str, labels: str) -> str:
        first, second, model = labels.split(SEPARATOR, 2)
        masked = self._owner(Owner(first, second)).name if "_owner_" in name else self._uuid(second)
        return SEPARATOR.join((first, masked, model))

    def _owner(self, owner: Owner) -> Owner:
        return owner if owner == UNKNOWN else Owner(owner.kind, f"name{self._number(owner.name)}")

    def _uuid(self, text: str) -> str:
        if text.startswith("unidentified-"):
            return text
        return (
            f"{'MIG' if text.startswith('MIG') else 'GPU'}-00000000-0000-0000-0000-{self._number(text):012d}"
        )

    def _command(self, text: str) -> str:
        return deciding_words(text) or f"name{self._number(text)}"

    def _word(self, found: re.Match[str]) -> str:
        if found[0] in _CGROUP_WORDS:
            return found[0]
        if shape := _ID.fullmatch(found[0]):
            prefix, digits = shape[1] or shape[3] or "", shape[2] or shape[4]
            return f"{prefix}{self._number(digits):0{len(digits)}d}"
        return f"name{self._number(found[0])}"

    def _number(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers) + 1)
