from gputally.common.values import plain_uuid
from gputally.config.host import HostConfig
from gputally.sources.gpu.uuids import card_uuid


def test_a_new_readers_card_is_the_one_that_another_exporter_knows_by_its_serial():
    assert plain_uuid(card_uuid("9F3C01AB", "0000:03:00.0", HostConfig())) == plain_uuid("9f3c01ab")
