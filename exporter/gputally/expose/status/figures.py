"""How the status page and `gputally top` write their figures. One that is unknown is a dash."""

UNKNOWN = "\N{EN DASH}"


def figure(value: float | None, form: str = ",.0f", unit: str = "") -> str:
    return UNKNOWN if value is None else f"{value:{form}}{unit}"


def gib(size: float | None) -> float | None:
    return None if size is None else size / 2**30


def amount(gpus: float | None) -> str:
    """A count of GPUs, with decimals only where it has some."""
    return UNKNOWN if gpus is None else f"{gpus:,.2f}".rstrip("0").rstrip(".")


def power(watts: float | None) -> str:
    return (
        figure(watts, unit=" W") if watts is None or watts < 10_000 else figure(watts / 1000, ",.1f", " kW")
    )


def span(seconds: float) -> str:
    """A short time, roughly."""
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
