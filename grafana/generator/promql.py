"""Laying queries out over lines, for whoever opens a panel's editor."""

import textwrap

_WIDTH = 110


def call(head: str, inside: str) -> str:
    """`head(inside)`, on one line if it fits."""
    if "\n" not in inside and len(head + inside) < _WIDTH:
        return f"{head}({inside})"
    return f"{head}(\n{textwrap.indent(inside, '  ')}\n)"


def total(query: str, by: str = "") -> str:
    return call(f"sum by ({by}) " if by else "sum", query)
