import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.common.errors import UsageFailure
from gputally.common.files import read_secret
from gputally.config import Config
from gputally.config.convert import convert_section
from gputally.config.document import parse_document
from gputally.config.load import load_config, settings
from tests.config.samples import FULL


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    monkeypatch.chdir(tmp_path)
    return tmp_path


def load(content, **options):
    Path("etc").mkdir(exist_ok=True)
    Path("etc/config.yml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(Path("etc/config.yml"), **options)


def refusal(content):
    with pytest.raises(UsageFailure) as caught:
        load(content)
    assert "\n" not in str(caught.value)
    return str(caught.value)


SAVED_AS = {
    "plain": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "trailing spaces and tabs": lambda text: text.replace("\n", " \t\n").encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_means_the_same_however_it_was_saved(home, save):
    config = load(save(FULL))
    assert config.state_dir == home / "state"
    assert config.gpus.interval == 2
    assert config.llm.discover is False
    assert config.llm.backends[0].pool == "研究"
    assert config.llm.backends[0].api_key_file == home / "etc/keys/llama"
    assert config.prometheus.url == "http://prometheus.lab:9090"
    assert config.report.prices == {"H100": 2.5, "default": 1}
    assert config.report.teams == {"recherché": ("ml-*", "no", "010")}
    assert config.archive.directory == home / ".local/share/gputally"


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_dotenv_and_key_files_mean_the_same_however_they_were_saved(home, save):
    Path(".env").write_bytes(
        save('# note\nexport GPUTALLY_REPORT_CURRENCY="€"\nGPUTALLY_GPUS_INTERVAL = 3\n')
    )
    Path("key").write_bytes(save("s3cret\n"))
    config = load("")
    assert (config.report.currency, config.gpus.interval) == ("€", 3)
    assert read_secret(Path("key")) == "s3cret"


def test_flags_beat_the_environment_which_beats_dotenv_the_file_and_presets():
    text = "report: {currency: FILE, timezone: Asia/Tokyo}"
    preset = {"report.currency": ("--preset", "PRESET"), "gpus.interval": ("--preset", "5s")}
    assert load(text, defaults=preset).report.currency == "FILE"
    Path(".env").write_text("GPUTALLY_REPORT_CURRENCY=DOTENV")
    assert load(text).report.currency == "DOTENV"
    os.environ["GPUTALLY_REPORT_CURRENCY"] = "ENV"
    assert load(text).report.currency == "ENV"
    config = load(text, flags={"report.currency": ("--currency", "FLAG")}, defaults=preset)
    assert (config.report.currency, config.report.timezone, config.gpus.interval) == ("FLAG", "Asia/Tokyo", 5)


def test_the_default_file_is_found_in_the_home(home):
    (home / ".config/gputally").mkdir(parents=True)
    (home / ".config/gputally/config.yml").write_text("gpus: {interval: 4s}")
    assert load_config().gpus.interval == 4


def test_variables_take_lists_and_maps():
    os.environ["GPUTALLY_ARCHIVE_FORMATS"] = "xlsx, xls"
    os.environ["GPUTALLY_REPORT_PRICES"] = "{L4: 0.8}"
    os.environ["GPUTALLY_NGINX"] = "[{path: /a.log, pool: chat}]"
    os.environ["GPUTALLY_LLM_BACKENDS"] = "http://127.0.0.1:1,http://127.0.0.1:2"
    config = load("")
    assert config.archive.formats == ("xlsx", "xls")
    assert config.report.prices == {"L4": 0.8}
    assert (config.nginx[0].path, config.nginx[0].pool) == (Path("/a.log"), "chat")
    assert len(config.llm.backends) == 2


def test_a_map_in_a_variable_replaces_the_files_and_leaves_the_rest_of_its_section():
    os.environ["GPUTALLY_REPORT_PRICES"] = "{L4: 1}"
    report = load(FULL).report
    assert (report.prices, report.timezone) == ({"L4": 1}, "Europe/Berlin")


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("up: {listen_address: '127.0.0.1:9191'}", "http://127.0.0.1:9191"),
        ("up: {listen_address: ':9191'}\nprometheus: {timeout: 5s}", "http://127.0.0.1:9191"),
        ("up: {listen_address: '[::]:9191'}\nprometheus:", "http://[::1]:9191"),
        ("up: {listen_address: ':9191'}\nprometheus: {url: 'http://lab:9090'}", "http://lab:9090"),
        ("up: {listen_address: ':0'}", "http://127.0.0.1:9090"),
    ],
)
def test_reports_read_the_server_that_up_runs_unless_another_is_named(text, url):
    assert load(text).prometheus.url == url
    assert (
        load(text, flags={"prometheus.url": ("--prometheus", "other:1")}).prometheus.url == "http://other:1"
    )


