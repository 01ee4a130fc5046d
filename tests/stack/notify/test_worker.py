"""What Apprise really sends to each service, caught on loopback."""

import json
import re

import pytest
import requests

from gputally.stack.notify.delivery import Message, Parcel, deliver
from gputally.stack.notify.worker import send
from tests.rigs.inboxes import SECRET
from tests.rigs.programs import free_port

OWNERS = (
    "<!channel>",
    "<b>",
    "@everyone",
    "<@123>",
    "<at>bob</at>",
    "[pay](http://x.invalid)",
    "<users/all>",
)
MESSAGE = Message("GPU usage", "\n".join(OWNERS))
SERVICES = {
    "slack": "slack://T0000000/B0000000/abcdefghijklmnopqrstuvwx",
    "teams": f"workflows://teams.invalid/{'a' * 32}/signature",
    "discord": f"discord://{'1' * 18}/{'a' * 64}",
    "telegram": "tgram://123456789:abcdefg_hijklmnop/42",
    "mattermost": f"mmost://chat.invalid/{'a' * 26}",
    "google": "gchat://space/key/token",
}


@pytest.fixture
def sent(monkeypatch, webhook):
    """Whatever its address, each request goes to the webhook."""
    real = requests.Session.request

    def redirected(session, method, url, **options):
        session.trust_env = False
        return real(session, method, f"http://{webhook.address}/any", **options)

    monkeypatch.setattr(requests.Session, "request", redirected)

    def payload(service, message=MESSAGE):
        assert not send(0, Parcel(SERVICES[service], message)).cause
        return json.loads(webhook.posts[-1][1])

    return payload


def visible(text):
    return text.replace("\N{ZERO WIDTH SPACE}", "")


def test_slack_gets_names_escaped_with_markup_off(sent):
    payload = sent("slack")
    text = payload["attachments"][0]["text"]
    assert payload["mrkdwn"] is False
    assert text.startswith("&lt;!channel&gt;\n&lt;b&gt;\n")
    assert not re.search("<|@everyone", text)


def test_telegram_gets_names_escaped_for_its_html(sent):
    payload = sent("telegram")
    assert payload["parse_mode"] == "HTML"
    assert "&lt;b&gt;" in payload["text"]
    assert re.findall("<.*?>", payload["text"]) == ["<b>", "</b>"]  # round the title


def test_teams_gets_escaped_markdown_with_its_lines_apart_and_mentions_nobody(sent):
    card = sent("teams")["attachments"][0]["content"]
    assert "entities" not in card["msteams"]
    assert card["body"][-1]["text"].startswith("\\<\\!channel\\>\n\n\\<b\\>\n\n")


@pytest.mark.parametrize(("service", "key"), [("discord", "content"), ("mattermost", "text")])
def test_services_that_render_plain_text_as_markdown_get_it_escaped(sent, service, key):
    text = sent(service)[key]
    assert not re.search(r"@\w|(?<!\\)[<\[(]", text)
    assert visible(re.sub(r"\\(.)", r"\1", text)).splitlines()[1:] == list(OWNERS)


def test_google_chat_gets_no_mention_and_no_link(sent):
    assert not re.search(r"<users/|<http|@\w", sent("google")["text"])


def test_a_long_message_is_cut_to_what_the_service_takes(sent):
    assert 1900 < len(sent("discord", Message("GPU usage", "line\n" * 1000))["content"]) <= 2000


def test_each_url_has_its_own_receipt_in_our_own_words_and_one_that_hangs_is_ended(webhook):
    webhook.moods = {"refuses": "refuse", "slow": "hang"}
    urls = {
        webhook.url(): "",
        webhook.url("refuses"): "the service answered HTTP 503",
        webhook.url("slow") + "?rto=0.2": "no answer in time",
        f"json://127.0.0.1:{free_port()}/{SECRET}": "the connection was refused",
        f"mailto://127.0.0.1:{free_port()}/?from=a@example.com": "the connection was refused",
        f"jsons://{webhook.address}/{SECRET}": "TLS failed",
        f"nosuchservice://{SECRET}": "Apprise cannot use this URL",
    }
    receipts = sorted(deliver([Parcel(url, MESSAGE) for url in urls]), key=lambda receipt: receipt.number)
    assert [receipt.cause for receipt in receipts] == list(urls.values())
    assert SECRET not in repr(receipts)
    assert [message.body for message in webhook.received()] == [MESSAGE.body]
    [late] = deliver([Parcel(webhook.url("slow"), MESSAGE)], seconds=1)
    assert (late.cause, late.settled) == ("no answer in 1s", False)


def test_a_mail_whose_copy_is_refused_has_failed_and_is_not_sent_again(mailbox):
    mailbox.moods = {"gone": "refuse"}
    [receipt] = deliver([Parcel(f"{mailbox.url()}&cc=gone@example.com", MESSAGE)])
    assert "the mail server answered 451" in receipt.cause
    assert receipt.settled
    assert [mail.body.strip() for mail in mailbox.received()] == [MESSAGE.body]
