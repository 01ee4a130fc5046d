"""What `top` makes of replies that no exporter of this release would send."""

import io
import json

import pytest
from rich.console import Console

from gputally.common.errors import UsageFailure
from gputally.config import Config
from gputally.stack.top.exporters import MAX_REPLY_BYTES, WatchedExporters, chosen_targets
from gputally.stack.top.picture import details, summary
from tests.rigs.loopback import Scripted

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e[bold]x"


def read(body, status=200):
    """The box that such a reply gives, and the paths that were asked for."""

    def with_no_length(handler):
        handler.send_response(status)
        handler.end_headers()
        handler.wfile.write(body)

    with Scripted(with_no_length) as server:
        config = Config()
        exporters = WatchedExporters(chosen_targets(config, [server.address]), config.report)
        exporters.wait()
        [box] = exporters.boxes()
    return box, {request.path for request in server.requests}


@pytest.mark.parametrize("width", [20, 80, 200])
def test_control_characters_and_markup_in_any_name_stay_harmless(width):
    def named(*keys):
        return dict.fromkeys(keys, HOSTILE)

    gpu = named("number", "model", "currency") | {
        "up": True,
        "held": 1,
        "price_per_hour": 1,
        "utilization": 1e9,
    }
    gpu |= {"holders": [named("kind", "owner", "workload")], "serves": [HOSTILE], "troubles": [HOSTILE]}
    reply = {
        "name": HOSTILE,
        "from_a_later_release": 1,
        "problems": [named("level", "subject", "text", "fix")],
        "gpus": [gpu, gpu | {"model": ""}],
        "servers": [named("name", "pool", "engine", "state") | {"models": [HOSTILE]}],
        "requests": [named("pool") | {"seconds": 0, "server_errors": 1}],
    }
    box, _ = read(json.dumps(reply).encode())
    console = Console(file=io.StringIO(), width=width)
    console.print(summary([box]), details([box], width))
    text = console.file.getvalue()
    assert text.replace("\n", "").isprintable()
    assert "[bold]x" in text


@pytest.mark.parametrize(
    ("body", "status", "text"),
    [
        (b"Not found.", 404, "has no /status.json"),
        (b"<html>", 200, "not as gputally does"),
        (b'{"name": 1}', 200, "not as gputally does"),
        (b'{"x":' + b"[" * 100_000, 200, "not as gputally does"),
        (b" " * (MAX_REPLY_BYTES + 1), 200, "over 16 MiB"),
        (b"", 302, "HTTP 302"),
    ],
    ids=["released", "html", "shape", "deep", "large", "redirect"],
)
def test_any_other_reply_is_a_problem_and_metrics_are_never_asked_for(body, status, text):
    box, asked = read(body, status)
    assert (box.up, asked) == (False, {"/status.json"})
    assert text in box.problems[0].text


@pytest.mark.parametrize("address", ["", "a b", "host:99999", "https://me:secret@host:1"])
def test_a_bad_address_is_refused_without_its_password(address):
    with pytest.raises(UsageFailure) as raised:
        chosen_targets(Config(), [address])
    assert "secret" not in str(raised.value)
