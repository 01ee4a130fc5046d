import random

import pytest

from gputally.sources.small_files import read_start


@pytest.mark.parametrize("limit", [0, 1, 65_536, 65_537, 200_000, 1 << 20])
def test_a_long_file_is_read_in_order_and_up_to_the_limit(tmp_path, limit):
    data = random.Random(0).randbytes(200_000)
    (tmp_path / "file").write_bytes(data)

    assert read_start(tmp_path / "file", limit) == data[:limit]
