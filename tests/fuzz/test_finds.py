from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_neither_the_seeds_nor_what_the_fuzzer_has_found_trips_a_parser(name):
    target, seeds = TARGETS[name]
    finds = [path.read_bytes() for path in Path(__file__).with_name("finds").glob(f"{name}-*")]
    assert [target(data) for data in seeds + finds] == [None] * len(seeds + finds)