def test_a_misspelt_variable_is_refused_but_those_of_kubernetes_are_not():
    os.environ |= {
        "GPUTALLY_PORT": "tcp://10.0.0.1:1",
        "GPUTALLY_PROMETHEUS_PORT": "x",
        "GPUTALLY_IMAGE": "y",
    }
    assert load("").report.timezone == "UTC"
    os.environ["GPUTALLY_REPORT_TIMEZON"] = "UTC"
    assert refusal("").endswith("did you mean GPUTALLY_REPORT_TIMEZONE?")


def test_no_two_keys_share_a_variable():
    names = [key.replace(".", "_") for key, _ in settings()]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(("typed", "price"), [("2,50", 2.5), ("0,125", 0.125), ("010", 10), ("'3'", 3)])
def test_a_price_is_read_as_it_was_meant(typed, price):
    assert load(f"report:\n  prices:\n    H100: {typed}").report.prices == {"H100": price}


def test_no_break_spaces_from_a_web_page_are_spaces():
    assert load("gpus:\n\xa0\xa0interval:\xa02s").gpus.interval == 2
    pasted = 'report:\xa0\n\xa0 teams:\xa0{a:\xa0[x,\xa0"y"]}\xa0#\xa0ours\nnginx:\n-\xa0/a.log'
    assert (load(pasted).report.teams, load(pasted).nginx[0].path) == ({"a": ("x", "y")}, Path("/a.log"))


def test_a_no_break_space_inside_a_value_stays():
    assert load('state_dir: "/data/GPU\xa0state"').state_dir == Path("/data/GPU\xa0state")


def test_dotenv_expands_variables_and_loses_to_the_environment():
    os.environ["ZONE"] = "Tokyo"
    Path(".env").write_text("ZONE=Seoul\nAREA=Asia\nGPUTALLY_REPORT_TIMEZONE=${AREA}/${ZONE}\n")
    assert load("").report.timezone == "Asia/Tokyo"


