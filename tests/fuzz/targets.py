"""Our parsers, each as a function of bytes that raises only on a fault, with inputs to start from."""

import datetime
import math
import tempfile
from contextlib import suppress
from pathlib import Path

from gputally.common import values
from gputally.common.errors import Failure, UsageFailure
from gputally.common.files import decode_text
from gputally.config import Config
from gputally.config.convert import convert_section
from gputally.config.document import parse_document
from gputally.config.nginx import parse_format
from gputally.expose.metrics import render
from gputally.expose.state import StateFile
from gputally.ledger.llm.samples import BackendStatus, counter_samples
from gputally.ledger.llm.tokens import TokenCursor, count_growth
from gputally.ledger.store import MetricStore, Transaction
from gputally.query import dates
from gputally.query.replies import read_reply, read_series
from gputally.query.selectors import parse_selector
from gputally.sources.llm.engine import Hints
from gputally.sources.llm.engines import ENGINES
from gputally.sources.llm.readings import BackendFailure, HttpReply
from gputally.sources.nginx.parser import Parser
from tests.config.samples import FULL
from tests.rigs.logs import SAMPLES, tallied
from tests.rigs.nginx import FORMATS
from tests.rigs.programs import ROOT
from tests.sources.llm.engine_pages import SERVERS
from tests.sources.parsers import MAY_REFUSE, NEVER_REFUSE

APART = b"\n\f\n"
LINES = [line for path in sorted(SAMPLES.iterdir()) for line in path.read_bytes().splitlines()[16:28:3]]
AUTO = Parser("auto")


def logs(data):
    together = AUTO.parse(data + b"\n")
    assert sum(tallied(together).values()) == together.lines - together.unparsed
    assert tallied(together) == tallied(*(AUTO.parse(line + b"\n") for line in data.split(b"\n")))


def log_formats(data):
    text, _, lines = data.partition(APART)
    try:
        log_format = parse_format(text.decode())
    except ValueError:
        return
    parsed = Parser(log_format).parse(lines + b"\n")
    assert sum(tallied(parsed).values()) == parsed.lines - parsed.unparsed


def metrics_pages(data):
    """An engine's name, then each path with its reply."""
    name, *parts = data.split(APART)
    replies = dict(zip(parts[::2], parts[1::2], strict=False))

    class Server:
        def request(self, path, **_):
            return HttpReply(path, 200, {}, replies.get(path.partition("?")[0].encode(), b""))

    for engine in (engine for engine in ENGINES if name.startswith(engine.name.encode())):
        engine.recognise(Server().request)
        with suppress(BackendFailure):
            reading = engine.reader(Server(), lambda: 0.0).read(Hints(local=True))
            status = BackendStatus("pool", "backend", engine.name, reading)
            for sample in counter_samples(status, count_growth(TokenCursor(watched=True), reading).growth):
                Transaction().add(*sample)


def _by_name(table, *refusals):
    def target(data):
        name, _, text = data.partition(APART)
        if row := table.get(name.decode("latin-1")):
            with suppress(*refusals):
                row[0](text.decode(errors="replace"))

    return target, [name.encode() + APART + sample.encode() for name, (_, sample) in table.items()]


def typed_values(data):
    text, today = data.decode(errors="surrogateescape"), datetime.date(2026, 3, 29)
    for parse in (values.parse_duration, values.parse_number, dates.parse_step):
        with suppress(ValueError):
            assert math.isfinite(parse(text))
    for parse in (
        values.parse_url,
        values.parse_address,
        parse_selector,
        lambda text: dates.parse_day(text, today),
        lambda text: dates.parse_month(text, today),
        lambda text: dates.parse_moment(text, "Europe/Berlin", 1774782000.0),
    ):
        with suppress(ValueError):
            parse(text)


def configuration(data):
    try:
        text = decode_text(data)
    except UnicodeDecodeError:
        return
    with suppress(UsageFailure):
        convert_section(parse_document(text, "file", Path()), Config)


def state(data):
    with tempfile.TemporaryDirectory() as folder, suppress(Failure):
        Path(folder, "state.json").write_bytes(data)
        render(MetricStore(lambda: 0.0, StateFile(Path(folder)).load()).snapshot().counters)


def prometheus_replies(data):
    with suppress(ValueError):
        assert all(len(series.times) == len(series.values) for series in read_series(read_reply(data)))


TYPED = ["1h30m", "2,50", "[::1]:80", "2026-11-23 09:30:00+05:30", "2h ago", "Nov 23, 2026", 'a=~"b",c!="d"']
MATRIX = b'{"status":"success","data":{"resultType":"matrix","result":[{"metric":{},"values":[[1,"2"]]}]}}'
TARGETS = {
    "logs": (logs, LINES),
    "log_formats": (
        log_formats,
        [text.encode() + APART + line for text in FORMATS.values() for line in LINES],
    ),
    "metrics_pages": (
        metrics_pages,
        [
            APART.join(part.encode() for part in (name, *(text for pair in replies.items() for text in pair)))
            for name, replies in SERVERS.items()
        ],
    ),
    "vendor_output": _by_name(MAY_REFUSE, ValueError),
    "cgroups_and_proc": _by_name(NEVER_REFUSE),
    "typed_values": (typed_values, [text.encode() for text in TYPED]),
    "configuration": (configuration, [FULL.encode()]),
    "state": (state, [(ROOT / "tests/expose/state-format-1/state.json").read_bytes()]),
    "prometheus_replies": (prometheus_replies, [MATRIX]),
}
