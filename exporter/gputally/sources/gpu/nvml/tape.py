"""Records the driver's answers to NVML calls, and plays them back to the reader with no library.

Every call gets its function from pynvml's `_nvmlGetFunctionPointer`, which is replaced meanwhile. That holds
for the whole process, so the exporter never does it.
"""

import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Annotated, Any
from unittest import mock

import msgspec
import pynvml

Function = Callable[..., int]


class DriverAnswer(msgspec.Struct, frozen=True, array_like=True):
    """What one call returned and wrote."""

    status: Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
    microseconds: int
    written: dict[int, bytes]  # each changed argument's memory, by its position, without its trailing zeros


# The answers of one round, in order, by question: the function's name, then its handles and numbers.
Answers = dict[str, list[DriverAnswer]]


class Recorder:
    """Passes each call on to the driver, and keeps its answer."""

    def __init__(self) -> None:
        self._answers: Answers = {}
        self._real = pynvml._nvmlGetFunctionPointer

    def installed(self) -> AbstractContextManager[object]:
        return mock.patch.object(pynvml, "_nvmlGetFunctionPointer", self._function)

    def take(self) -> Answers:
        """The answers since the previous call."""
        answers, self._answers = self._answers, {}
        return answers

    def _function(self, name: str) -> Function:
        function: Function = self._real(name)

        def call(*arguments: object) -> int:
            buffers = dict(_buffers(arguments))
            question, before = _question(name, arguments), {n: bytes(each) for n, each in buffers.items()}
            began = time.perf_counter()
            status = function(*arguments)
            microseconds = round((time.perf_counter() - began) * 1e6)
            after = {n: bytes(each) for n, each in buffers.items()}
            written = {n: data.rstrip(b"\0") for n, data in after.items() if data != before[n]}
            self._answers.setdefault(question, []).append(DriverAnswer(status, microseconds, written))
            return status

        return function if name == "nvmlErrorString" else call


class Player:
    """Answers each call from a recording. Set `round` before each round of calls.

    A later reader may ask at other times than the one that recorded. So a question that this round has no
    answer left for gets the latest one before it, or else the first one after it.
    """

    def __init__(self, rounds: Sequence[Answers]) -> None:
        self.round = 0
        self._rounds = rounds
        self._names = {question.partition(" ")[0] for answers in rounds for question in answers}
        self._asked: dict[tuple[int, str], int] = {}

    def installed(self) -> AbstractContextManager[object]:
        return mock.patch.multiple(
            pynvml, _nvmlGetFunctionPointer=self._function, _LoadNvmlLibrary=lambda: None
        )

    def _function(self, name: str) -> Function:
        if name not in self._names:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)

        def call(*arguments: object) -> int:
            answer = self._answer(_question(name, arguments))
            for position, buffer in _buffers(arguments):
                if (data := answer.written.get(position)) is not None:
                    size = ctypes.sizeof(buffer)
                    ctypes.memmove(ctypes.addressof(buffer), data.ljust(size, b"\0"), size)
            return answer.status

        return call

    def _answer(self, question: str) -> DriverAnswer:
        if answers := self._rounds[self.round].get(question):
            asked = self._asked[self.round, question] = self._asked.get((self.round, question), -1) + 1
            return answers[min(asked, len(answers) - 1)]
        for other in (*reversed(self._rounds[: self.round]), *self._rounds[self.round :]):
            if answers := other.get(question):
                return answers[-1]
        return DriverAnswer(pynvml.NVML_ERROR_NOT_SUPPORTED, 0, {})


def _buffers(arguments: Sequence[object]) -> Iterator[tuple[int, Any]]:
    """The arguments that the driver may write to, each with its position."""
    for position, argument in enumerate(arguments):
        if (
            target := argument if isinstance(argument, ctypes.Array) else getattr(argument, "_obj", None)
        ) is not None:
            yield position, target


def _question(name: str, arguments: Sequence[object]) -> str:
    """What tells one call from another. Timestamps, the only 64-bit numbers, are left out."""
    words = [name]
    for argument in arguments:
        if isinstance(argument, ctypes._Pointer):
            words.append(f"{ctypes.cast(argument, ctypes.c_void_p).value or 0:#x}")
        elif isinstance(argument, ctypes.c_uint | ctypes.c_int):
            words.append(str(argument.value))
        elif isinstance(argument, int):
            words.append(str(argument))
    return " ".join(words)
