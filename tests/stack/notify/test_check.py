import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.common.errors import UsageFailure
from gputally.config.load import load_config
from gputally.config.notify import NotifyConfig, parse_service_url
from gputally.stack.notify.destinations import destinations_of
from tests.rigs.inboxes import SECRET

URL = f"json://127.0.0.1:1/{SECRET}"


def test_check_sends_only_when_asked_and_names_each_url_by_its_place(user, webhook, mailbox):
    good = {"urls": [webhook.url(), mailbox.url()], "send": ["weekly", "alerts"]}
    user.configure(notify=[good, {"urls": [f"slack://{SECRET}"]}, {"urls_file": "gone"}])
    result = user.run("check", "notify")
    assert result.returncode == 1
    assert (
        "ok      notify 1.1 (json): JSON is set up, and --send tries it; it gets alerts, weekly"
        in result.stdout
    )
    assert "failed  notify 2.1 (slack): Apprise cannot use this URL" in result.stdout
    assert "failed  notify 3: Cannot read" in result.stdout
    assert SECRET not in result.stdout + result.stderr
    assert webhook.received() == mailbox.received() == []
    user.configure(notify=[good])
    user.succeeds("check", "notify", "--send")
    assert [message.title for message in webhook.received() + mailbox.received()] == [
        "Test from gputally"
    ] * 2


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        (URL, "keys and values are expected"),
        (f"{{urls: {URL}, {URL}}}", "'notify.json://...' is not a known key"),
        (f"{{urls: {SECRET}}}", "not one of Apprise's URLs"),
        (f"{{urls: '{URL} {URL}'}}", "several URLs"),
        (f"{{urls: {URL}, send: {URL}}}", "choose from alerts, daily, weekly, monthly"),
        (f"{{urls: {URL}, send: []}}", "send is empty"),
        (f"{{urls_file: {URL}}}", "move it to urls"),
        (f"{{urls: {URL}, team: reserch}}", "did you mean research?"),
        (f"{{urls: {URL}, team: ''}}", "team is empty"),
        (f"urls: {URL}\n    team:", "(notify.team): the value is missing"),
        ("{send: daily}", "add urls or urls_file"),
    ],
)
def test_a_bad_entry_is_refused_without_quoting_its_url(tmp_path, entry, problem):
    (tmp_path / "config.yml").write_text(f"report: {{teams: {{research: a}}}}\nnotify:\n  - {entry}\n")
    with pytest.raises(UsageFailure) as refusal:
        load_config(tmp_path / "config.yml")
    assert problem in str(refusal.value)
    assert SECRET not in str(refusal.value)


@given(st.sampled_from(["", "json://"]), st.text(), st.text())
def test_any_text_is_one_url_or_is_refused_without_being_quoted(scheme, before, after):
    try:
        url, refusal = parse_service_url(scheme + before + SECRET + after), ""
    except ValueError as error:
        url, refusal = "", str(error)
    assert SECRET not in refusal
    assert url.isprintable()


def test_a_file_of_urls_may_have_comments_and_windows_lines_and_a_bad_line_is_named_by_number(tmp_path):
    path, entries = tmp_path / "urls", [NotifyConfig(urls_file=tmp_path / "urls")]
    path.write_text(f'# ops\r\n\r\n {URL}/#gpus # chat\r\n"{URL}"\r\n', encoding="utf-16")
    assert [one.url for one in destinations_of(entries).usable] == [f"{URL}/#gpus", URL]
    path.write_text(f"{URL}\n{SECRET}\n")
    failure = str(destinations_of(entries).broken["1"])
    assert failure.startswith(f"{path}, line 2: this is not one of Apprise's URLs")
    assert SECRET not in failure


def test_neither_serve_nor_up_imports_apprise_or_numpy():
    modules = "gputally.cli.serve, gputally.cli.export, gputally.collectors.notify, gputally.stack.up"
    code = f"import sys, {modules}; sys.exit(bool({{'apprise', 'numpy'}} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
