"""Reading what the query API answers."""

import re
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

Labels = dict[str, str]

# Thanos and remote read answer 200 without a store that is down, and say so only in a warning.
_PARTIAL = re.compile(
    r"partial|rpc error|remote[_ ]read|(?:receive|fetch) series (?:from|for)", re.IGNORECASE
)
_NOTHING = msgspec.Raw(b"[]")
_NUMBERS = msgspec.json.Decoder(list[float])


class Series(NamedTuple):
    labels: Labels
    times: Sequence[float]
    values: Sequence[float]


class Reply(msgspec.Struct, rename="camel"):
    """The API's envelope. Each `read_` function raises ValueError for what the API would not send."""

    status: str
    data: msgspec.Raw = _NOTHING
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False

    @property
    def partial_because(self) -> str | None:
        told = (warning for warning in self.warnings or () if _PARTIAL.search(warning))
        return next(told, "a storage node did not answer" if self.is_partial else None)


class _Data(msgspec.Struct, rename="camel"):
    result_type: str
    result: msgspec.Raw = _NOTHING


class _RawSeries(msgspec.Struct):
    metric: Labels = {}
    values: msgspec.Raw = _NOTHING
    value: msgspec.Raw = _NOTHING


class RuleAlert(msgspec.Struct, rename="camel"):
    labels: Labels
    state: str
    annotations: Labels | None = None
    active_at: str | None = None


class Rule(msgspec.Struct):
    name: str
    type: str = "alerting"
    health: str = "ok"  # `unknown` until it has first run
    alerts: list[RuleAlert] | None = None


class RuleGroup(msgspec.Struct):
    interval: float = 0.0
    rules: list[Rule] | None = None


class _RuleGroups(msgspec.Struct):
    groups: list[RuleGroup] | None


class _ActiveTarget(msgspec.Struct, rename="camel"):
    labels: Labels = {}
    last_error: str = ""


class _Targets(msgspec.Struct, rename="camel"):
    active_targets: list[_ActiveTarget] | None = None


def read_reply(body: bytes | bytearray) -> Reply:
    reply: Reply = _decode(body, Reply)
    if reply.status not in ("success", "error"):
        raise ValueError("the status is unknown")
    return reply


def read_series(reply: Reply) -> list[Series]:
    data: _Data = _decode(reply.data, _Data)
    if data.result_type in ("scalar", "string"):
        return [_series({}, data.result)]
    found: list[_RawSeries] = _decode(data.result, list[_RawSeries] | None) or []
    # VictoriaMetrics gives them in any order, and sums would then differ in their last digit.
    found.sort(key=lambda one: list(one.metric.values()))
    return [_series(one.metric, one.values if one.value is _NOTHING else one.value) for one in found]


def read_label_sets(reply: Reply) -> list[Labels]:
    return _decode(reply.data, list[Labels] | None) or []


def read_label_values(reply: Reply) -> list[str]:
    return _decode(reply.data, list[str] | None) or []


def read_rule_groups(reply: Reply) -> list[RuleGroup]:
    return _decode(reply.data, _RuleGroups).groups or []


def read_scrape_errors(reply: Reply) -> dict[str, str]:
    found: list[_ActiveTarget] = _decode(reply.data, _Targets).active_targets or []
    return {one.labels.get("instance", ""): one.last_error for one in found if one.last_error}


def _decode(text: bytes | bytearray | msgspec.Raw, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _series(labels: Labels, points: msgspec.Raw) -> Series:
    # As one flat list of numbers, points take a fifth of the time and memory that pairs would.
    flat = bytes(points).translate(None, b'[]"')
    try:
        numbers = _NUMBERS.decode(b"[%b]" % flat)
    except msgspec.DecodeError:  # NaN and Inf are not JSON
        numbers = [float(word) for word in flat.split(b",")]
    if len(numbers) % 2:
        raise ValueError("a point lacks its value")
    return Series(labels, array("d", numbers[::2]), array("d", numbers[1::2]))
