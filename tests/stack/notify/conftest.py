import pytest

from tests.rigs.inboxes import Mailbox, Webhook


@pytest.fixture
def webhook():
    with Webhook() as started:
        yield started


@pytest.fixture
def mailbox():
    with Mailbox() as started:
        yield started
