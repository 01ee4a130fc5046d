"""FOCUS 1.2, the FinOps Foundation's format for cost data: a row for each day and line."""

import codecs
import csv
import datetime
import json
import re
from collections.abc import Iterator
from typing import BinaryIO

from gputally.common.errors import UsageFailure
from gputally.common.values import quoted
from gputally.reports.bill.calendar import month_of
from gputally.reports.bill.model import ELECTRICITY, Bill, Line
from gputally.reports.bill.tables import description
from gputally.reports.formats.csv import text_cell

COLUMNS = (
    *("BillingAccountId", "BillingAccountName", "BillingCurrency", "BillingPeriodStart", "BillingPeriodEnd"),
    *("InvoiceId", "InvoiceIssuerName", "ProviderName", "PublisherName"),
    *("ServiceCategory", "ServiceSubcategory", "ServiceName"),
    *("ChargeCategory", "ChargeClass", "ChargeFrequency", "ChargeDescription"),
    *("ChargePeriodStart", "ChargePeriodEnd", "PricingQuantity", "PricingUnit"),
    *("BilledCost", "EffectiveCost", "ContractedCost", "ListCost"),
    *("SubAccountId", "SubAccountName", "Tags"),
    # Not FOCUS's own price columns: those times the quantity must give the cost with no rounding.
    *("x_Team", "x_OwnerKind", "x_Owner", "x_GpuModel", "x_Kind", "x_UnitPrice", "x_Line", "x_Notice"),
)
_NAME = "gputally"


def takes(currency: str) -> bool:
    return bool(re.fullmatch("[A-Za-z]{3}", currency))


def write_bill(bill: Bill, file: BinaryIO) -> None:
    """Write it with no byte-order mark, which a loader would take for part of the first column's name."""
    if not takes(bill.currency.name):
        raise UsageFailure(
            f"FOCUS names a currency by its ISO 4217 code, which {quoted(bill.currency.name)} is not",
            "set report.currency to one such as USD",
        )
    writer = csv.DictWriter(codecs.getwriter("utf-8")(file), COLUMNS)
    writer.writeheader()
    spans = {day: (_utc(part.start), _utc(part.end)) for day, part in bill.period.days()}
    for number, line in enumerate(bill.lines, 1):
        writer.writerows(_rows(bill, number, line, spans))


def _rows(
    bill: Bill, number: int, line: Line, spans: dict[datetime.date, tuple[str, str]]
) -> Iterator[dict[str, object]]:
    days, charge = sorted(line.days), line.charge
    month = month_of(days[0], bill.period.timezone)
    tags = {key: name for key, name in (("team", charge.team), ("owner", charge.owner)) if name}
    shared = {
        **dict.fromkeys(("BillingAccountId", "BillingAccountName"), _NAME),
        **dict.fromkeys(("InvoiceIssuerName", "ProviderName", "PublisherName"), _NAME),
        **dict.fromkeys(("SubAccountId", "SubAccountName", "x_Team"), text_cell(charge.team)),
        "BillingCurrency": bill.currency.name.upper(),
        "BillingPeriodStart": _utc(month.start),
        "BillingPeriodEnd": _utc(month.end),
        "InvoiceId": text_cell(f"{charge.month}/{charge.team}"),
        "ServiceCategory": "Compute",
        "ServiceSubcategory": "Other (Compute)",
        "ServiceName": "GPUs",
        "ChargeCategory": "Usage",
        "ChargeFrequency": "Usage-Based",
        "ChargeDescription": text_cell(", ".join(filter(None, (description(charge), charge.gpu_model)))),
        "PricingUnit": "kWh" if charge.kind == ELECTRICITY else "GPU-Hours",
        "Tags": json.dumps(tags, separators=(",", ":")),
        "x_OwnerKind": text_cell(charge.owner_kind),
        "x_Owner": text_cell(charge.owner),
        "x_GpuModel": text_cell(charge.gpu_model),
        "x_Kind": charge.kind,
        "x_UnitPrice": f"{line.unit_price:f}",
        "x_Line": number,
        "x_Notice": text_cell(bill.notice),
    }
    parts = bill.currency.parts(line.quantity, line.unit_price, [line.days[day] for day in days])
    for day, (quantity, amount) in zip(days, parts, strict=True):
        # With a point even in a currency with no cents, or a loader takes the column for whole numbers.
        cost = f"{amount:.{max(1, bill.currency.places)}f}"
        yield {
            **shared,
            **dict(zip(("ChargePeriodStart", "ChargePeriodEnd"), spans[day], strict=True)),
            **dict.fromkeys(("BilledCost", "EffectiveCost", "ContractedCost", "ListCost"), cost),
            "PricingQuantity": quantity,
        }


def _utc(moment: float) -> str:
    return f"{datetime.datetime.fromtimestamp(moment, datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
