"""A price that holds for some days, GPU models, hosts or nodes, and how names are matched."""

import datetime
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated

from gputally.common.values import parse_number, quoted
from gputally.config.schema import section, setting

MAX_AMOUNT = 1e12


def _parse_amount(text: str) -> float:
    amount = parse_number(text)
    if amount < 0:
        raise ValueError("a price or budget cannot be negative, so give 0 or more")
    if amount > MAX_AMOUNT:
        raise ValueError(f"{quoted(text)} is over the limit of {MAX_AMOUNT:,.0f}, so check its digits")
    return amount + 0.0  # which drops the sign of -0


def _parse_date(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(
            f"{quoted(text)} is not a day of the calendar, so write it like 2026-12-15"
        ) from None


def _parse_label_key(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w./-]{0,316}", text.strip(), re.ASCII):
        raise ValueError(f"{quoted(text)} is not a Kubernetes label's key, so write it like example.com/team")
    return text.strip()


Amount = Annotated[float, _parse_amount]
LabelKey = Annotated[str, _parse_label_key]
_Date = Annotated[datetime.date, _parse_date]


@section
class Rate:
    price: Amount = setting("Per GPU-hour.")
    gpu_model: str = setting("Words that the GPU's model must have, as a key of `prices`.", default="")
    host: str = setting("The host's name, with `*` as a wildcard.", default="")
    node_labels: dict[LabelKey, str] = setting("Labels that the Kubernetes node must have.", factory=dict)
    from_: _Date | None = setting("The first day on which it holds.", default=None)
    until: _Date | None = setting("The first day on which it no longer holds.", default=None)

    def __post_init__(self) -> None:
        if self.from_ and self.until and self.until <= self.from_:
            raise ValueError("this rate holds on no day, so give an `until` that is later than its `from`")
        if self.gpu_model and not word_set(self.gpu_model):
            raise ValueError(
                f"{quoted(self.gpu_model)} names no GPU model, so leave it out to match them all"
            )

    def __hash__(self) -> int:
        return hash(str(self.price) + self.gpu_model + self.host)  # a dict of labels has none

    def __str__(self) -> str:
        labels = ", ".join(f"{key}: {value}" for key, value in self.node_labels.items())
        parts = {
            "gpu_model": self.gpu_model,
            "host": self.host,
            "node_labels": labels and f"{{{labels}}}",
            "from": self.from_,
            "until": self.until,
            "price": f"{self.price:.12g}",
        }
        return "{" + ", ".join(f"{key}: {value}" for key, value in parts.items() if value) + "}"

    @property
    def rank(self) -> tuple[int, int, datetime.date]:
        """How specific it is. Of the rates that match, the highest wins."""
        conditions = bool(self.host) + len(self.node_labels)
        return conditions, len(words(self.gpu_model).strip()), self.from_ or datetime.date.min

    def holds_on(self, day: datetime.date) -> bool:
        return (self.from_ or datetime.date.min) <= day < (self.until or datetime.date.max)

    def fits_gpu(self, gpu_model: str, host: str) -> bool:
        """Whatever its node's labels."""
        on_host = not self.host or matches(host.casefold(), self.host.casefold())
        return on_host and word_set(self.gpu_model) <= word_set(gpu_model)

    def fits(self, gpu_model: str, host: str, labels: Mapping[str, str]) -> bool:
        return self.node_labels.items() <= labels.items() and self.fits_gpu(gpu_model, host)


def best_rates(matching: Iterable[Rate]) -> list[Rate]:
    """The winner, or one for each price where several tie. The order of `matching` does not matter."""
    rates = sorted(matching, key=str)
    highest = max((rate.rank for rate in rates), default=None)
    return list({rate.price: rate for rate in rates if rate.rank == highest}.values())


def refuse_twins(rates: Iterable[Rate]) -> None:
    """These tie on any GPU that they match. Other ties show only on the data."""
    seen: dict[object, Rate] = {}
    for rate in rates:
        model, labels = frozenset(word_set(rate.gpu_model)), frozenset(rate.node_labels.items())
        twin = seen.setdefault((model, rate.host.casefold(), labels, rate.rank), rate)
        if twin.price != rate.price:
            raise ValueError(f"the rates {twin} and {rate} tie, so give the later one a `from` of its own")


def matches(name: str, pattern: str) -> bool:
    """Whether a name matches a pattern, in which only the star is special."""
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


def word_set(text: str) -> set[str]:
    return set(words(text).split())


def words(text: str) -> str:
    """A text's words in lower case, with a space before and after each so that `in` finds whole ones."""
    found = "".join(letter if letter.isalnum() else " " for letter in text.casefold()).split()
    return f" {' '.join(found)} "
