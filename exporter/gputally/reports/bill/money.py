"""Exact amounts. A line's amount is its printed quantity times its price, rounded half up."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

QUANTITY_PLACES = 3

# ISO 4217's minor units, where they are not 2.
_PLACES = {
    **dict.fromkeys("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF".split(), 0),  # noqa: SIM905
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
    **dict.fromkeys(("CLF", "UYW"), 4),
}
_EXACT = Context(prec=100, rounding=ROUND_HALF_UP)


def quantity_of(amount: float) -> Decimal:
    """A quantity as it is printed. It is first cut to 8 decimals, since the rest depend on a sum's order."""
    return _rounded(Decimal(f"{amount:.8f}"), QUANTITY_PLACES)


class Currency(NamedTuple):
    name: str

    @property
    def places(self) -> int:
        return _PLACES.get(self.name.upper(), 2)

    def price(self, typed: float) -> Decimal:
        """A price with every digit that was typed, and at least the currency's decimals."""
        price = Decimal(repr(typed)).normalize()
        return _rounded(price, max(self.places, places_of(price)))

    def amount(self, quantity: Decimal, price: Decimal) -> Decimal:
        return self.rounded(_EXACT.multiply(quantity, price))

    def rounded(self, amount: Decimal) -> Decimal:
        return _rounded(amount, self.places)

    def total(self, amounts: Iterable[Decimal]) -> Decimal:
        return self.rounded(sum(amounts, Decimal()))

    def text(self, amount: Decimal, sign: str = "-") -> str:
        return f"{amount:{sign},.{self.places}f} {self.name}"

    def parts(
        self, quantity: Decimal, price: Decimal, quantities: Sequence[float]
    ) -> Iterator[tuple[Decimal, Decimal]]:
        """The quantity and amount of each of a line's parts. The last takes what rounding leaves over."""
        left, so_far, running = self.amount(quantity, price), Decimal(), 0.0
        for part in quantities[:-1]:
            running += part
            own = min(quantity_of(running), quantity) - so_far
            amount = self.amount(own, price)
            so_far, left = so_far + own, left - amount
            yield own, amount
        yield quantity - so_far, left


def places_of(number: Decimal) -> int:
    return max(0, -int(number.as_tuple().exponent))


def _rounded(number: Decimal, places: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), context=_EXACT)