def test_anchors_and_merges_work():
    config = load("nginx:\n- &base {path: /a, pool: chat}\n- {<<: *base, path: /b}")
    assert [(str(log.path), log.pool) for log in config.nginx] == [("/a", "chat"), ("/b", "chat")]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("report:\n  timezon: UTC", 2, "did you mean report.timezone?"),
        ("\nngnix: []", 2, "did you mean nginx?"),
        ("nginx:\n  - path: /a\n    pol: x", 3, "did you mean nginx.pool?"),
        ("nginx:\n  - pool: x", 2, "nginx.path is missing"),
        ("gpus:\n  interval: 1:30", 2, "'1:30' is not a duration"),
        ("gpus:\n  interval: 0", 2, "not above zero"),
        ("gpus:\n\tinterval: 1s", 2, "tab"),
        ("gpus: {}\nllm: {}\ngpus: {}", 3, "'gpus' is repeated"),
        ("gpus: [1s]", 1, "keys and values are expected"),
        ("llm:\n  discover: maybe", 2, "neither true nor false"),
        ("report:\n  prices:\n    H100: 1,250", 3, "write 1250 or 1.250"),
        ("report:\n  prices: {H100: 2,50}", 2, "decimal comma"),
        ("report:\n  prices: {H100: $2}", 2, "not a plain number"),
        ("report:\n  prices: {H100: .nan}", 2, "not a plain number"),
        ("report:\n  prices: {H100: -1}", 2, "negative"),
        ("report:\n  timezone: Europe/Berln", 2, "such as Europe/Berlin"),
        ("report:\n  timezone: ../../etc/passwd", 2, "not a time zone"),
        ("report:\n  teams: {a: [*-ml]}", 2, "quotes"),
        ("report:\n  currency: !!python/object/apply:os.getpid []", 2, "one value is expected"),
        ("report:\n  currency: !x", 2, "YAML tag"),
        ("archive:\n  formats: [pdf]", 2, "choose from xlsx, xls"),
        ("report: {currency: 'USD\ngpus: {}", 2, "starts on line 1"),
        ("a: 1\n---\nb: 2", 2, "not valid YAML"),
        ("gpus: {}\nreport: \x07", 2, "control character"),
        (b"gpus: {}\nreport: {currency: \xa3}", 2, "save it as UTF-8"),
        ("prometheus:\n  url: ftp://me:hunter2@host", 2, "not an HTTP address"),
        ("prometheus:\n  url: [hunter2: : :", 2, "not valid YAML"),
        ("web:\n  listen_address: 127.0.0.1:99999", 2, "not an address"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, words):
    message = refusal(text)
    assert message.startswith(f"etc/config.yml, line {line}")
    assert words in message
    assert "hunter2" not in message


def test_a_broken_dotenv_line_is_named_without_its_content():
    Path(".env").write_text("A=1\n\nHF_TOKEN hf_secret\n")
    assert refusal("") == ".env, line 3: this is not NAME=value, so fix or remove the line."


@pytest.mark.parametrize(
    ("model", "price"),
    [("NVIDIA L4", 1), ("NVIDIA L40S", 9), ("NVIDIA H100 80GB HBM3", 2), ("NVIDIA-H100-NVL", 3), ("", 9)],
)
def test_the_longest_whole_word_match_sets_the_price(model, price):
    config = load("report: {prices: {L4: 1, h100: 2, H100 NVL: 3, default: 9}}")
    assert config.report.price_of(model) == price


@pytest.mark.parametrize(
    ("prices", "price"),
    [
        ("A100 80GB: 1, default: 9", 1),
        ("A100 80GB: 1, A100: 2", 1),
        ("A100 80GB: 1, NVIDIA A100: 2", 2),
        ("A100 80GB: 1, SXM4: 2", 2),
        ("A100 80GB: 1, NVIDIA A100 80GB: 2, A100: 3", 2),
        ("80GB SXM4: 1, SXM4 80GB: 2", 2),
        ("A100 40GB: 1, A10 80GB: 2, '-': 3, default: 9", 9),
    ],
)
def test_a_key_whose_words_stand_apart_beats_only_the_default_and_keys_that_it_contains(prices, price):
    assert load(f"report: {{prices: {{{prices}}}}}").report.price_of("NVIDIA A100-SXM4-80GB") == price


KEYS = sorted({part for key, _ in settings() for part in key.split(".")} | {"url", "path", "<<"})
PIECES = [
    *KEYS,
    ": ",
    "\n",
    "\n  ",
    "- ",
    "{",
    "}",
    "[",
    "]",
    ",",
    "&a ",
    "*a",
    "'",
    '"',
    "\\",
    "1",
    "~",
    "? ",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join))
def test_any_text_is_a_configuration_or_a_one_line_refusal(text):
    try:
        outcome = convert_section(parse_document(text, "file", Path()), Config)
    except UsageFailure as failure:
        outcome = str(failure)
    assert isinstance(outcome, Config) or (outcome.startswith("file") and "\n" not in outcome)
