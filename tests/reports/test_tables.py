"""What follows from the declaration of a table."""

import random
from typing import Annotated

import msgspec

from gputally.reports.tally import Tally
from gputally.usage.tables import NOT_ARCHIVED, OwnerRow, Sum, archived_columns, sort_tables
from tests.rigs.usage import Card, days, days_of


def test_rows_are_sorted_by_their_keys_with_gpus_by_number():
    [usage] = days_of(days("2025-11-03"), [Card(owner) for owner in "bca" * 4])
    usage.gpus = [msgspec.structs.replace(row, host="a", gpu=str(at)) for at, row in enumerate(usage.gpus)]
    random.Random(1).shuffle(usage.gpus)

    sort_tables(usage)

    assert [row.owner for row in usage.owners] == ["a", "b", "c"]
    assert [row.gpu for row in usage.gpus] == [str(number) for number in range(12)]


def test_a_new_column_is_archived_and_added_up_with_no_more_than_its_declaration():
    class Wider(OwnerRow, kw_only=True):
        made_up: Annotated[float | None, Sum("Made up")] = None
        scratch: Annotated[float, NOT_ARCHIVED] = 0.0

    tally = Tally()
    for amount in (1.5, None, 2.0):
        tally.add(Wider(owner_kind="user", owner="ann", made_up=amount), None)

    assert tally.figures()["made_up"] == 3.5
    assert archived_columns(Wider).keys() - archived_columns(OwnerRow).keys() == {"made_up"}
