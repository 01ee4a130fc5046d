"""Every series that the exporter can show, declared once, in one file for each area.

docs/reference/series.md is generated from these files: a file's docstring introduces its list.
"""

from dataclasses import dataclass
from typing import Literal

LabelValues = tuple[str, ...]

MAX_LABEL_LENGTH = 200
LINGER_SECONDS = 25 * 3600.0


@dataclass(frozen=True, eq=False, slots=True)
class Metric:
    """The declaration of one metric family."""

    name: str
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    labels: LabelValues
    buckets: tuple[float, ...] = ()
    linger: float = LINGER_SECONDS  # how long a counter stays after the last time it was added to


DECLARED: dict[str, Metric] = {}


def gauge(name: str, help_text: str, labels: LabelValues = ()) -> Metric:
    return _declare(Metric(f"gputally_{name}", "gauge", help_text, labels))


def counter(name: str, help_text: str, labels: LabelValues = (), *, linger: float = LINGER_SECONDS) -> Metric:
    return _declare(Metric(f"gputally_{name}", "counter", help_text, labels, linger=linger))


def histogram(
    name: str,
    help_text: str,
    labels: LabelValues,
    buckets: tuple[float, ...],
    *,
    linger: float = LINGER_SECONDS,
) -> Metric:
    """Declare a histogram. `buckets` leaves out +Inf.

    With none, the buckets are the source's own: the last label is `le`, and each bound's cumulative count is
    added to as a counter is, and so is the sum, under `le="sum"`.
    """
    return _declare(Metric(f"gputally_{name}", "histogram", help_text, labels, buckets, linger))


def _declare(metric: Metric) -> Metric:
    if DECLARED.setdefault(metric.name, metric) is not metric:
        raise ValueError(f"{metric.name} is declared twice")
    return metric


def clean_label(text: str) -> str:
    """Make outside text fit to be a label value: printable and bounded. Different texts stay different."""
    if len(text) <= MAX_LABEL_LENGTH and text.isprintable():
        return text
    import zlib

    checksum = zlib.crc32(text.encode(errors="surrogatepass"))
    start = "".join(letter if letter.isprintable() else "\ufffd" for letter in text[: MAX_LABEL_LENGTH - 9])
    return f"{start}~{checksum:08x}"
