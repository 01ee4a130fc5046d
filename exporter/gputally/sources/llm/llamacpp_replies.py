"""Parses llama-server's replies, of old builds and new."""

from typing import Annotated

import msgspec

from gputally.sources.llm.metrics_page import PageFilter
from gputally.sources.llm.readings import Count, HttpReply, Slot
from gputally.sources.small_files import parse_json

MAX_SLOTS = 4096
MAX_SERIES = 200

COUNTERS = {
    "prompt_tokens_total": Count.PROMPT_TOKENS,
    "tokens_predicted_total": Count.GENERATED_TOKENS,
    "prompt_tokens_cached_total": Count.CACHED_TOKENS,
    "spec_decode_num_draft_tokens_total": Count.DRAFT_TOKENS,
    "spec_decode_num_accepted_tokens_total": Count.ACCEPTED_TOKENS,
    "prompt_seconds_total": Count.PROMPT_SECONDS,
    "tokens_predicted_seconds_total": Count.GENERATION_SECONDS,
}

_PAGE = PageFilter(r"llamacpp:\w{1,100}+")
_Number = Annotated[int, msgspec.Meta(ge=-1, le=1 << 40)]


class _Settings(msgspec.Struct):
    model: str = ""


class Props(msgspec.Struct):
    """The reply to /props."""

    role: str = ""
    model_alias: str = ""
    model_path: str = ""
    default_generation_settings: _Settings | None = None
    total_slots: _Number | None = None
    is_sleeping: bool = False
    endpoint_slots: bool = True
    endpoint_metrics: bool = True

    @property
    def model(self) -> str:
        path = self.model_path or (self.default_generation_settings or _Settings()).model
        return self.model_alias or path.rpartition("/")[2]


class ModelStatus(msgspec.Struct):
    value: str = ""
    args: list[str] = []


class ListedModel(msgspec.Struct):
    id: str
    status: ModelStatus = msgspec.field(default_factory=ModelStatus)


class ModelList(msgspec.Struct):
    """The reply to /v1/models."""

    data: list[ListedModel]


class _NextToken(msgspec.Struct):
    has_next_token: bool = False
    n_decoded: _Number = 0


class _SlotReply(msgspec.Struct):
    id: _Number
    id_task: _Number = -1
    is_processing: bool = False
    state: _Number = 0  # in builds that lack `is_processing`
    next_token: _NextToken | list[_NextToken] = []


def parse_metrics(page: bytes) -> dict[str, float]:
    """The unlabelled values on /metrics, without their prefix."""
    if page.startswith(b'"'):  # some builds send the page as one JSON string
        page = (parse_json(page, str) or "").encode()
    values: dict[str, float] = {}
    for name, labels, value in _PAGE.samples(page):
        if not labels and len(values) < MAX_SERIES:
            values[name.removeprefix("llamacpp:")] = value
    return values


def counters_of(values: dict[str, float]) -> dict[str, float]:
    """The counters among `values`, under our keys. One that has no key of ours keeps its own name."""
    return {COUNTERS.get(name, name): value for name, value in values.items() if name.endswith("_total")}


def parse_slots(reply: HttpReply) -> tuple[Slot, ...] | None:
    """The slots that have had a task, or None if the reply is invalid."""
    slots = reply.parse(list[_SlotReply])
    if slots is None or len(slots) > MAX_SLOTS:
        return None
    tasks = []
    for slot in slots:
        token = next(iter(slot.next_token), None) if isinstance(slot.next_token, list) else slot.next_token
        if token and slot.id_task >= 0:
            processing = slot.is_processing or slot.state > 0
            tasks.append(
                Slot(slot.id, slot.id_task, processing, token.has_next_token, max(0, token.n_decoded))
            )
    return tuple(tasks)
